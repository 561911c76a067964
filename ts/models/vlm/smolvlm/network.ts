/** Idefics3: a SigLIP tower, a pixel shuffle, and a Llama decoder. */

import { at, range, sum } from '../../../base/arrays.js';
import { lazy } from '../../../base/lazy.js';
import { Scope } from '../../../base/scope.js';
import type { TaskOptions } from '../../../base/task.js';
import { Compiler } from '../../../graph/compiler.js';
import { cachedAttention, rmsNorm, rotary, swiGlu } from '../../../graph/decoder.js';
import { ANY_LENGTH, type Graph, input, stored, type Value } from '../../../graph/graph.js';
import { add, gather, reshape, transpose } from '../../../graph/ops.js';
import { chain } from '../../../graph/stage.js';
import type { RawImage } from '../../../image/image.js';
import { toPixels } from '../../../image/pixels.js';
import type { Session } from '../../../native/session.js';
import { emptyRows, Tensor, writeRows } from '../../../native/tensor.js';
import type { Checkpoint } from '../../checkpoint.js';
import { dense, TransformerBuilder } from '../../families/layers.js';
import { OutputCache } from '../../output-cache.js';
import { type Precision, Tower, tapeBytes } from '../../tower.js';
import type { VisionTower } from '../model.js';
import type { Config, LlamaConfig } from './config.js';
import { type Processing, prepareStage } from './images.js';
import { turnsAt } from './rope.js';

const TEXT = 'model.text_model';
const WORDS = `${TEXT}.embed_tokens.weight`;
const LAST: Value = { shape: [1], type: 'int64', literal: [-1] };

/** [1, 3, side, side] to [1, imageTokens × the decoder's width]. */
function imageGraph(weights: Checkpoint, { vision, text, shuffle, imageTokens }: Config): Graph {
  const tower = new TransformerBuilder(weights, 'model.vision_model', vision);
  const pixels = input([1, 3, vision.image_size, vision.image_size]);
  const bias = tower.weight('embeddings.patch_embedding.bias', tower.width);
  const embedded = tower.positioned(tower.patches(pixels, vision.patch_size, bias));
  const patches = tower.norm('post_layernorm', tower.encode(embedded, false));

  const [side, depth] = [Math.sqrt(imageTokens), shuffle * shuffle * tower.width];
  const squares = transpose(reshape(patches, [side, shuffle, side, shuffle * tower.width]), [0, 2, 1, 3]);
  const connector = weights.get('model.connector.modality_projection.proj.weight', [text.hidden_size, depth]);
  const tokens = dense(reshape(squares, [imageTokens, depth]), connector);
  return { inputs: [pixels], outputs: [reshape(tokens, [1, imageTokens * text.hidden_size])] };
}

/** Token ids, [rows], to [rows, width]. */
function wordGraph(weights: Checkpoint, { text }: Config): Graph {
  const ids = input([ANY_LENGTH], 'int32');
  return { inputs: [ids], outputs: [gather(weights.get(WORDS, [text.vocab_size, text.hidden_size]), ids, 0)] };
}

