/** Embeds many files or texts, in batches, with progress. */

import { at, keepLatest } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { Scope } from '../base/scope.js';
import type { TaskOptions } from '../base/task.js';
import { type ImageInput, readPixels } from '../image/pixels.js';
import { isUsable, type Vector } from '../metrics/vectors.js';
import { threadCount } from '../native/machine.js';
import type { Encoder } from './encoder.js';
import type { Precision } from './tower.js';

export interface EmbedTask extends TaskOptions {
  readonly precision: Precision;
  /** What is embedded, in the plural, as in "passages". */
  readonly what: string;
}

export function checkEmbeddings(encoder: Encoder, embeddings: Vector[]): Vector[] {
  if (embeddings.every(isUsable)) return embeddings;
  throw new InputError(`${encoder.name}: the model gave an embedding that is zero or not finite. Check its weights.`);
}

export interface Batch {
  readonly embeddings: Vector[];
  /** How many were texts too long for the model. */
  readonly cut: number;
}

async function* inBatches<T>(
  encoder: Encoder,
  items: readonly T[],
  from: number,
  { what, signal, onProgress }: EmbedTask,
  embed: (batch: T[]) => Promise<Batch>,
): AsyncIterable<Batch> {
  let done = from;
  const report = (): void => onProgress?.({ label: `Embedding ${what}`, done, total: items.length, unit: what });
  if (done < items.length) report();
  while (done < items.length) {
    signal?.throwIfAborted();
    const some = items.slice(done, done + 4 * threadCount());
    const batch = await embed(some);
    checkEmbeddings(encoder, batch.embeddings);
    yield batch;
    done += some.length;
    report();
  }
}

/** Leaves out the first `from`. No embedding depends on the batch that it falls in. */
export function imageBatches(
  encoder: Encoder,
  images: readonly ImageInput[],
  task: EmbedTask,
  from = 0,
): AsyncIterable<Batch> {
  return inBatches(encoder, images, from, task, async (batch) => {
    using scope = new Scope();
    const pixels = await Promise.all(batch.map(async (image) => scope.own(await readPixels(image))));
    return { embeddings: await encoder.embedPixels(pixels, task.precision), cut: 0 };
  });
}

export function textBatches(
  encoder: Encoder,
  texts: readonly string[],
  task: EmbedTask,
  from = 0,
): AsyncIterable<Batch> {
  return inBatches(encoder, texts, from, task, async (batch) => {
    const tokens = batch.map((text) => encoder.tokenize(text));
    const cut = tokens.filter((each) => each.cut).length;
    return { embeddings: await encoder.embedTokens(tokens, task.precision), cut };
  });
}

async function joined(batches: AsyncIterable<Batch>): Promise<Batch> {
  const embeddings: Vector[] = [];
  let cut = 0;
  for await (const batch of batches) {
    embeddings.push(...batch.embeddings);
    cut += batch.cut;
  }
  return { embeddings, cut };
}

export async function embedImages(encoder: Encoder, images: readonly ImageInput[], task: EmbedTask): Promise<Vector[]> {
  return (await joined(imageBatches(encoder, images, task))).embeddings;
}

/** Also counts the texts that were too long for the model, and says so. */
export async function embedTexts(encoder: Encoder, texts: readonly string[], task: EmbedTask): Promise<Batch> {
  const all = await joined(textBatches(encoder, texts, task));
  if (all.cut > 0) task.onNotice?.(cutNotice(encoder, all.cut, texts.length, task.what));
  return all;
}

export function cutNotice(encoder: Encoder, cut: number, total: number, what: string): string {
  const limit = encoder.architecture.textLength;
  return `${cut} of ${total} ${what} ${cut === 1 ? 'was' : 'were'} cut to the model's ${limit} tokens.`;
}

/** About 25 MB at 768 dimensions. */
const CAPACITY = 8192;

/** Text embeddings, of which the latest are kept. Questions repeat, and so do captions from step to step. */
export class TextCache {
  readonly #known = new Map<string, Vector>();

  constructor(
    private readonly encoder: Encoder,
    private readonly precision: Precision,
  ) {}

  async embed(text: string, task: TaskOptions = {}): Promise<Vector> {
    return this.#known.get(text) ?? at((await this.embedAll([text], 'texts', task)).embeddings, 0);
  }

  async embedAll(
    texts: readonly string[],
    what: string,
    task: TaskOptions,
  ): Promise<{ embeddings: Vector[]; cut: number }> {
    const result = await embedTexts(this.encoder, texts, { ...task, precision: this.precision, what });
    for (const [index, text] of texts.entries()) this.#known.set(text, at(result.embeddings, index));
    keepLatest(this.#known, CAPACITY);
    return result;
  }
}
