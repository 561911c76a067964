/** ONNX's elementwise operators and reductions. */
import { product, range } from '../../base/arrays.js';
import { activate } from '../composites.js';
import { literal, type Value } from '../graph.js';
import { BOOL, isFloatType } from '../onnx/tensors.js';
import * as ops from '../ops.js';
import { axisOf, type Call, type Converter, type Converters } from './call.js';
import { numbersOf } from './fold.js';
import { asActivation, asLayerNorm, scoresBehind } from './patterns.js';
import { operands, permuted, reshaped, scalarOf, scale } from './views.js';

/** Whether `other` would leave the shape of `x` as it is. */
const fitsIn = (other: Value, x: Value): boolean => ops.sameShape(ops.broadcast(x.shape, other.shape), x.shape);

export function plus(a: Value, b: Value): Value {
  const isNothing = (x: Value, other: Value): boolean =>
    fitsIn(x, other) && (numbersOf(x)?.every((value) => value === 0) ?? false);
  if (isNothing(b, a)) return a;
  return isNothing(a, b) ? b : (asLayerNorm(a, b) ?? ops.add(a, b));
}

function times(a: Value, b: Value): Value {
  const [left, right] = [scalarOf(a), scalarOf(b)];
  if (left !== undefined && right !== undefined) return ops.mul(a, b);
  if (right !== undefined && fitsIn(b, a)) return scale(a, right);
  if (left !== undefined && fitsIn(a, b)) return scale(b, left);
  return asActivation(a, b) ?? ops.mul(a, b);
}

const truncated = (x: Value): Value => ops.where(ops.greater(0, x), ops.mul(ops.floor(ops.abs(x)), -1), ops.floor(x));

function divided(a: Value, b: Value): Value {
  const divisor = scalarOf(b);
  return divisor && fitsIn(b, a) && !numbersOf(a) ? scale(a, 1 / divisor) : ops.div(a, b);
}

function power(x: Value, exponent: Value): Value {
  const degree = fitsIn(exponent, x) ? scalarOf(exponent) : undefined;
  if (degree === 0.5) return ops.sqrt(x);
  if (degree === 2) return ops.mul(x, x);
  return degree === 3 ? ops.mul(ops.mul(x, x), x) : ops.pow(x, exponent);
}

const not = (x: Value): Value => ops.sub(1, x);
const clamp = (x: Value, low: number, high: number): Value => ops.minimum(ops.maximum(x, low), high);
const leaky = (x: Value, negative: Value): Value => ops.where(ops.greater(x, 0), x, negative);
const elu = (x: Value, alpha: number): Value => leaky(x, ops.mul(ops.sub(ops.exp(ops.minimum(x, 0)), 1), alpha));
const hardSigmoid = (x: Value, alpha: number, beta: number): Value => clamp(ops.add(ops.mul(x, alpha), beta), 0, 1);
/** In the form that cannot overflow. */
const softplus = (x: Value): Value => ops.add(ops.maximum(x, 0), ops.log(ops.add(ops.exp(ops.mul(ops.abs(x), -1)), 1)));
const negated = (x: Value): Value => ops.mul(x, -1);

function choose(condition: Value, a: Value, b: Value): Value {
  // PyTorch guards attention against rows that are wholly masked. Where there can be none, the guard does nothing.
  const [, same] = operands(condition, 'Sub');
  const compared = operands(operands(same, 'Cast')[0], 'Equal');
  const guards = compared.length === 2 && compared.every((each) => each === b) && fitsIn(a, b);
  return guards && scoresBehind(b) ? b : ops.where(condition, a, b);
}

const unary =
  (build: (x: Value) => Value): Converter =>
  ({ x }) =>
    build(x);
const binary =
  (build: (a: Value, b: Value) => Value): Converter =>
  (call) =>
    call.all().reduce((a, b) => build(a, b));

export function mean(x: Value, axes: readonly number[]): Value {
  return scale(ops.reduceSum(x, axes), 1 / product(x.shape.filter((_, axis) => axes.includes(axis))));
}

function dropping(call: Call, reduced: Value, axes: readonly number[]): Value {
  return call.number('keepdims', 1)
    ? reduced
    : reshaped(
        reduced,
        reduced.shape.filter((_, axis) => !axes.includes(axis)),
      );
}

function reduction(reduce: (x: Value, axes: readonly number[]) => Value): Converter {
  return (call) => {
    const [given, rank] = [call.setting('axes', 1) ?? [], call.x.shape.length];
    const every = given.length === 0 && !call.number('noop_with_empty_axes', 0);
    const axes = every ? range(rank) : given.map((axis) => axisOf(axis, rank));
    const reduced = dropping(call, reduce(call.x, axes), axes);
    return call.whole ? truncated(reduced) : reduced;
  };
}

function place(prepare: (x: Value) => Value): Converter {
  return (call) =>
    dropping(call, ops.argMax(prepare(call.x), call.axis(0), call.number('select_last_index', 0) === 1), [
      call.axis(0),
    ]);
}

/** Runs a function of the last axis along another. */
export function along(x: Value, axis: number, last: (x: Value) => Value): Value {
  const rank = x.shape.length;
  const swap = range(rank)
    .with(axis, rank - 1)
    .with(-1, axis);
  return axis === rank - 1 ? last(x) : permuted(last(permuted(x, swap)), swap);
}

