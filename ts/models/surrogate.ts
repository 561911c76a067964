/** The image models that a perturbation can be trained on: any retriever, or DINOv2. */
import { z } from 'zod';
import { lazy } from '../base/lazy.js';
import { Scope } from '../base/scope.js';
import type { TaskOptions } from '../base/task.js';
import { Compiler } from '../graph/compiler.js';
import type { Graph } from '../graph/graph.js';
import { chain, graphStage, type Stage } from '../graph/stage.js';
import type { Session } from '../native/session.js';
import type { Tensor } from '../native/tensor.js';
import { sha256 } from '../store/checksum.js';
import { DINOV2_CONFIG, DINOV2_PROCESSOR, Dinov2 } from './architectures/dinov2.js';
import { Checkpoint } from './checkpoint.js';
import { Encoder, type Precision } from './encoder.js';
import { type ModelSource, openModelSource } from './hub/source.js';
import { readModelJson } from './json.js';
import { type Preprocessing, preprocessStage, readPreprocessing } from './preprocessor.js';
import { readProcessor } from './processor-file.js';

export interface Surrogate extends Disposable {
  /** The hub id, or the folder's absolute path. */
  readonly name: string;
  readonly preprocessing: Preprocessing;
  /** Equal for two copies of one model, wherever they lie, and different if an embedding could be. */
  fingerprint(): Promise<string>;
  embedPixels(pictures: readonly Tensor[], precision: Precision): Promise<Float32Array[]>;
  /** From a picture's own levels to its embedding, with the way back. */
  imageStage(precision: Precision): Promise<Stage>;
}

const LOWERINGS = {
  float32: { forward: 'float32', backward: 'float32' },
  int8: { forward: 'rotated-int8', backward: 'int8' },
} as const;

const side = z.int().positive();
const CROP = z.object({
  crop_size: z.union([side, z.object({ height: side }).transform(({ height }) => height)]).nullish(),
});
const DEFAULT_CROP = 224;

/** DINOv2 takes pictures of any size, so its processor names the size, and not its config. */
async function readSide(source: ModelSource, task: TaskOptions): Promise<number> {
  return (await readProcessor(source, CROP, task))?.crop_size ?? DEFAULT_CROP;
}

async function embed(
  session: Session,
  preprocessing: Preprocessing,
  pictures: readonly Tensor[],
): Promise<Float32Array[]> {
  using scope = new Scope();
  const { outputs } = await preprocessStage(preprocessing)(pictures, scope);
  const embeddings = scope.ownAll((await session.run(outputs.map((tensor) => [tensor]))).flat());
  return await Promise.all(embeddings.map((tensor) => tensor.floats()));
}

export class Dinov2Encoder implements Surrogate {
  readonly #compiler = new Compiler();
  readonly #prepared = { int8: this.#prepare('int8'), float32: this.#prepare('float32') };

  private constructor(
    readonly name: string,
    readonly model: Dinov2,
    readonly preprocessing: Preprocessing,
    readonly fingerprint: () => Promise<string>,
  ) {}

  static async load(source: ModelSource, task: TaskOptions = {}): Promise<Dinov2Encoder> {
    const config = await readModelJson(source, 'config.json', DINOV2_CONFIG, task);
    const preprocessing = await readPreprocessing(source, DINOV2_PROCESSOR, await readSide(source, task), task);
    const weights = await Checkpoint.open(source, task);
    const fingerprint = lazy(async () => {
      const digests = await Promise.all(weights.files.map((file) => source.digest(file)));
      return sha256(JSON.stringify(['dinov2', config, preprocessing, digests]));
    });
    return new Dinov2Encoder(source.name, new Dinov2(weights, config), preprocessing, fingerprint);
  }

  async embedPixels(pictures: readonly Tensor[], precision: Precision): Promise<Float32Array[]> {
    return embed(await this.#prepared[precision].session(), this.preprocessing, pictures);
  }

  async imageStage(precision: Precision): Promise<Stage> {
    return chain([preprocessStage(this.preprocessing), await this.#prepared[precision].stage()]);
  }

  #prepare(precision: Precision): { session: () => Promise<Session>; stage: () => Promise<Stage> } {
    const graph = (): Graph => this.model.imageGraph(this.preprocessing.crop.height);
    return {
      session: lazy(() => this.#compiler.compile(graph(), LOWERINGS[precision].forward)),
      stage: lazy(() => graphStage(this.#compiler, graph(), LOWERINGS[precision])),
    };
  }

  [Symbol.dispose](): void {
    this.#compiler[Symbol.dispose]();
  }
}

export type ImageEncoder = Dinov2Encoder | Encoder;

/** An encoder in int8 that sees the whole of each picture, stretched to its input, where it would crop the centre. */
export class UncroppedEncoder implements Disposable {
  readonly #compiler = new Compiler();
  readonly #preprocessing: Preprocessing;
  readonly #session: () => Promise<Session>;

  constructor(encoder: ImageEncoder) {
    const { crop } = encoder.preprocessing;
    const graph = (): Graph =>
      encoder instanceof Encoder
        ? encoder.architecture.imageGraph(encoder.weights)
        : encoder.model.imageGraph(crop.height);
    this.#preprocessing = { ...encoder.preprocessing, resize: crop };
    this.#session = lazy(() => this.#compiler.compile(graph(), LOWERINGS.int8.forward));
  }

  async embedPixels(pictures: readonly Tensor[]): Promise<Float32Array[]> {
    return embed(await this.#session(), this.#preprocessing, pictures);
  }

  [Symbol.dispose](): void {
    this.#compiler[Symbol.dispose]();
  }
}

async function isDinov2(source: ModelSource, task: TaskOptions): Promise<boolean> {
  if (!source.files.includes('config.json')) return false;
  const config = await readModelJson(source, 'config.json', z.object({ model_type: z.unknown().optional() }), task);
  return config.model_type === 'dinov2';
}

/** Loads a hub id or a folder. */
export async function loadSurrogate(model: string, task: TaskOptions = {}): Promise<ImageEncoder> {
  const source = await openModelSource(model, task);
  return (await isDinov2(source, task)) ? Dinov2Encoder.load(source, task) : Encoder.load(model, task);
}
