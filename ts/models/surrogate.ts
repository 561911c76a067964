/** The image models that a perturbation can be trained on: any retriever, or a model that embeds only images. */

import { resolve } from 'node:path';
import { z } from 'zod';
import type { TaskOptions } from '../base/task.js';
import type { Tensor } from '../native/tensor.js';
import { Encoder } from './encoder.js';
import { DINOV2 } from './families/dinov2.js';
import type { SurrogateFamily } from './families/family.js';
import { type ModelSource, openFolder, openModelSource } from './hub/source.js';
import { readModelJson } from './json.js';
import { withBase } from './layouts.js';
import { preprocessStage } from './preprocessor.js';
import { type ImageEncoder, Tower } from './tower.js';

const SURROGATE_FAMILIES: readonly SurrogateFamily[] = [DINOV2];

/** What training a perturbation needs of an encoder. */
export type Surrogate = Disposable &
  Pick<ImageEncoder, 'name' | 'preprocessing' | 'fingerprint' | 'embedPixels' | 'imageStage'>;

async function familyOf(source: ModelSource, task: TaskOptions): Promise<SurrogateFamily | undefined> {
  if (!source.files.includes('config.json')) return undefined;
  const config = await readModelJson(source, 'config.json', z.object({ model_type: z.unknown().optional() }), task);
  return SURROGATE_FAMILIES.find(({ modelType }) => modelType === config.model_type);
}

export async function openSurrogate(named: ModelSource, task: TaskOptions): Promise<ImageEncoder> {
  const source = await withBase(named, task);
  return ((await familyOf(source, task)) ?? Encoder).open(source, task);
}

/** Loads a hub id or a folder. */
export async function loadSurrogate(model: string, task: TaskOptions = {}): Promise<ImageEncoder> {
  return openSurrogate(await openModelSource(model, task), task);
}

/** Loads a folder with no use of the network, even for a tokenizer that it lacks. */
export async function loadSealed(folder: string, task: TaskOptions): Promise<ImageEncoder> {
  return openSurrogate({ ...(await openFolder(resolve(folder))), sealed: true }, task);
}

/** An encoder in int8 that sees the whole of each image, stretched to its input, where it would crop the centre. */
export class UncroppedEncoder implements Disposable {
  readonly #tower = new Tower();

  constructor(private readonly encoder: ImageEncoder) {}

  embedPixels(images: readonly Tensor[]): Promise<Float32Array[]> {
    const { preprocessing } = this.encoder;
    const stretching = { ...preprocessing, resize: preprocessing.crop };
    return this.#tower.infer('int8', () => this.encoder.imageGraph(), preprocessStage(stretching), images);
  }

  [Symbol.dispose](): void {
    this.#tower[Symbol.dispose]();
  }
}
