/** Idefics3: a SigLIP tower, a pixel shuffle, and a Llama decoder. */
import { at, range, sum } from '../../../base/arrays.js';
import { cachedAttention, rmsNorm, rotary, swiGlu } from '../../../graph/decoder.js';
import { ANY_LENGTH, type Graph, input, stored, type Value } from '../../../graph/graph.js';
import { add, gather, reshape, transpose } from '../../../graph/ops.js';
import { dense, Tower } from '../../architectures/transformer.js';
import type { Checkpoint } from '../../checkpoint.js';
import type { Config, LlamaConfig } from './config.js';

const TEXT = 'model.text_model';
const WORDS = `${TEXT}.embed_tokens.weight`;
const LAST: Value = { shape: [1], type: 'int64', literal: [-1] };

/** [1, 3, side, side] to [imageTokens, the decoder's width]. */
export function imageGraph(weights: Checkpoint, { vision, text, shuffle, imageTokens }: Config): Graph {
  const tower = new Tower(weights, 'model.vision_model', vision);
  const pixels = input([1, 3, vision.image_size, vision.image_size]);
  const bias = tower.weight('embeddings.patch_embedding.bias', tower.width);
  const embedded = tower.positioned(tower.patches(pixels, vision.patch_size, bias));
  const patches = tower.norm('post_layernorm', tower.encode(embedded, false));

  const [side, depth] = [Math.sqrt(imageTokens), shuffle * shuffle * tower.width];
  const squares = transpose(reshape(patches, [side, shuffle, side, shuffle * tower.width]), [0, 2, 1, 3]);
  const connector = weights.get('model.connector.modality_projection.proj.weight', [text.hidden_size, depth]);
  return { inputs: [pixels], outputs: [dense(reshape(squares, [imageTokens, depth]), connector)] };
}

/** Token ids, [rows], to [rows, width]. */
export function wordGraph(weights: Checkpoint, { text }: Config): Graph {
  const ids = input([ANY_LENGTH], 'int32');
  return { inputs: [ids], outputs: [gather(weights.get(WORDS, [text.vocab_size, text.hidden_size]), ids, 0)] };
}

/** One row of one layer's cache: a token's keys and values. */
export function entryWidth(text: LlamaConfig): number {
  return 2 * text.num_key_value_heads * text.head_dim;
}

/**
 * Reads some more tokens. It takes their embeddings, their rotary turns, how many rows of the caches are filled, and
 * each layer's cache. It gives the logits that follow the last token, and each layer's new entries.
 */
export function decoderGraph(
  weights: Checkpoint,
  { text, tied }: Config,
  rows = ANY_LENGTH,
  capacity = ANY_LENGTH,
): Graph {
  const { hidden_size: width, intermediate_size: inner, num_attention_heads: heads } = text;
  const [embedded, turns, filled] = [input([rows, width]), input([rows, text.head_dim]), input([1], 'int32')];
  const caches = range(text.num_hidden_layers).map(() => input([capacity, entryWidth(text)]));
  const norm = (name: string, x: Value): Value => rmsNorm(x, weights.get(`${name}.weight`, [width]), text.rms_norm_eps);
  /** Several projections of one input, as one product. */
  const project = (prefix: string, x: Value, outputs: Record<string, number>): Value => {
    const depth = at(x.shape, 1);
    const runs = Object.entries(outputs).flatMap(
      ([name, count]) => weights.get(`${prefix}.${name}_proj.weight`, [count, depth]).stored?.runs ?? [],
    );
    return dense(x, stored({ shape: [sum(Object.values(outputs)), depth], runs }));
  };

  const added: Value[] = [];
  let x = embedded;
  for (const [index, cache] of caches.entries()) {
    const layer = `${TEXT}.layers.${index}`;
    const sizes = { q: heads * text.head_dim, k: entryWidth(text) / 2, v: entryWidth(text) / 2 };
    const qkv = project(`${layer}.self_attn`, norm(`${layer}.input_layernorm`, x), sizes);
    const { queries, entries } = rotary(qkv, turns, heads);
    added.push(entries);
    let attended = cachedAttention(queries, entries, cache, filled, heads);
    if (index === caches.length - 1) [x, attended] = [gather(x, LAST, 0), gather(attended, LAST, 0)];
    x = add(project(`${layer}.self_attn`, attended, { o: width }), x);
    const gated = project(`${layer}.mlp`, norm(`${layer}.post_attention_layernorm`, x), { gate: inner, up: inner });
    x = add(project(`${layer}.mlp`, swiGlu(gated), { down: width }), x);
  }
  const head = weights.get(tied ? WORDS : 'lm_head.weight', [text.vocab_size, width]);
  return { inputs: [embedded, turns, filled, ...caches], outputs: [dense(norm(`${TEXT}.norm`, x), head), ...added] };
}
