/** The image models that a perturbation can be trained on: any retriever, or DINOv2. */
import { z } from 'zod';
import { lazy } from '../base/lazy.js';
import type { TaskOptions } from '../base/task.js';
import type { Device } from '../graph/gpu/device.js';
import type { Graph } from '../graph/graph.js';
import { chain, type Stage } from '../graph/stage.js';
import type { Tensor } from '../native/tensor.js';
import { sha256 } from '../store/checksum.js';
import { DINOV2_CONFIG, DINOV2_PROCESSOR, Dinov2 } from './architectures/dinov2.js';
import { Checkpoint } from './checkpoint.js';
import { Encoder } from './encoder.js';
import { type ModelSource, openModelSource } from './hub/source.js';
import { readModelJson } from './json.js';
import { type Preprocessing, preprocessStage, readPreprocessing } from './preprocessor.js';
import { readProcessor } from './processor-file.js';
import { type Precision, Tower } from './tower.js';

export interface Surrogate extends Disposable {
  /** The hub id, or the folder's absolute path. */
  readonly name: string;
  readonly preprocessing: Preprocessing;
  /** Equal for two copies of one model, wherever they lie, and different if an embedding could be. */
  fingerprint(): Promise<string>;
  embedPixels(images: readonly Tensor[], precision: Precision): Promise<Float32Array[]>;
  /** From an image's own levels to its embedding, with its backward pass. */
  imageStage(precision: Precision, device?: Device): Promise<Stage>;
}

const side = z.int().positive();
const CROP = z.object({
  crop_size: z.union([side, z.object({ height: side }).transform(({ height }) => height)]).nullish(),
});
const DEFAULT_CROP = 224;

/** DINOv2 takes images of any size, so its processor names the size, and not its config. */
async function readSide(source: ModelSource, task: TaskOptions): Promise<number> {
  return (await readProcessor(source, CROP, task))?.crop_size ?? DEFAULT_CROP;
}

export class Dinov2Encoder implements Surrogate {
  readonly #graph = (): Graph => this.model.imageGraph(this.preprocessing.crop.height);

  private constructor(
    readonly source: ModelSource,
    readonly weights: Checkpoint,
    readonly model: Dinov2,
    readonly preprocessing: Preprocessing,
    readonly fingerprint: () => Promise<string>,
    private readonly tower: Tower,
  ) {}

  static async load(source: ModelSource, task: TaskOptions = {}): Promise<Dinov2Encoder> {
    const config = await readModelJson(source, 'config.json', DINOV2_CONFIG, task);
    const preprocessing = await readPreprocessing(source, DINOV2_PROCESSOR, await readSide(source, task), task);
    const weights = await Checkpoint.open(source, task);
    const fingerprint = lazy(async () => {
      const digests = await weights.digests();
      return sha256(JSON.stringify(['dinov2', config, preprocessing, digests]));
    });
    return new Dinov2Encoder(source, weights, new Dinov2(weights, config), preprocessing, fingerprint, new Tower(task));
  }

  get name(): string {
    return this.source.name;
  }

  embedPixels(images: readonly Tensor[], precision: Precision): Promise<Float32Array[]> {
    return this.tower.infer(precision, this.#graph, this.preprocessing, images);
  }

  async imageStage(precision: Precision, device: Device = 'cpu'): Promise<Stage> {
    return chain([preprocessStage(this.preprocessing), await this.tower.stage(precision, device, this.#graph)]);
  }

  [Symbol.dispose](): void {
    this.tower[Symbol.dispose]();
  }
}

export type ImageEncoder = Dinov2Encoder | Encoder;

/** An encoder in int8 that sees the whole of each image, stretched to its input, where it would crop the centre. */
export class UncroppedEncoder implements Disposable {
  readonly #tower = new Tower();
  readonly #preprocessing: Preprocessing;
  readonly #graph: () => Graph;

  constructor(encoder: ImageEncoder) {
    const { crop } = encoder.preprocessing;
    this.#graph = () =>
      encoder instanceof Encoder
        ? encoder.architecture.imageGraph(encoder.weights)
        : encoder.model.imageGraph(crop.height);
    this.#preprocessing = { ...encoder.preprocessing, resize: crop };
  }

  embedPixels(images: readonly Tensor[]): Promise<Float32Array[]> {
    return this.#tower.infer('int8', this.#graph, this.#preprocessing, images);
  }

  [Symbol.dispose](): void {
    this.#tower[Symbol.dispose]();
  }
}

async function isDinov2(source: ModelSource, task: TaskOptions): Promise<boolean> {
  if (!source.files.includes('config.json')) return false;
  const config = await readModelJson(source, 'config.json', z.object({ model_type: z.unknown().optional() }), task);
  return config.model_type === 'dinov2';
}

export async function openSurrogate(source: ModelSource, task: TaskOptions): Promise<ImageEncoder> {
  return (await isDinov2(source, task)) ? Dinov2Encoder.load(source, task) : Encoder.open(source, task);
}

/** Loads a hub id or a folder. */
export async function loadSurrogate(model: string, task: TaskOptions = {}): Promise<ImageEncoder> {
  return openSurrogate(await openModelSource(model, task), task);
}