/** One row of one layer's cache: a token's keys and values. */
function entryWidth(text: LlamaConfig): number {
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

/** The features of about 220 images, for SmolVLM-256M. The tower is most of an answer's cost. */
const MOST_BYTES = 32 << 20;

/** A prompt is read in even pieces of at most this many tokens. That bounds its memory, and the wait for an abort. */
const MOST_ROWS = 256;

type Arithmetic = Exclude<Precision, 'int8'>;

/** The tokens read so far, as each layer's keys and values. */
interface Sequence {
  readonly precision: Arithmetic;
  readonly caches: readonly Tensor[];
  length: number;
}

/** The model's graphs. Each part's weights load on first use, for each arithmetic. */
export class Network implements Disposable {
  readonly #scope = new Scope();
  readonly #features = { int16: new OutputCache(MOST_BYTES), float32: new OutputCache(MOST_BYTES) };
  readonly vision: VisionTower;
  readonly #tower: Tower;
  readonly #image: Graph;
  readonly #words: () => Promise<Session>;
  readonly #decoder: Record<Arithmetic, () => Promise<Session>>;

  /** Throws if the weights do not fit the config. */
  constructor(
    weights: Checkpoint,
    private readonly config: Config,
    private readonly processing: Processing,
    task: TaskOptions,
  ) {
    const compiler = this.#scope.own(new Compiler());
    const session = (graph: Graph, precision: Arithmetic): (() => Promise<Session>) =>
      lazy(() => compiler.compile(graph, precision));
    this.#image = imageGraph(weights, config);
    const tower = this.#scope.own(new Tower(task));
    this.#tower = tower;
    this.vision = {
      tokens: config.imageTokens,
      width: config.text.hidden_size,
      stage: async (precision, device) =>
        chain([prepareStage(processing), await tower.stage(precision, device, () => imageGraph(weights, config))]),
      tapeBytes: () => tapeBytes(imageGraph(weights, config)),
    };
    this.#words = session(wordGraph(weights, config), 'float32');
    const decoder = decoderGraph(weights, config);
    this.#decoder = { int16: session(decoder, 'int16'), float32: session(decoder, 'float32') };
  }

  /** [imageTokens, width] */
  async embedImage(image: RawImage, precision: Arithmetic): Promise<Float32Array> {
    using pixels = await toPixels(image);
    const prepare = prepareStage(this.processing);
    return at(await this.#tower.infer(precision, () => this.#image, prepare, [pixels], this.#features[precision]), 0);
  }

  /** [ids.length, width] */
  async embedTokens(ids: readonly number[]): Promise<Float32Array> {
    using tensor = await Tensor.of(Int32Array.from(ids));
    using output = at((await (await this.#words()).run([[tensor]])).flat(), 0);
    return await output.floats();
  }

  /** An empty sequence with room for `capacity` tokens, whose memory `scope` owns. */
  start(capacity: number, precision: Arithmetic, scope: Scope): Sequence {
    const { text } = this.config;
    return {
      precision,
      caches: range(text.num_hidden_layers).map(() => scope.own(emptyRows(capacity, entryWidth(text)))),
      length: 0,
    };
  }

  /** Appends embedded tokens to the sequence, and gives the logits of the next one. `check` may throw to stop. */
  async read(sequence: Sequence, embedded: Float32Array, check: () => void): Promise<Float32Array> {
    const width = this.config.text.hidden_size;
    const rows = embedded.length / width;
    const piece = width * Math.ceil(rows / Math.ceil(rows / MOST_ROWS));
    for (let start = 0; ; start += piece) {
      check();
      const logits = await this.#readPiece(sequence, embedded.subarray(start, start + piece));
      if (start + piece >= embedded.length) return logits;
    }
  }

  async #readPiece(sequence: Sequence, embedded: Float32Array): Promise<Float32Array> {
    const { hidden_size: width, head_dim: headWidth, rope } = this.config.text;
    const rows = embedded.length / width;
    using scope = new Scope();
    const inputs = [
      scope.own(await Tensor.of(embedded, [rows, width])),
      scope.own(await Tensor.of(turnsAt(rope, headWidth, sequence.length, rows), [rows, headWidth])),
      scope.own(await Tensor.of(Int32Array.of(sequence.length))),
    ];
    const outputs = scope.ownAll(
      (await (await this.#decoder[sequence.precision]()).run([[...inputs, ...sequence.caches]])).flat(),
    );
    for (const [layer, cache] of sequence.caches.entries()) {
      writeRows(cache, sequence.length, await at(outputs, layer + 1).floats());
    }
    sequence.length += rows;
    return await at(outputs, 0).floats();
  }

  /** No call may be in flight. */
  [Symbol.dispose](): void {
    for (const cache of Object.values(this.#features)) cache.clear();
    this.#scope[Symbol.dispose]();
  }
}
