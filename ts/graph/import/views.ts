/**
 * Reshapes, transposes and constant factors, simplified as they are built. Exporters spell one rearrangement in many
 * ways, and once each is reduced to a single form, those that undo each other vanish.
 */
import { at, product, range } from '../../base/arrays.js';
import { inputsOf, listOf, literalAt, type Shape, stored, type Value } from '../graph.js';
import { gather, mul, reshape, slice, transpose } from '../ops.js';
import { numbersOf, stridesOf } from './fold.js';

/** The inputs of the node behind a value, if that node is an `op`. */
export function operands(value: Value | undefined, op: string): Value[] {
  return value?.node?.op === op ? inputsOf(value.node) : [];
}

export function scalarOf(value: Value | undefined): number | undefined {
  return value && product(value.shape) === 1 ? numbersOf(value)?.[0] : undefined;
}

/** A value as a constant factor times the rest. */
export function factored(value: Value): { readonly rest: Value; readonly factor: number } {
  const [rest, scalar] = operands(value, 'Mul');
  const factor = scalar?.shape.length === 0 ? scalar.literal?.[0] : undefined;
  return rest && factor !== undefined ? { rest, factor } : { rest: value, factor: 1 };
}

/** Two factors that were each rounded to float32 cancel only so nearly. */
const ROUNDING = 3e-7;

export function scale(x: Value, by: number): Value {
  const { rest, factor } = factored(x);
  const both = factor * by;
  // Float32 must still hold the two together.
  if (factor !== 1 && !(Math.abs(Math.log(Math.abs(both))) < 60)) return mul(x, by);
  return Math.abs(both - 1) < ROUNDING ? rest : mul(rest, both);
}

/** Moves a constant factor after a rearrangement, where it can meet others. */
function underFactor(x: Value, rearrange: (x: Value) => Value): Value {
  const { rest, factor } = factored(x);
  return factor === 1 ? rearrange(x) : mul(rearrange(rest), factor);
}

export function reshaped(x: Value, shape: Shape): Value {
  if (product(shape) !== product(x.shape)) return reshape(x, shape);
  if (x.stored) return stored({ ...x.stored, shape });
  return underFactor(x, (inner) => {
    const [earlier] = operands(inner, 'Reshape');
    return reshape(earlier ?? inner, shape);
  });
}

/** One loop of the nest that walks a tensor in some order. */
interface Loop {
  readonly size: number;
  readonly stride: number;
}

/** Without loops of one step, and with two joined wherever they walk as one. */
function merged(loops: readonly Loop[]): Loop[] {
  const result: Loop[] = [];
  for (const { size, stride } of loops.filter((loop) => loop.size > 1)) {
    const outer = result.at(-1)?.stride === size * stride ? result.pop() : undefined;
    result.push({ size: size * (outer?.size ?? 1), stride });
  }
  return result;
}

/** The loops of each axis of `shape`, or nothing if an axis would cut across one. */
function byAxis(loops: readonly Loop[], shape: Shape): Loop[][] | undefined {
  const [left, axes] = [merged(loops), [] as Loop[][]];
  for (const side of shape) {
    const axis: Loop[] = [];
    for (let wanted = side; wanted > 1; ) {
      const loop = at(left.splice(0, 1), 0);
      const size = Math.min(loop.size, wanted);
      if (loop.size % size !== 0 || wanted % size !== 0) return undefined;
      axis.push({ size, stride: (loop.stride * loop.size) / size });
      if (size < loop.size) left.unshift({ size: loop.size / size, stride: loop.stride });
      wanted /= size;
    }
    axes.push(axis);
  }
  return axes;
}

/** What a value is a rearrangement of, and the order in which it walks that. */
function walkOf(x: Value): { readonly root: Value; readonly loops: Loop[] } {
  const turned = operands(x, 'Reshape')[0] ?? x;
  const [source] = operands(turned, 'Transpose');
  if (!source || !turned.node) return { root: turned, loops: [{ size: product(x.shape), stride: 1 }] };
  const strides = stridesOf(source.shape);
  return {
    root: source,
    loops: listOf(turned.node, 'perm').map((axis) => ({ size: at(source.shape, axis), stride: at(strides, axis) })),
  };
}

export function permuted(x: Value, perm: readonly number[]): Value {
  if (`${perm.toSorted((a, b) => a - b)}` !== `${range(x.shape.length)}`)
    throw new RangeError(`[${perm}] is no order of the axes of [${x.shape}].`);
  return underFactor(x, (inner) => {
    const { root, loops } = walkOf(inner);
    const axes = product(x.shape) > 0 ? byAxis(loops, x.shape) : undefined;
    if (!axes) return transpose(inner, perm);
    const wanted = merged(perm.flatMap((axis) => at(axes, axis)));
    const shape = perm.map((axis) => at(x.shape, axis));
    if (wanted.length <= 1) return reshaped(root, shape);
    const lying = wanted.toSorted((a, b) => b.stride - a.stride);
    const source = reshaped(
      root,
      lying.map(({ size }) => size),
    );
    return reshape(
      transpose(
        source,
        wanted.map((loop) => lying.indexOf(loop)),
      ),
      shape,
    );
  });
}

/** Swaps the last two axes. */
export function flipped(x: Value): Value {
  const rank = x.shape.length;
  return permuted(x, [...range(rank - 2), rank - 1, rank - 2]);
}

/** A range along one axis. If that is one stretch of a weight, it is a weight too. */
export function sliced(x: Value, axis: number, start: number, end: number): Value {
  const [run, ...more] = x.stored?.runs ?? [];
  if (!run || more.length > 0 || start === end || product(x.shape.slice(0, axis)) > 1)
    return slice(x, axis, start, end);
  const width = product(x.shape.slice(axis + 1));
  const offset = run.offset + start * width * (run.encoding === 'float32' ? 4 : 2);
  return stored({ shape: x.shape.with(axis, end - start), runs: [{ ...run, offset, count: (end - start) * width }] });
}

/** The given places along one axis. Negative ones count from the end. */
export function picked(x: Value, axis: number, given: readonly number[]): Value {
  const side = at(x.shape, axis);
  const places = given.map((place) => (place < 0 ? place + side : place));
  const stray = places.find((place) => !(place >= 0 && place < side));
  if (stray !== undefined) throw new RangeError(`There is no item ${stray} among ${side}.`);
  const [first = 0] = places;
  if (places.every((place, index) => place === first + index)) return sliced(x, axis, first, first + places.length);
  return gather(x, { shape: [places.length], type: 'int32', literal: places }, axis);
}

/** What a value is the sum over the last axis of, if it is one. */
export function rowSummed(value: Value): Value | undefined {
  const [x] = operands(value, 'ReduceSum');
  return x && value.node && `${literalAt(value.node, 1)}` === `${x.shape.length - 1}` ? x : undefined;
}
