/** Embeds many files or texts, in batches, with progress. */
import { chunks } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { Scope } from '../base/scope.js';
import type { TaskOptions } from '../base/task.js';
import { type ImageInput, readPixels } from '../image/pixels.js';
import { isUsable, type Vector } from '../metrics/vectors.js';
import { threadCount } from '../native/machine.js';
import type { Encoder, Precision } from './encoder.js';

export interface EmbedTask extends TaskOptions {
  readonly precision: Precision;
  /** What is embedded, in the plural, as in "passages". */
  readonly what: string;
}

export function checkEmbeddings(encoder: Encoder, embeddings: Vector[]): Vector[] {
  if (embeddings.every(isUsable)) return embeddings;
  throw new InputError(`${encoder.name}: the model gave an embedding that is zero or not finite. Check its weights.`);
}

async function inBatches<T>(
  encoder: Encoder,
  items: readonly T[],
  { what, signal, onProgress }: EmbedTask,
  embed: (batch: T[]) => Promise<Vector[]>,
): Promise<Vector[]> {
  const embeddings: Vector[] = [];
  const report = (): void =>
    onProgress?.({ label: `Embedding ${what}`, done: embeddings.length, total: items.length, unit: what });
  if (items.length > 0) report();
  for (const batch of chunks(items, 4 * threadCount())) {
    signal?.throwIfAborted();
    embeddings.push(...checkEmbeddings(encoder, await embed(batch)));
    report();
  }
  return embeddings;
}

export function embedImages(encoder: Encoder, images: readonly ImageInput[], task: EmbedTask): Promise<Vector[]> {
  return inBatches(encoder, images, task, async (batch) => {
    using scope = new Scope();
    const pixels = await Promise.all(batch.map(async (image) => scope.own(await readPixels(image))));
    return await encoder.embedPixels(pixels, task.precision);
  });
}

/** Also counts the texts that were too long for the model, and says so. */
export async function embedTexts(
  encoder: Encoder,
  texts: readonly string[],
  task: EmbedTask,
): Promise<{ embeddings: Vector[]; cut: number }> {
  let cut = 0;
  const embeddings = await inBatches(encoder, texts, task, (batch) => {
    const tokens = batch.map((text) => encoder.tokenize(text));
    cut += tokens.filter((each) => each.cut).length;
    return encoder.embedTokens(tokens, task.precision);
  });
  if (cut > 0) task.onNotice?.(cutNotice(encoder, cut, texts.length, task.what));
  return { embeddings, cut };
}

export function cutNotice(encoder: Encoder, cut: number, total: number, what: string): string {
  const limit = encoder.architecture.textLength;
  return `${cut} of ${total} ${what} ${cut === 1 ? 'was' : 'were'} cut to the model's ${limit} tokens.`;
}
