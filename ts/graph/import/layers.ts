/** ONNX's products, norms and attention. */
import { at, product, range } from '../../base/arrays.js';
import { literal, type Value } from '../graph.js';
import * as ops from '../ops.js';
import { mean, plus } from './arithmetic.js';
import type { Call, Converters } from './call.js';
import { fold, numbersOf } from './fold.js';
import { filled, table } from './layout.js';
import { asAttention } from './patterns.js';
import { flipped, permuted, reshaped, scale } from './views.js';

function multiplied(a: Value, b: Value): Value {
  if (a.shape.length === 1) {
    const row = multiplied(reshaped(a, [1, ...a.shape]), b);
    return reshaped(row, row.shape.toSpliced(b.shape.length === 1 ? -1 : -2, 1));
  }
  if (b.shape.length === 1) return reshaped(ops.matMul(a, reshaped(b, [...b.shape, 1])), a.shape.slice(0, -1));
  return asAttention(a, b) ?? ops.matMul(a, b);
}

function einsum(call: Call): Value {
  const equation = call.text('equation', '').replaceAll(' ', '');
  const [given = '', wanted] = equation.split('->');
  const terms = given.split(',');
  if (wanted === undefined || terms.length > 2 || terms.some((term) => new Set(term).size < term.length)) {
    throw new RangeError(`The equation "${equation}" is not supported.`);
  }
  const [left = '', right = ''] = terms;
  const sides = new Map(
    terms.flatMap((term, index) => [...term].map((letter, axis) => [letter, at(call.input(index).shape, axis)])),
  );
  const sizes = (letters: readonly string[]): number[] => letters.map((letter) => sides.get(letter) ?? 1);
  const among = (test: (inLeft: boolean, inRight: boolean, kept: boolean) => boolean): string[] =>
    [...sides.keys()].filter((letter) => test(left.includes(letter), right.includes(letter), wanted.includes(letter)));
  /** One axis for each group of letters. A letter in no group is summed over. */
  const grouped = (x: Value, term: string, groups: string[][]): Value => {
    const order = groups.flat().map((letter) => term.indexOf(letter));
    const summed = range(term.length).filter((axis) => !order.includes(axis));
    return reshaped(
      permuted(ops.reduceSum(x, summed), [...order, ...summed]),
      groups.map((group) => product(sizes(group))),
    );
  };
  if (terms.length === 1)
    return grouped(
      call.x,
      left,
      [...wanted].map((letter) => [letter]),
    );
  const [batch, inner] = [among((a, b, kept) => a && b && kept), among((a, b, kept) => a && b && !kept)];
  const [rows, columns] = [among((a, b, kept) => a && !b && kept), among((a, b, kept) => !a && b && kept)];
  const result = ops.matMul(
    grouped(call.x, left, [batch, rows, inner]),
    grouped(call.input(1), right, [batch, inner, columns]),
  );
  const letters = [...batch, ...rows, ...columns];
  return permuted(
    reshaped(result, sizes(letters)),
    [...wanted].map((letter) => letters.indexOf(letter)),
  );
}

const axesFrom = (x: Value, first: number): number[] => range(x.shape.length).slice(first);
const epsilonOf = (call: Call): number => call.number('epsilon', 1e-5);

function rootMeanNormal(x: Value, axes: readonly number[], epsilon: number): Value {
  return ops.div(x, ops.sqrt(ops.add(mean(ops.mul(x, x), axes), epsilon)));
}

function normal(x: Value, axes: readonly number[], epsilon: number): Value {
  return rootMeanNormal(ops.sub(x, mean(x, axes)), axes, epsilon);
}

/** One number a channel, shaped to broadcast over `x`. */
export function perChannel(values: Value, x: Value): Value {
  return reshaped(values, [product(values.shape), ...x.shape.slice(2).map(() => 1)]);
}

const affine = (x: Value, gain: Value, shift: Value): Value =>
  ops.add(ops.mul(x, perChannel(gain, x)), perChannel(shift, x));

