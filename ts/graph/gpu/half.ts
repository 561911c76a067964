/** Puts a graph of standard operators into half precision, but for the operators that need float32's range. */
import { product } from '../../base/arrays.js';
import type { GpuPrecision } from '../../native/gpu/session.js';
import { apply, type Graph, type Node, type Value } from '../graph.js';
import { cast } from '../ops.js';
import { type Operand, once, remap } from './remap.js';

/** A GPU sums their products in float32. */
const ALWAYS_HALF = new Set(['MatMul', 'Conv', 'ConvTranspose']);
const NEVER_HALF = new Set([
  'Cos',
  'Div',
  'Exp',
  'Floor',
  'Log',
  'Pow',
  'ReduceSum',
  'Round',
  'ScatterElements',
  'Sin',
  'Sqrt',
]);
const BOUNDED = new Set(['Clip', 'Sigmoid', 'Tanh']);
const LAYOUTS = new Set(['Expand', 'Reshape', 'Slice', 'Transpose']);

const LARGEST = 65504;
const LEAST_NORMAL = 2 ** -14;
const LARGEST_EXACT_WHOLE = 2048;

export function isFloat({ type }: Value): boolean {
  return type === 'float32' || type === 'float16';
}

/** A mask's minus infinity, an epsilon, or indices. */
function isBeyondHalf(value: Value): boolean {
  const source = value.node && LAYOUTS.has(value.node.op) ? value.node.inputs[0] : undefined;
  if (source) return isBeyondHalf(source);
  const { literal = [] } = value;
  const largest = literal.reduce((most, each) => Math.max(most, Math.abs(each)), 0);
  const tiny = largest > 0 && largest < LEAST_NORMAL;
  return tiny || largest > (literal.every(Number.isInteger) ? LARGEST_EXACT_WHOLE : LARGEST);
}

/** A norm that is written out squares values in the hundreds. */
function isOpenSquare({ op, inputs: [a, b] }: Node): boolean {
  return op === 'Mul' && a === b && !BOUNDED.has(a?.node?.op ?? '');
}

/** The provider's pool starts from a window's first value less 1, which in float16 is no less above 2,048. */
function findsPlaces({ op, outputs }: Node): boolean {
  return op === 'MaxPool' && outputs.length > 1;
}

/** Most operators follow their largest operand, so that a row's float32 statistic does not widen the whole tensor. */
function precisionOf(node: Node, operands: readonly Operand[]): GpuPrecision {
  if (ALWAYS_HALF.has(node.op)) return 'float16';
  const floats = operands.filter(({ value }) => isFloat(value));
  const needsRange = floats.some(({ value, varies }) => !varies && isBeyondHalf(value));
  if (NEVER_HALF.has(node.op) || isOpenSquare(node) || findsPlaces(node) || needsRange) return 'float32';
  const varying = floats.filter(({ varies }) => varies).map(({ value }) => value);
  const most = Math.max(...varying.map(({ shape }) => product(shape)));
  const largest = varying.filter(({ shape }) => product(shape) === most);
  return largest.length > 0 && largest.every(({ type }) => type === 'float16') ? 'float16' : 'float32';
}

/** The graph's outputs, computed from `sources`. Each source and each output may be of either precision. */
export function inHalf(graph: Graph, sources: readonly Value[]): Value[] {
  const casts = { float16: once((x) => cast(x, 'float16')), float32: once((x) => cast(x, 'float32')) };
  return remap(graph, sources, (node, operands) => {
    const [first] = operands;
    // Truths are exact in half precision.
    if (node.op === 'Cast' && first?.value.type === 'bool' && node.outputs.every(isFloat))
      return [casts.float16(first.value)];
    const precision = precisionOf(node, operands);
    return apply(
      { ...node, inputs: operands.map(({ value }) => (isFloat(value) ? casts[precision](value) : value)) },
      node.outputs.map(({ shape }) => shape),
      // A norm's later outputs are its statistics, which are always float32.
      node.outputs.map((value, index) =>
        isFloat(value) && index === 0 && node.op !== 'Cast' ? precision : value.type,
      ),
    );
  });
}
