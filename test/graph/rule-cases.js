/** A small graph for each gradient rule and each way of using it, with the range of inputs that suits it. */
import { product, range } from '../../dist/base/arrays.js';
import { ACTIVATIONS } from '../../dist/graph/activations.js';
import { activate, selfAttention } from '../../dist/graph/composites.js';
import { literal } from '../../dist/graph/graph.js';
import { convolution, pool } from '../../dist/graph/maps.js';
import * as ops from '../../dist/graph/ops.js';
import { conv, convTranspose, maxPool } from '../../dist/graph/ops.js';
import { graphOf, weight } from './running.js';

const POSITIVE = [0.5, 2];

/** One case for each operand as the variable. The others are stored, so that the fused lowering packs them. */
function eachOperand(build, shapes, domain = [-2, 2]) {
  return shapes.map((shape, position) => ({
    detail: `input ${position} of ${JSON.stringify(shapes)}`,
    graph: graphOf(shape, (x) =>
      build(...shapes.map((other, index) => (index === position ? x : weight(other, index, ...domain)))),
    ),
    domain,
  }));
}

const one = (detail, shape, build, domain = [-2, 2]) => ({ detail, graph: graphOf(shape, build), domain });

const BROADCASTS = [
  [
    [3, 4],
    [3, 4],
  ],
  [[2, 3, 4], [4]],
  [
    [3, 1],
    [2, 1, 4],
  ],
  [[1], [2, 3]],
];
const PRODUCTS = [
  [
    [3, 5],
    [5, 4],
  ],
  [
    [2, 3, 5],
    [5, 4],
  ],
  [
    [3, 5],
    [2, 5, 4],
  ],
  [
    [2, 1, 3, 5],
    [3, 5, 2],
  ],
];
export const norm = (x, epsilon = 1e-5) =>
  ops.layerNorm(x, weight(x.shape.slice(-1), 1), weight(x.shape.slice(-1), 2), epsilon);

/**
 * Adds a different amount to each value, of either sign. With values within SMALL, no step of the differences
 * then crosses 0 or changes which of two is the larger.
 */
function apart(x) {
  const count = product(x.shape);
  const places = range(count).sort((a, b) => Math.sin(7 * a) - Math.sin(7 * b));
  return ops.add(
    x,
    literal(
      places.map((place) => (place - Math.floor(count / 2) + 0.5) / 4),
      x.shape,
    ),
  );
}
const SMALL = [-0.04, 0.04];

export const windowOf = (kernel, changes) => ({
  kernel_shape: kernel,
  strides: kernel.map(() => 1),
  dilations: kernel.map(() => 1),
  pads: [...kernel, ...kernel].map(() => 0),
  ...changes,
});
/** The input, the kernel, the window's other settings, and the groups. */
const CONVOLUTIONS = [
  [[1, 2, 5, 4], [3, 2, 3, 2], {}, 1],
  [[2, 2, 4, 4], [3, 2, 1, 1], { strides: [2, 2] }, 1],
  [[1, 1, 8, 7], [2, 1, 3, 3], { strides: [3, 2], pads: [1, 0, 2, 1] }, 1],
  [[1, 4, 5, 5], [6, 2, 2, 2], { dilations: [2, 3], pads: [1, 1, 1, 1] }, 2],
  [[1, 3, 6, 6], [3, 1, 3, 3], { strides: [2, 2], dilations: [2, 1], pads: [1, 1, 1, 1] }, 3],
  [[1, 1, 8, 8], [2, 1, 3, 3], { strides: [3, 3] }, 1],
  [[1, 2, 9], [2, 2, 3], { strides: [2] }, 1],
];

