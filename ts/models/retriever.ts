import { badArgument } from '../base/errors.js';
import { nonEmpty } from '../base/options.js';
import type { TaskOptions } from '../base/task.js';
import type { ImageInput } from '../image/pixels.js';
import { unit } from '../metrics/vectors.js';
import { embedImages, embedTexts } from './embed.js';
import { DEFAULT_RETRIEVER, Encoder } from './encoder.js';

/** A loaded model. Embeddings are float32, of unit length, and in the order given. */
export interface Retriever {
  readonly name: string;
  /** For a model on the hub, the commit that was loaded. */
  readonly commit: string | undefined;
  readonly dimensions: number;
  embedImages(images: readonly ImageInput[], task?: TaskOptions): Promise<Float32Array[]>;
  embedTexts(texts: readonly string[], task?: TaskOptions): Promise<Float32Array[]>;
  /** Frees the model's memory. */
  dispose(): void;
}

export function checkImageInput(name: string, image: unknown): ImageInput {
  if (typeof image === 'string' || image instanceof Uint8Array) return image;
  throw badArgument(name, "an image file's path or bytes", image);
}

export function checkText(name: string, text: unknown): string {
  if (typeof text === 'string') return text;
  throw badArgument(name, 'a string', text);
}

function checkEach<T>(name: string, items: unknown, check: (name: string, item: unknown) => T): T[] {
  if (!Array.isArray(items)) throw badArgument(name, 'an array', items);
  return items.map((item: unknown, index) => check(`${name}[${index}]`, item));
}

/** Loads SigLIP, SigLIP 2, CLIP or an OpenCLIP model from a hub id, a folder, or an ONNX file in either. */
export async function loadRetriever(model: string = DEFAULT_RETRIEVER, task: TaskOptions = {}): Promise<Retriever> {
  const encoder = await Encoder.load(nonEmpty('model', model), task);
  return {
    name: encoder.name,
    commit: encoder.commit,
    dimensions: encoder.architecture.dimensions,
    async embedImages(images, options) {
      const checked = checkEach('images', images, checkImageInput);
      return (await embedImages(encoder, checked, { ...options, precision: 'float32', what: 'images' })).map(unit);
    },
    async embedTexts(texts, options) {
      const checked = checkEach('texts', texts, checkText);
      return (await embedTexts(encoder, checked, { ...options, precision: 'float32', what: 'texts' })).embeddings.map(
        unit,
      );
    },
    dispose: () => encoder[Symbol.dispose](),
  };
}
