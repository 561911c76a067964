/** ONNX operators, each with its shape rule. Axes are never negative. */
import { at, product, range, sum } from '../base/arrays.js';
import { apply, listOf, literal, type Node, type Shape, VALUE_TYPES, type Value } from './graph.js';

export function single(op: string, inputs: readonly Value[], shape: Shape, attributes: Node['attributes'] = {}): Value {
  return at(apply({ op, inputs, attributes }, [shape]), 0);
}

export function sameShape(a: Shape, b: Shape): boolean {
  return a.length === b.length && a.every((side, axis) => side === b[axis]);
}

export function broadcast(a: Shape, b: Shape): Shape {
  const rank = Math.max(a.length, b.length);
  return range(rank).map((axis) => {
    const [left = 1, right = 1] = [a[axis - rank + a.length], b[axis - rank + b.length]];
    if (left !== right && left !== 1 && right !== 1) throw new RangeError(`[${a}] and [${b}] do not broadcast.`);
    return left === 1 ? right : left;
  });
}

export function integers(literal: readonly number[]): Value {
  return { shape: [literal.length], type: 'int64', literal };
}

type Operand = Value | number;

const lift = (x: Operand): Value => (typeof x === 'number' ? literal([x], []) : x);

export function typed(
  type: Value['type'],
  op: string,
  inputs: readonly Value[],
  shape: Shape,
  attributes: Node['attributes'] = {},
): Value {
  return at(apply({ op, inputs, attributes }, [shape], [type]), 0);
}

function binary(op: string): (a: Operand, b: Operand) => Value {
  return (a, b) => single(op, [lift(a), lift(b)], broadcast(lift(a).shape, lift(b).shape));
}

function unary(op: string): (x: Value) => Value {
  return (x) => single(op, [x], x.shape);
}

export const add = binary('Add');
export const sub = binary('Sub');
export const mul = binary('Mul');
export const div = binary('Div');
export const maximum = binary('Max');
export const minimum = binary('Min');
export const abs = unary('Abs');
export const cos = unary('Cos');
export const floor = unary('Floor');
export const log = unary('Log');
export const relu = unary('Relu');
export const round = unary('Round');
export const sin = unary('Sin');
export const pow = binary('Pow');
export const erf = unary('Erf');
export const exp = unary('Exp');
export const sigmoid = unary('Sigmoid');
export const sqrt = unary('Sqrt');
export const tanh = unary('Tanh');

export function cast(x: Value, type: Value['type']): Value {
  if (x.type === type) return x;
  return typed(type, 'Cast', [x], x.shape, { to: VALUE_TYPES[type] });
}

/** Truths are 1 and 0 in float32, so that the tape can hold them. */
function comparison(op: string): (a: Operand, b: Operand) => Value {
  return (a, b) => cast(typed('bool', op, [lift(a), lift(b)], broadcast(lift(a).shape, lift(b).shape)), 'float32');
}

export const equal = comparison('Equal');
export const greater = comparison('Greater');

/** `a` where the condition is not 0, and `b` elsewhere. */
export function where(condition: Value, a: Operand, b: Operand): Value {
  const shape = broadcast(condition.shape, broadcast(lift(a).shape, lift(b).shape));
  return single('Where', [cast(condition, 'bool'), lift(a), lift(b)], shape);
}

/** Both have at least two axes. */
export function matMul(a: Value, b: Value): Value {
  if (at(a.shape, -1) !== at(b.shape, -2)) throw new RangeError(`Cannot multiply [${a.shape}] by [${b.shape}].`);
  const batch = broadcast(a.shape.slice(0, -2), b.shape.slice(0, -2));
  return single('MatMul', [a, b], [...batch, at(a.shape, -2), at(b.shape, -1)]);
}

export function transpose(x: Value, perm: readonly number[]): Value {
  // A stored matrix stays recognisable to the lowering, however often it is turned.
  const inner = x.node?.op === 'Transpose' ? x.node.inputs[0] : undefined;
  if (x.node && inner?.stored) {
    const before = listOf(x.node, 'perm');
    return transpose(
      inner,
      perm.map((axis) => at(before, axis)),
    );
  }
  if (perm.every((axis, index) => axis === index)) return x;
  return single(
    'Transpose',
    [x],
    perm.map((axis) => at(x.shape, axis)),
    { perm },
  );
}

/** Swaps the last two axes. */
export function flip(x: Value): Value {
  const rank = x.shape.length;
  return transpose(x, [...range(rank - 2), rank - 1, rank - 2]);
}

export function reshape(x: Value, shape: Shape): Value {
  if (product(shape) !== product(x.shape)) throw new RangeError(`Cannot reshape [${x.shape}] to [${shape}].`);
  return sameShape(x.shape, shape) ? x : single('Reshape', [x, integers(shape)], shape);
}

export function expand(x: Value, shape: Shape): Value {
  return sameShape(x.shape, shape) ? x : single('Expand', [x, integers(shape)], broadcast(x.shape, shape));
}

export function slice(x: Value, axis: number, start: number, end: number): Value {
  if (start === 0 && end === at(x.shape, axis)) return x;
  return single('Slice', [x, integers([start]), integers([end]), integers([axis])], x.shape.with(axis, end - start));
}

/** Adds zeros at both ends of one axis. */
export function pad(x: Value, axis: number, before: number, after: number): Value {
  const none = x.shape.map(() => 0);
  const pads = integers([...none.with(axis, before), ...none.with(axis, after)]);
  return single('Pad', [x, pads], x.shape.with(axis, before + at(x.shape, axis) + after));
}

