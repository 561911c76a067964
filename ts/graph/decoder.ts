/** The composites of a Llama decoder. They work on one sequence, [rows, width], and have no gradient. */
import { at, range } from '../base/arrays.js';
import { apply, type Node, numberOf, type Value } from './graph.js';
import {
  add,
  concat,
  div,
  flip,
  matMul,
  mul,
  reshape,
  rowSum,
  sigmoid,
  single,
  slice,
  softmax,
  sqrt,
  sub,
  transpose,
} from './ops.js';

export function rmsNorm(x: Value, gain: Value, epsilon: number): Value {
  return single('RmsNorm', [x, gain], x.shape, { epsilon: { float: epsilon } });
}

/** `silu(gate) * value`, where each row holds its gates and then its values. */
export function swiGlu(x: Value): Value {
  return single('SwiGlu', [x], x.shape.with(1, at(x.shape, 1) / 2));
}

/**
 * Turns the queries and keys of `qkv` by `turns`, [rows, headWidth]: each row's cosines, then its sines.
 * An entry is a token's keys and then its values, as the cache keeps them.
 */
export function rotary(qkv: Value, turns: Value, heads: number): { queries: Value; entries: Value } {
  const width = heads * at(turns.shape, 1);
  const shapes = [qkv.shape.with(1, width), qkv.shape.with(1, at(qkv.shape, 1) - width)];
  const outputs = apply({ op: 'Rotary', inputs: [qkv, turns], attributes: { heads } }, shapes);
  return { queries: at(outputs, 0), entries: at(outputs, 1) };
}

/** Causal grouped-query attention over the first `filled` rows of `cache`, and then over `entries`. */
export function cachedAttention(queries: Value, entries: Value, cache: Value, filled: Value, heads: number): Value {
  return single('CachedAttention', [queries, entries, cache, filled], queries.shape, { heads });
}

function halves(x: Value): [Value, Value] {
  const [axis, side] = [x.shape.length - 1, at(x.shape, -1)];
  return [slice(x, axis, 0, side / 2), slice(x, axis, side / 2, side)];
}

function turned(x: Value, turns: Value): Value {
  const [rows = 0, headWidth = 0] = turns.shape;
  const [first, second] = halves(reshape(x, [rows, at(x.shape, 1) / headWidth, headWidth]));
  const [cosine, sine] = halves(reshape(turns, [rows, 1, headWidth]));
  const parts = [sub(mul(first, cosine), mul(second, sine)), add(mul(second, cosine), mul(first, sine))];
  return reshape(concat(parts, 2), x.shape);
}

/** [rows, capacity + rows]: hugely negative at the cache's empty rows, and at later tokens. */
function unseen(rows: number, capacity: number, filled: Value): Value {
  const floats = (literal: number[], ...shape: number[]): Value => ({ shape, type: 'float32', literal });
  const hidden = (place: Value, last: Value): Value => {
    const beyond = sub(place, last);
    return mul(single('Relu', [beyond], beyond.shape), -1e30);
  };
  const lastCached = add(single('Cast', [filled], [1], { to: 1 }), floats(new Array(rows).fill(-1), rows, 1));
  const cached = hidden(floats(range(capacity), capacity), lastCached);
  return concat([cached, hidden(floats(range(rows), rows), floats(range(rows), rows, 1))], 1);
}

export const DECODER_EXPANSIONS: Record<string, (node: Node, ...inputs: Value[]) => Value[]> = {
  RmsNorm(node, x, gain) {
    const power = div(rowSum(mul(x, x)), at(x.shape, -1));
    return [mul(div(x, sqrt(add(power, numberOf(node, 'epsilon')))), gain)];
  },

  SwiGlu(_, x) {
    const [gate, value] = halves(x);
    return [mul(mul(gate, sigmoid(gate)), value)];
  },

  Rotary(node, qkv, turns) {
    const width = numberOf(node, 'heads') * at(turns.shape, 1);
    const [keys, values] = halves(slice(qkv, 1, width, at(qkv.shape, 1)));
    return [turned(slice(qkv, 1, 0, width), turns), concat([turned(keys, turns), values], 1)];
  },

  CachedAttention(node, queries, entries, cache, filled) {
    const [rows = 0, width = 0] = queries.shape;
    const headWidth = width / numberOf(node, 'heads');
    const shared = at(entries.shape, 1) / (2 * headWidth);
    // [shared heads, heads that share one, tokens, headWidth]
    const grouped = (x: Value): Value =>
      transpose(reshape(x, [at(x.shape, 0), shared, at(x.shape, 1) / (shared * headWidth), headWidth]), [1, 2, 0, 3]);
    const [keys, values] = halves(concat([cache, entries], 0));
    const scores = mul(matMul(grouped(queries), flip(grouped(keys))), headWidth ** -0.5);
    const weights = softmax(add(scores, unseen(rows, at(cache.shape, 0), filled)));
    return [reshape(transpose(matMul(weights, grouped(values)), [2, 0, 1, 3]), queries.shape)];
  },
};
