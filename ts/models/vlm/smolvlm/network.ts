import { at, range } from '../../../base/arrays.js';
import { lazy } from '../../../base/lazy.js';
import { Scope } from '../../../base/scope.js';
import { Compiler } from '../../../graph/compiler.js';
import type { Graph } from '../../../graph/graph.js';
import { toOnnx } from '../../../graph/onnx.js';
import type { RawImage } from '../../../image/picture.js';
import { emptyRows, writeRows } from '../../../native/rows.js';
import { Session } from '../../../native/session.js';
import { Tensor } from '../../../native/tensor.js';
import type { Checkpoint } from '../../checkpoint.js';
import type { Config } from './config.js';
import { FeatureCache } from './features.js';
import { decoderGraph, entryWidth, imageGraph, wordGraph } from './graphs.js';
import { levelsGraph, type Processing, prepare } from './pictures.js';
import { turnsAt } from './rope.js';

/** A prompt is read in even pieces of at most this many tokens. That bounds its memory, and the wait for an abort. */
const MOST_ROWS = 256;

/** The tokens read so far, as each layer's keys and values. */
export interface Sequence {
  readonly caches: readonly Tensor[];
  length: number;
}

/** The model's graphs in float32. Each part's weights load on first use. */
export class Network implements Disposable {
  readonly #scope = new Scope();
  readonly #features = new FeatureCache();
  readonly #levels = lazy(async () => this.#scope.own(await Session.create(toOnnx(levelsGraph()).bytes, [])));
  readonly #tower: () => Promise<Session>;
  readonly #words: () => Promise<Session>;
  readonly #decoder: () => Promise<Session>;

  /** Throws if the weights do not fit the config. */
  constructor(
    weights: Checkpoint,
    private readonly config: Config,
    private readonly processing: Processing,
  ) {
    const compiler = this.#scope.own(new Compiler());
    const session = (graph: Graph): (() => Promise<Session>) => lazy(() => compiler.compile(graph, 'float32'));
    this.#tower = session(imageGraph(weights, config));
    this.#words = session(wordGraph(weights, config));
    this.#decoder = session(decoderGraph(weights, config));
  }

  /** [imageTokens, width] */
  embedPicture(picture: RawImage): Promise<Float32Array> {
    return this.#features.get(picture, async () => {
      using pixels = await prepare(picture, this.processing, await this.#levels());
      return await floatsFrom(await this.#tower(), pixels);
    });
  }

  /** [ids.length, width] */
  async embedTokens(ids: readonly number[]): Promise<Float32Array> {
    using tensor = await Tensor.of(Int32Array.from(ids));
    return await floatsFrom(await this.#words(), tensor);
  }

  /** An empty sequence with room for `capacity` tokens, whose memory `scope` owns. */
  start(capacity: number, scope: Scope): Sequence {
    const { text } = this.config;
    return {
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
    const outputs = scope.ownAll((await (await this.#decoder()).run([[...inputs, ...sequence.caches]])).flat());
    for (const [layer, cache] of sequence.caches.entries()) {
      writeRows(cache, sequence.length, await at(outputs, layer + 1).floats());
    }
    sequence.length += rows;
    return await at(outputs, 0).floats();
  }

  /** No call may be in flight. */
  [Symbol.dispose](): void {
    this.#features.clear();
    this.#scope[Symbol.dispose]();
  }
}

async function floatsFrom(session: Session, input: Tensor): Promise<Float32Array> {
  using output = at((await session.run([[input]])).flat(), 0);
  return await output.floats();
}