function rowwise(last: (x: Value) => Value): Converter {
  return (call) => {
    if (call.opset >= 13) return along(call.x, call.axis(-1), last);
    // Older opsets take all the axes from this one on as one row.
    const [{ shape }, axis] = [call.x, call.axis(1)];
    return reshaped(last(reshaped(call.x, [...shape.slice(0, axis), product(shape.slice(axis))])), shape);
  };
}

function logSumExp(x: Value, axes: readonly number[]): Value {
  const top = ops.reduceMax(x, axes);
  return ops.add(ops.log(ops.reduceSum(ops.exp(ops.sub(x, top)), axes)), top);
}

const length2 = (x: Value, axes: readonly number[]): Value => ops.sqrt(ops.reduceSum(ops.mul(x, x), axes));
const length1 = (x: Value, axes: readonly number[]): Value => ops.reduceSum(ops.abs(x), axes);

/** Precision is never lowered: a float16 export runs in float32. */
export function castTo(x: Value, type: number, whole: boolean): Value {
  if (type === BOOL) return not(ops.equal(x, 0));
  return whole || isFloatType(type) ? x : truncated(x);
}

export const ARITHMETIC: Converters = {
  Add: binary(plus),
  Sum: binary(plus),
  Sub: binary(ops.sub),
  Mul: binary(times),
  Div: (call) => (call.whole ? truncated(ops.div(call.x, call.input(1))) : divided(call.x, call.input(1))),
  Mod(call) {
    const [quotient, divisor] = [ops.div(call.x, call.input(1)), call.input(1)];
    return ops.sub(call.x, ops.mul(call.number('fmod', 0) ? truncated(quotient) : ops.floor(quotient), divisor));
  },
  Pow: binary(power),
  Max: binary(ops.maximum),
  Min: binary(ops.minimum),
  Mean: (call) => scale(call.all().reduce(plus), 1 / call.inputs.length),
  Clip({ x, inputs: [, low, high] }) {
    const raised = low ? ops.maximum(x, low) : x;
    return high ? ops.minimum(raised, high) : raised;
  },

  Abs: unary(ops.abs),
  Ceil: unary((x) => negated(ops.floor(negated(x)))),
  Cos: unary(ops.cos),
  Erf: unary(ops.erf),
  Exp: unary(ops.exp),
  Floor: unary(ops.floor),
  Log: unary(ops.log),
  Neg: unary((x) => scale(x, -1)),
  Reciprocal: unary((x) => ops.div(1, x)),
  Round: unary(ops.round),
  Sign: unary((x) => ops.sub(ops.greater(x, 0), ops.greater(0, x))),
  Sin: unary(ops.sin),
  Sqrt: unary(ops.sqrt),

  Elu: (call) => elu(call.x, call.number('alpha', 1)),
  Gelu: (call) => activate(call.x, call.text('approximate', 'none') === 'tanh' ? 'gelu-tanh' : 'gelu'),
  HardSigmoid: (call) => hardSigmoid(call.x, call.number('alpha', 0.2), call.number('beta', 0.5)),
  HardSwish: unary((x) => ops.mul(x, hardSigmoid(x, 1 / 6, 0.5))),
  LeakyRelu: (call) => leaky(call.x, ops.mul(call.x, call.number('alpha', 0.01))),
  Mish: unary((x) => ops.mul(x, ops.tanh(softplus(x)))),
  PRelu: binary((x, slope) => leaky(x, ops.mul(x, slope))),
  Relu: unary(ops.relu),
  Selu: (call) => ops.mul(elu(call.x, call.number('alpha', 1.67326319)), call.number('gamma', 1.05070102)),
  Sigmoid: unary(ops.sigmoid),
  Softplus: unary(softplus),
  Swish: (call) => times(call.x, ops.sigmoid(scale(call.x, call.number('alpha', 1)))),
  Tanh: unary(ops.tanh),
  Softmax: rowwise(ops.softmax),
  LogSoftmax: rowwise((x) => ops.sub(x, logSumExp(x, [x.shape.length - 1]))),

  Equal: binary(ops.equal),
  Greater: binary(ops.greater),
  Less: binary((a, b) => ops.greater(b, a)),
  GreaterOrEqual: binary((a, b) => not(ops.greater(b, a))),
  LessOrEqual: binary((a, b) => not(ops.greater(a, b))),
  IsNaN: unary((x) => not(ops.equal(x, x))),
  And: binary(ops.mul),
  Or: binary(ops.maximum),
  Xor: binary((a, b) => not(ops.equal(a, b))),
  Not: unary(not),
  Where: (call) => choose(call.x, call.input(1), call.input(2)),
  Cast: (call) => castTo(call.x, call.number('to', 1), call.whole),

  ReduceSum: reduction(ops.reduceSum),
  ReduceMean: reduction(mean),
  ReduceMax: reduction(ops.reduceMax),
  ReduceMin: reduction((x, axes) => negated(ops.reduceMax(negated(x), axes))),
  ReduceL1: reduction(length1),
  ReduceL2: reduction(length2),
  ReduceSumSquare: reduction((x, axes) => ops.reduceSum(ops.mul(x, x), axes)),
  ReduceLogSumExp: reduction(logSumExp),
  ReduceProd(call) {
    if (call.x.shape.length !== 1) throw new RangeError('It is only supported on a shape.');
    return dropping(call, literal([product(call.required(0))]), [0]);
  },
  ArgMax: place((x) => x),
  ArgMin: place(negated),
  LpNormalization(call) {
    const length = (call.number('p', 2) === 1 ? length1 : length2)(call.x, [call.axis(-1)]);
    return ops.div(call.x, ops.maximum(length, 1e-30));
  },
};