export function concat(parts: readonly Value[], axis: number): Value {
  const length = sum(parts.map((part) => at(part.shape, axis)));
  return single('Concat', parts, at(parts, 0).shape.with(axis, length), { axis });
}

export function gather(x: Value, indices: Value, axis: number): Value {
  return single('Gather', [x, indices], x.shape.toSpliced(axis, 1, ...indices.shape), { axis });
}

/** Zeros of `shape`, to which each of `updates` is added at the place along `axis` that `indices` gives it. */
export function scatterAdd(shape: Shape, indices: Value, updates: Value, axis: number): Value {
  return single('ScatterElements', [expand(lift(0), shape), indices, updates], shape, {
    axis,
    reduction: { text: 'add' },
  });
}

/** The summed axes stay, with a length of 1. */
export function reduceSum(x: Value, axes: readonly number[]): Value {
  if (axes.length === 0) return x;
  const shape = x.shape.map((side, axis) => (axes.includes(axis) ? 1 : side));
  return single('ReduceSum', [x, integers(axes)], shape);
}

/** The axes stay, with a length of 1. */
export function reduceMax(x: Value, axes: readonly number[]): Value {
  if (axes.length === 0) return x;
  return single('ReduceMax', [x, integers(axes)], reduceSum(x, axes).shape);
}

/** The place of the first or last largest value, as a float32. The axis stays, with a length of 1. */
export function argMax(x: Value, axis: number, last: boolean): Value {
  const attributes = { axis, select_last_index: Number(last) };
  return cast(typed('int64', 'ArgMax', [x], x.shape.with(axis, 1), attributes), 'float32');
}

export function rowSum(x: Value): Value {
  return reduceSum(x, [x.shape.length - 1]);
}

/** Over the last axis. */
export function softmax(x: Value): Value {
  return single('Softmax', [x], x.shape);
}

/** Over the last axis. */
export function layerNorm(x: Value, gain: Value, shift: Value, epsilon: number): Value {
  return single('LayerNormalization', [x, gain, shift], x.shape, { epsilon: { float: epsilon } });
}

// The operators below slide a window over the axes after [batch, channels].

/** Named as ONNX names them. `pads` holds every axis's start, and then every axis's end. */
export type Window = Readonly<Record<'kernel_shape' | 'strides' | 'dilations' | 'pads', readonly number[]>>;

export function windowOf(node: Node): Window {
  const list = (name: keyof Window): readonly number[] => listOf(node, name);
  return {
    kernel_shape: list('kernel_shape'),
    strides: list('strides'),
    dilations: list('dilations'),
    pads: list('pads'),
  };
}

/** How far the window can slide along each side, once that is padded. */
export function travel(sides: Shape, { kernel_shape: kernel, dilations, pads }: Window): number[] {
  return sides.map(
    (side, axis) =>
      side + at(pads, axis) + at(pads, axis + sides.length) - at(dilations, axis) * (at(kernel, axis) - 1) - 1,
  );
}

function placesOf(sides: Shape, window: Window): number[] {
  return travel(sides, window).map((distance, axis) => {
    if (distance < 0) throw new RangeError(`A window of [${window.kernel_shape}] does not fit in [${sides}].`);
    return Math.floor(distance / at(window.strides, axis)) + 1;
  });
}

/** `kernel` is [outputs, channels / group, ...window]. */
export function conv(x: Value, kernel: Value, window: Window, group = 1, bias?: Value): Value {
  if (x.shape.length !== kernel.shape.length || at(x.shape, 1) !== group * at(kernel.shape, 1)) {
    throw new RangeError(`Cannot convolve [${x.shape}] with [${kernel.shape}].`);
  }
  const shape = [at(x.shape, 0), at(kernel.shape, 0), ...placesOf(x.shape.slice(2), window)];
  return single('Conv', bias ? [x, kernel, bias] : [x, kernel], shape, { ...window, group });
}

/** The adjoint of `conv` with the same arguments, on an input whose sides were `sides`. */
export function convTranspose(x: Value, kernel: Value, window: Window, group: number, sides: Shape): Value {
  if (at(x.shape, 1) !== at(kernel.shape, 0) || `${placesOf(sides, window)}` !== `${x.shape.slice(2)}`) {
    throw new RangeError(`Cannot spread [${x.shape}] over [${sides}] with [${kernel.shape}].`);
  }
  const unreached = travel(sides, window).map((distance, axis) => distance % at(window.strides, axis));
  const shape = [at(x.shape, 0), group * at(kernel.shape, 1), ...sides];
  return single('ConvTranspose', [x, kernel], shape, { ...window, group, output_padding: unreached });
}

export function maxPool(x: Value, window: Window): Value {
  return single('MaxPool', [x], [...x.shape.slice(0, 2), ...placesOf(x.shape.slice(2), window)], window);
}

/** Finds each window's largest value again, since the tape holds no 64-bit places. */
export function maxPoolGrad(gradient: Value, x: Value, { op, attributes }: Node): Value {
  const places = at(apply({ op, inputs: [x], attributes }, [gradient.shape, gradient.shape], ['float32', 'int64']), 1);
  const flat = [product(gradient.shape)];
  return reshape(scatterAdd([product(x.shape)], reshape(places, flat), reshape(gradient, flat), 0), x.shape);
}