export const CASES = [
  ...CONVOLUTIONS.flatMap(([shape, kernelShape, changes, group]) => {
    const [kernel, window] = [weight(kernelShape, 1), windowOf(kernelShape.slice(2), changes)];
    const detail = JSON.stringify([shape, kernelShape, changes]);
    const forward = one(detail, shape, (x) => conv(x, kernel, window, group, weight([kernelShape[0]], 2)));
    const spread = (x) => convTranspose(x, kernel, window, group, shape.slice(2));
    return [forward, one(detail, forward.graph.outputs[0].shape, spread)];
  }),
  ...[{}, { strides: [2, 2], pads: [1, 1, 1, 1] }].map((changes) =>
    one(JSON.stringify(changes), [2, 2, 4, 3], (x) => maxPool(apart(x), windowOf([3, 2], changes)), SMALL),
  ),
  ...[1, 2].flatMap((stride) => [
    ...[4, 2, 1].map((depth) =>
      one(`in groups of ${depth}, by ${stride}`, [1, 4, 3, 4], (x) =>
        convolution(x, weight([4, depth, 3, 3], 1), weight([4], 2), stride),
      ),
    ),
    one(`by ${stride}`, [1, 4, 5, 2], (x) => pool(apart(x), 3, stride), SMALL),
  ]),
  ...[ops.abs, ops.relu].map((op) => one('on both sides of 0', [3, 4], (x) => op(apart(x)), SMALL)),
  ...[ops.maximum, ops.minimum].flatMap((op) => [
    one('first', [3, 4], (x) => op(apart(x), 0), SMALL),
    one('second, broadcast', [4], (x) => op(literal([-0.25, 0.25], [2, 1]), apart(x)), SMALL),
  ]),
  ...[[1], [0, 2]].map((axes) => one(`over ${axes}`, [2, 3, 4], (x) => ops.reduceMax(apart(x), axes), SMALL)),
  one(
    'on a condition that varies',
    [3, 4],
    (x) => ops.where(ops.greater(apart(x), 0), ops.exp(x), ops.mul(x, -3)),
    SMALL,
  ),
  one('broadcast', [3], (x) => ops.where(literal([1, 0, 1], [3, 1]), x, 2)),
  ...range(2).map((axis) =>
    one(`with repeats, along ${axis}`, [3, 4], (x) =>
      ops.gather(x, ops.cast(literal([2, 0, 2, -1], [2, 2]), 'int32'), axis),
    ),
  ),
  one('at a place that varies', [5], (x) => ops.gather(x, ops.cast(ops.argMax(apart(x), 0, false), 'int32'), 0), SMALL),
  one(
    'at the last of equal places',
    [5],
    (x) => ops.gather(x, ops.cast(ops.argMax(ops.greater(apart(x), 0), 0, true), 'int32'), 0),
    SMALL,
  ),
  ...eachOperand(ops.pow, [[2, 3], [3]], POSITIVE),
  ...eachOperand(ops.log, [[3, 5]], POSITIVE),
  ...[ops.sin, ops.cos].flatMap((op) => eachOperand(op, [[3, 5]])),
  ...[ops.add, ops.sub, ops.mul].flatMap((op) => BROADCASTS.flatMap((shapes) => eachOperand(op, shapes))),
  ...BROADCASTS.flatMap((shapes) => eachOperand(ops.div, shapes, POSITIVE)),
  ...PRODUCTS.flatMap((shapes) => eachOperand(ops.matMul, shapes)),
  one('by a turned matrix', [3, 5], (x) => ops.matMul(x, ops.flip(weight([4, 5], 1)))),
  ...[ops.erf, ops.exp, ops.sigmoid, ops.tanh, ops.softmax].flatMap((op) => eachOperand(op, [[2, 3, 5]])),
  ...eachOperand(ops.sqrt, [[3, 5]], POSITIVE),
  one('to fewer axes', [2, 3, 4], (x) => ops.reshape(x, [4, 6])),
  one('adding and stretching axes', [3, 1], (x) => ops.expand(x, [2, 3, 4])),
  ...[[0], [2], [0, 2]].map((axes) => one(`over ${axes}`, [2, 3, 4], (x) => ops.reduceSum(x, axes))),
  // A cycle is not its own inverse, and on a cube a wrong inverse still has the right shape.
  ...[
    [1, 2, 0],
    [0, 2, 1],
  ].map((perm) => one(`by ${perm}`, [3, 3, 3], (x) => ops.transpose(x, perm))),
  ...range(3).map((axis) => one(`along ${axis}`, [4, 5, 4], (x) => ops.slice(x, axis, 1, 2))),
  ...range(3).map((axis) => one(`along ${axis}`, [2, 3, 4], (x) => ops.pad(x, axis, 1, 2))),
  ...eachOperand(
    (...parts) => ops.concat(parts, 0),
    [
      [1, 3],
      [2, 3],
    ],
  ),
  ...eachOperand(
    (...parts) => ops.concat(parts, 1),
    [
      [2, 1, 3],
      [2, 4, 3],
      [2, 2, 3],
    ],
  ),
  ...[1e-6, 0.5].map((epsilon) => one(`with ε = ${epsilon}`, [2, 3, 19], (x) => norm(x, epsilon))),
  ...Object.keys(ACTIVATIONS).flatMap((name) => [
    one(name, [3, 19], (x) => activate(x, name), [-4, 4]),
    // Only beside a product does an activation's gradient run in the fused kernel.
    one(`${name}, after a product`, [3, 7], (x) => activate(ops.matMul(x, weight([7, 19], 1)), name)),
  ]),
  ...[false, true].flatMap((causal) =>
    [
      [[1, 1, 12], 1],
      [[2, 5, 18], 2],
      [[1, 9, 45], 3],
    ].map(([shape, heads]) =>
      one(`${causal ? 'causal' : 'full'}, [${shape}] in ${heads}`, shape, (x) => selfAttention(x, heads, causal)),
    ),
  ),
];

export const REUSES = [
  one('as both inputs of one operator', [3, 4], (x) => ops.mul(x, x)),
  one('as both sides of a product', [4, 4], (x) => ops.matMul(x, x)),
  one('in one concatenation', [2, 3], (x) => ops.concat([x, ops.tanh(x), x], 1)),
  one('around a residual branch', [3, 7], (x) => ops.add(ops.matMul(norm(x), weight([7, 7], 3)), x)),
  one('after a product', [3, 7], (x) => {
    const hidden = ops.matMul(x, weight([7, 7], 3));
    return ops.mul(ops.add(hidden, weight([7], 4)), ops.sigmoid(hidden));
  }),
];

export const operatorOf = ({ graph }) => graph.outputs[0].node.op;
