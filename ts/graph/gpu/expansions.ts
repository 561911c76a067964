/** Operators as a GPU needs them: in few that its provider has, and with no value on the way that float16 cannot hold. */
import { at, product, range } from '../../base/arrays.js';
import { ACTIVATIONS, gateOf } from '../activations.js';
import { causalMask, type Expansions, headsOf, joinHeads, splitHeads } from '../composites.js';
import { apply, listOf, literal, numberOf, reapply, type Shape, type Value } from '../graph.js';
import { add, concat, flip, gather, integers, matMul, mul, single, slice, softmax, sub, typed } from '../ops.js';

/** Beyond this, every activation's slope is 0 or 1 to float32's precision. Its cube still fits float16. */
const SATURATED = 20;

const GELUS: Readonly<Record<number, string>> = { [ACTIVATIONS.gelu]: 'none', [ACTIVATIONS['gelu-tanh']]: 'tanh' };

function filled(shape: Shape, value: number): Value {
  return literal(range(product(shape)).fill(value), shape);
}

/** As a product, which a GPU sums and scales in float32. The provider's ReduceMean rounds its sum to float16 first. */
function rowSum(x: Value, factor = 1): Value {
  return matMul(x, filled([at(x.shape, -1), 1], factor));
}

function rowMean(x: Value): Value {
  return rowSum(x, 1 / at(x.shape, -1));
}

export const GPU_EXPANSIONS: Expansions = {
  /** The provider finds only the first of equal values. */
  ArgMax(node, x) {
    if (!numberOf(node, 'select_last_index')) return reapply(node, [x]);
    const [axis, { shape }] = [numberOf(node, 'axis'), at(node.outputs, 0)];
    const last = at(x.shape, axis) - 1;
    const first = typed('int64', node.op, [gather(x, integers(range(last + 1).reverse()), axis)], shape, { axis });
    return [typed('int64', 'Sub', [integers([last]), first], shape)];
  },

  /** The provider crops only the same from both ends. */
  ConvTranspose(node, x, kernel) {
    const [pads, { shape }] = [listOf(node, 'pads'), at(node.outputs, 0)];
    const [starts, ends] = [pads.slice(0, pads.length / 2), pads.slice(pads.length / 2)];
    if (`${starts}` === `${ends}`) return reapply(node, [x, kernel]);
    const sides = starts.map((start, axis) => start + at(shape, axis + 2) + at(ends, axis));
    const whole = single(node.op, [x, kernel], [...shape.slice(0, 2), ...sides], {
      ...node.attributes,
      pads: pads.map(() => 0),
    });
    return [starts.reduce((rest, start, axis) => slice(rest, axis + 2, start, start + at(shape, axis + 2)), whole)];
  },

  Activation(node, x) {
    const activation = numberOf(node, 'activation');
    const text = GELUS[activation];
    return [text ? single('Gelu', [x], x.shape, { approximate: { text } }) : mul(x, gateOf(activation, x).gate)];
  },

  ActivationGrad(node, gradient, x) {
    const near = single('Clip', [x, literal([-SATURATED], []), literal([SATURATED], [])], x.shape);
    const { gate, slope } = gateOf(numberOf(node, 'activation'), near);
    return [mul(gradient, add(gate, mul(near, slope)))];
  },

  /** The norm's own operator finds the deviation in float32, where squares written out would overflow. */
  LayerNormGrad({ attributes }, gradient, x, gain) {
    const row = x.shape.with(-1, 1);
    const norm = apply({ op: 'LayerNormalization', inputs: [x, filled(x.shape.slice(-1), 1)], attributes }, [
      x.shape,
      row,
      row,
    ]);
    const [normal, inverse, scaled] = [at(norm, 0), at(norm, 2), mul(gradient, gain)];
    return [mul(sub(sub(scaled, rowMean(scaled)), mul(normal, rowMean(mul(scaled, normal)))), inverse)];
  },

  /** The queries are scaled before their product, which may not fit otherwise. */
  Attention(node, qkv) {
    const { q, k, v, scale } = headsOf(qkv, numberOf(node, 'heads'));
    const scores = matMul(mul(q, scale), flip(k));
    const weights = softmax(numberOf(node, 'causal') ? add(scores, causalMask(at(qkv.shape, 1))) : scores);
    return [joinHeads(matMul(weights, v)), weights];
  },

  AttentionGrad(node, gradient, qkv, weights) {
    const { q, k, v, scale } = headsOf(qkv, numberOf(node, 'heads'));
    const perHead = splitHeads(gradient, numberOf(node, 'heads'));
    const atWeights = matMul(perHead, flip(v));
    const scores = mul(weights, sub(atWeights, rowSum(mul(atWeights, weights))));
    const parts = [mul(matMul(scores, k), scale), mul(matMul(flip(scores), q), scale), matMul(flip(weights), perHead)];
    return [concat(parts.map(joinHeads), 2)];
  },
};
