/** Lowers the composites of maps.ts onto the operators of cpp/runtime/map_operators.h. */
import { at, range } from '../base/arrays.js';
import type { Packing } from '../native/session.js';
import { derived, inputsOf, literal, type Node, numberOf, type Value } from './graph.js';
import { mul, reshape, sameShape, transpose } from './ops.js';

/** A whole number of panels on every instruction set. */
const WIDEST_PANEL = 32;

const SLIDING = new Set(['Convolution', 'ConvolutionGrad', 'PoolGrad']);

/** A sliding operator, and what follows it. See `MapOutput` in cpp/kernels/convolution.h. */
interface Sliding {
  readonly node: Node;
  readonly residual?: Value | undefined;
  readonly gate?: Value | undefined;
  readonly relu?: boolean;
}

interface Fusing {
  readonly packing: Packing;
  /** The node behind a value, if nothing else needs that value. */
  behind(value: Value): Node | undefined;
  renew(value: Value): Value;
  /** Makes a fused operator, on inputs that are already renewed. */
  operator(op: string, inputs: Node['inputs'], shape: Value['shape'], attributes: Node['attributes']): Value;
}

/** Whether a value is the input image, only rearranged. */
export function isPixels(value: Value): boolean {
  const { node } = value;
  if (!node) return value.shape.length === 4 && !value.stored;
  return ['Reshape', 'Transpose', 'Slice'].includes(node.op) && isPixels(at(inputsOf(node), 0));
}

function slidingAt(node: Node | undefined, behind: Fusing['behind']): Sliding | undefined {
  if (!node) return undefined;
  if (SLIDING.has(node.op)) return { node };
  const operands = inputsOf(node);
  if (node.op === 'Relu' || node.op === 'ReluGrad') {
    const inner = slidingAt(behind(at(operands, 0)), behind);
    return inner && !inner.relu && !inner.gate ? { ...inner, relu: node.op === 'Relu', gate: operands[1] } : undefined;
  }
  if (node.op !== 'Add' || !sameShape(at(operands, 0).shape, at(operands, 1).shape)) return undefined;
  for (const [index, term] of operands.entries()) {
    const inner = behind(term);
    if (inner && SLIDING.has(inner.op)) return { node: inner, residual: at(operands, 1 - index) };
  }
  return undefined;
}

/**
 * [groups, outputs, taps, inputs] as a [columns, depth] matrix. Narrow groups are bundled, with zeros between them,
 * until their outputs fill whole panels.
 */
function bundled(kernel: Value): Value {
  const [groups = 0, outputs = 0, taps = 0, inputs = 0] = kernel.shape;
  const fits = (count: number): boolean => groups % count === 0 && (count * outputs) % WIDEST_PANEL === 0;
  const count = range(groups).find((each) => each > 0 && fits(each)) ?? groups;
  const shape = [groups * outputs, taps * count * inputs];
  if (count === 1) return reshape(kernel, shape);
  const own = literal(
    range(count * count).map((index) => Number(index % (count + 1) === 0)),
    [count, 1, count, 1],
  );
  return reshape(mul(reshape(kernel, [groups / count, count, outputs * taps, 1, inputs]), own), shape);
}

/** The window of a node whose image has the shape of `pixels`. */
function windowOver(pixels: Value, node: Node): Record<'height' | 'width' | 'size' | 'stride', number> {
  const [, height = 0, width = 0] = pixels.shape;
  return { height, width, size: numberOf(node, 'size'), stride: numberOf(node, 'stride') };
}

function lower({ node, residual, gate, relu }: Sliding, { packing, renew, operator }: Fusing): Value {
  const [x, second, y] = [at(inputsOf(node), 0), at(inputsOf(node), 1), at(node.outputs, 0)];
  const adjoint = node.op !== 'Convolution';
  const attributes = { ...windowOver(adjoint ? y : x, node), adjoint: Number(adjoint), relu: Number(relu ?? false) };
  const bias = node.inputs[2];
  const finish = (op: string, first: Value, weights?: Value): Value =>
    operator(
      op,
      [first, weights, bias && derived(bias), residual && renew(residual), gate && renew(gate)],
      y.shape,
      attributes,
    );
  if (node.op === 'PoolGrad') return finish('PoolGrad', renew(x), renew(second));

  const [outputs = 0, depth = 0] = second.shape;
  const [groups, taps] = [numberOf(node, 'groups'), attributes.size ** 2];
  if (depth === 1 && outputs === groups) {
    return finish('Depthwise', renew(x), derived(transpose(reshape(second, [groups, taps]), [1, 0])));
  }
  const kernel = reshape(second, [groups, outputs / groups, depth, taps]);
  if (adjoint && groups === 1 && attributes.stride > 1) {
    // Most taps miss a given pixel, so each place's window is computed whole and then added where it lies.
    const matrix = derived(reshape(transpose(kernel, [0, 3, 2, 1]), [taps * depth, outputs]), packing);
    const each = { ...windowOver(x, node), size: 1, stride: 1 };
    return finish('Fold', operator('Convolve', [renew(x), matrix], x.shape.with(3, taps * depth), each));
  }
  const matrix = bundled(transpose(kernel, adjoint ? [0, 2, 3, 1] : [0, 1, 3, 2]));
  return finish('Convolve', renew(x), derived(matrix, !adjoint && isPixels(x) ? 'float32' : packing));
}

/** The fused form of a node, if it is a sliding operator or the last of what one can absorb. */
export function fuseSliding(node: Node, fusing: Fusing): Value | undefined {
  if (node.op === 'Pool') {
    const x = at(inputsOf(node), 0);
    return fusing.operator('Pool', [fusing.renew(x)], at(node.outputs, 0).shape, windowOver(x, node));
  }
  const sliding = slidingAt(node, fusing.behind);
  return sliding && lower(sliding, fusing);
}