function attention(call: Call): Value {
  call.only('softcap', 0);
  call.only('left_window_size', -1);
  call.only('right_window_size', -1);
  if (call.inputs.slice(4).some(Boolean)) throw new RangeError('It is not supported with a cache.');
  const split = (index: number, attribute: string): Value => {
    const [x, heads] = [call.input(index), call.number(attribute, 1)];
    return x.shape.length === 4
      ? x
      : permuted(reshaped(x, [...x.shape.slice(0, 2), heads, at(x.shape, 2) / heads]), [0, 2, 1, 3]);
  };
  const [queries, keys, values] = [split(0, 'q_num_heads'), split(1, 'kv_num_heads'), split(2, 'kv_num_heads')];
  const [given, tokens] = [call.inputs[3], [at(queries.shape, 2), at(keys.shape, 2)] as const];
  const earlier = call.number('is_causal', 0) ? table(...tokens, (row, column) => column <= row) : literal([1], [1, 1]);
  const open = fold(given && call.isWhole(3) ? ops.mul(given, earlier) : earlier);
  const masks = [fold(ops.where(open, 0, -1e30)), ...(given && !call.isWhole(3) ? [given] : [])];
  const scores = scale(ops.matMul(queries, flipped(keys)), call.number('scale', at(queries.shape, 3) ** -0.5));
  const mixture = multiplied(ops.softmax(masks.reduce(plus, scores)), values);
  // A token with nothing to attend to gives zeros.
  const attends = ops.reduceMax(open, [open.shape.length - 1]);
  const attended = numbersOf(attends)?.every(Boolean) ? mixture : ops.mul(mixture, attends);
  if (call.x.shape.length === 4) return attended;
  return reshaped(
    permuted(attended, [0, 2, 1, 3]),
    call.x.shape.with(2, at(attended.shape, 1) * at(attended.shape, 3)),
  );
}

export const LAYERS: Converters = {
  MatMul: (call) => multiplied(call.x, call.input(1)),
  Gemm(call) {
    const operand = (index: number, name: string): Value =>
      call.number(name, 0) ? flipped(call.input(index)) : call.input(index);
    const [result, bias] = [
      scale(ops.matMul(operand(0, 'transA'), operand(1, 'transB')), call.number('alpha', 1)),
      call.inputs[2],
    ];
    return bias ? plus(result, scale(bias, call.number('beta', 1))) : result;
  },
  Einsum: einsum,
  Attention: attention,

  LayerNormalization(call) {
    const [{ x }, gain, axis] = [call, call.input(1), call.axis(-1)];
    const shift = call.inputs[2] ?? fold(filled(gain.shape, 0));
    const isUsual =
      axis === x.shape.length - 1 &&
      [gain, shift].every((each) => !each.node && ops.sameShape(each.shape, x.shape.slice(-1)));
    if (isUsual) return ops.layerNorm(x, gain, shift, epsilonOf(call));
    return ops.add(ops.mul(normal(x, axesFrom(x, axis), epsilonOf(call)), gain), shift);
  },
  RMSNormalization: (call) =>
    ops.mul(rootMeanNormal(call.x, axesFrom(call.x, call.axis(-1)), epsilonOf(call)), call.input(1)),
  BatchNormalization(call) {
    call.only('training_mode', 0);
    const gain = ops.div(call.input(1), ops.sqrt(ops.add(call.input(4), epsilonOf(call))));
    return affine(call.x, gain, ops.sub(call.input(2), ops.mul(call.input(3), gain)));
  },
  InstanceNormalization: (call) =>
    affine(normal(call.x, axesFrom(call.x, 2), epsilonOf(call)), call.input(1), call.input(2)),
  GroupNormalization(call) {
    const [{ shape }, groups] = [call.x, call.number('num_groups', 1)];
    const rows = (count: number): number[] => [call.side(0), count, product(shape.slice(1)) / count];
    // The gain is one a group before opset 21, and one a channel since.
    const normalised = reshaped(
      normal(reshaped(call.x, rows(groups)), [2], epsilonOf(call)),
      rows(product(call.input(1).shape)),
    );
    return reshaped(affine(normalised, call.input(1), call.input(2)), shape);
  },
};
