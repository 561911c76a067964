/**
 * Operators that stand for several plain ones, as ONNX's functions do. They stay whole through differentiation, so a
 * device can run each as one kernel without searching for patterns. `expandComposites` writes them out.
 */
import { at, range } from '../base/arrays.js';
import { ACTIVATIONS, type Activation, gateOf } from './activations.js';
import { DECODER_EXPANSIONS } from './decoder.js';
import { apply, type Graph, inputsOf, type Node, numberOf, rewrite, type Value } from './graph.js';
import { MAP_EXPANSIONS } from './maps.js';
import {
  add,
  concat,
  div,
  flip,
  matMul,
  mul,
  reshape,
  rowSum,
  single,
  slice,
  softmax,
  sqrt,
  sub,
  transpose,
} from './ops.js';

export function activate(x: Value, activation: Activation): Value {
  return single('Activation', [x], x.shape, { activation: ACTIVATIONS[activation] });
}

/**
 * Multi-head self-attention. `qkv` is [batch, tokens, 3 * width]. The node's second output is the weights.
 * An `exact` one keeps its products in float32 where the graph's others are rounded.
 */
export function selfAttention(qkv: Value, heads: number, causal: boolean, exact = false): Value {
  const [batch = 0, tokens = 0, triple = 0] = qkv.shape;
  const shapes = [
    [batch, tokens, triple / 3],
    [batch, heads, tokens, tokens],
  ];
  return at(
    apply(
      { op: 'Attention', inputs: [qkv], attributes: { heads, causal: Number(causal), ...(exact && { rounded: 0 }) } },
      shapes,
    ),
    0,
  );
}

/** [batch, tokens, width] to [batch, heads, tokens, width / heads]. */
export function splitHeads(x: Value, heads: number): Value {
  const [batch = 0, tokens = 0, width = 0] = x.shape;
  return transpose(reshape(x, [batch, tokens, heads, width / heads]), [0, 2, 1, 3]);
}

export function joinHeads(x: Value): Value {
  const [batch = 0, heads = 0, tokens = 0, headWidth = 0] = x.shape;
  return reshape(transpose(x, [0, 2, 1, 3]), [batch, tokens, heads * headWidth]);
}

export function softmaxGrad(gradient: Value, weights: Value): Value {
  return mul(weights, sub(gradient, rowSum(mul(gradient, weights))));
}

export function headsOf(qkv: Value, heads: number): { q: Value; k: Value; v: Value; scale: number } {
  const width = at(qkv.shape, 2) / 3;
  const part = (index: number): Value => splitHeads(slice(qkv, 2, index * width, (index + 1) * width), heads);
  return { q: part(0), k: part(1), v: part(2), scale: (width / heads) ** -0.5 };
}

export function causalMask(tokens: number): Value {
  const literal = range(tokens * tokens).map((index) => (index % tokens > index / tokens ? -1e30 : 0));
  return { shape: [tokens, tokens], type: 'float32', literal };
}

/** `selfAttention` in plain operators. It is slower, but a gradient can pass through its weights. */
export function openAttention(qkv: Value, heads: number, causal = false): { output: Value; weights: Value } {
  const { q, k, v, scale } = headsOf(qkv, heads);
  const scores = mul(matMul(q, flip(k)), scale);
  const weights = softmax(causal ? add(scores, causalMask(at(qkv.shape, 1))) : scores);
  return { output: joinHeads(matMul(weights, v)), weights };
}

function rowMean(x: Value): Value {
  return div(rowSum(x), at(x.shape, -1));
}

export type Expansions = Readonly<Record<string, (node: Node, ...inputs: Value[]) => Value[]>>;

const EXPANSIONS: Expansions = {
  ...DECODER_EXPANSIONS,
  ...MAP_EXPANSIONS,

  Activation: (node, x) => [mul(x, gateOf(numberOf(node, 'activation'), x).gate)],

  ActivationGrad(node, gradient, x) {
    const { gate, slope } = gateOf(numberOf(node, 'activation'), x);
    return [mul(gradient, add(gate, mul(x, slope)))];
  },

  LayerNormGrad(node, gradient, x, gain) {
    const centred = sub(x, rowMean(x));
    const deviation = sqrt(add(rowMean(mul(centred, centred)), numberOf(node, 'epsilon')));
    const normal = div(centred, deviation);
    const scaled = mul(gradient, gain);
    return [div(sub(sub(scaled, rowMean(scaled)), mul(normal, rowMean(mul(scaled, normal)))), deviation)];
  },

  Attention(node, qkv) {
    const { output, weights } = openAttention(qkv, numberOf(node, 'heads'), Boolean(numberOf(node, 'causal')));
    return [output, weights];
  },

  AttentionGrad(node, gradient, qkv, weights) {
    const { q, k, v, scale } = headsOf(qkv, numberOf(node, 'heads'));
    const perHead = splitHeads(gradient, numberOf(node, 'heads'));
    const scores = mul(softmaxGrad(matMul(perHead, flip(v)), weights), scale);
    return [concat([matMul(scores, k), matMul(flip(scores), q), matMul(flip(weights), perHead)].map(joinHeads), 2)];
  },
};

/** The same graph with no composite left in it. Fused operators stay. `own` are a device's own ways of writing some. */
export function expandComposites(graph: Graph, own: Expansions = {}): Graph {
  return rewrite(graph, (node, renew) =>
    node.domain ? undefined : (own[node.op] ?? EXPANSIONS[node.op])?.(node, ...inputsOf(node).map(renew)),
  );
}
