/**
 * What a patch does, beside noise of the same outline in the same place. Always in float32, on the whole framed image.
 */
import { at, chunks, sum } from '../../base/arrays.js';
import { Draws } from '../../base/draws.js';
import { Scope } from '../../base/scope.js';
import type { TaskOptions } from '../../base/task.js';
import { cosine, type Vector } from '../../metrics/vectors.js';
import type { Classifier } from '../../models/classifier.js';
import type { Encoder } from '../../models/encoder.js';
import { threadCount } from '../../native/machine.js';
import { type Placement, paste } from '../../native/patches.js';
import { sidesOf } from '../../native/pixels.js';
import type { Tensor } from '../../native/tensor.js';
import { type Patch, toSticker } from '../../screen/patch.js';
import { randomPlacement } from '../../screen/placement.js';
import { noiseLike } from './canvas.js';
import { topClass } from './losses.js';
import type { PatchRecipe } from './options.js';

/** One figure for the images as they are, with the patch on, and with noise in its place. */
export interface Compared {
  readonly clean: number;
  readonly patched: number;
  readonly random: number;
}

/** In images. */
export interface ClassifierEffect {
  readonly classifier: string;
  /** Whose top class is not the clean image's. */
  readonly changed: Compared;
  /** Whose top class is the target, if there is one. */
  readonly onTarget: Compared | null;
}

export interface Trial {
  readonly photo: Tensor;
  readonly patch: Patch;
  readonly placement: Placement;
  /** For the noise. */
  readonly draws: Draws;
}

/** One patch on each framed image: upright, at its stated size, and anywhere. */
export function trialsOf(
  patch: Patch,
  images: readonly Tensor[],
  { size, seed }: Pick<PatchRecipe, 'size' | 'seed'>,
): Trial[] {
  return images.map((photo, index) => {
    const draws = new Draws(seed, 'trial', index);
    return { photo, patch, draws, placement: randomPlacement(draws, sidesOf(photo.shape), patch, size) };
  });
}

async function compare(
  trials: readonly Trial[],
  score: (images: readonly Tensor[]) => Promise<number[]>,
  { signal, onProgress }: TaskOptions,
): Promise<Compared[]> {
  const scores: Compared[] = [];
  for (const batch of chunks(trials, threadCount())) {
    signal?.throwIfAborted();
    using scope = new Scope();
    const images = batch.map(async ({ photo, patch, placement, draws }) => {
      const stickers = await Promise.all([patch, noiseLike(patch, draws)].map((each) => toSticker(each, scope)));
      return [photo, ...scope.ownAll(await paste(stickers.map((sticker) => ({ photo, sticker, placement }))))];
    });
    for (const three of chunks(await score((await Promise.all(images)).flat()), 3)) {
      scores.push({ clean: at(three, 0), patched: at(three, 1), random: at(three, 2) });
    }
    onProgress?.({ label: 'Measuring', done: scores.length, total: trials.length, unit: 'images' });
  }
  return scores;
}

function total(scores: readonly Compared[], value: (score: number, clean: number) => number | boolean): Compared {
  const over = (kind: keyof Compared): number => sum(scores.map((each) => Number(value(each[kind], each.clean))));
  return { clean: over('clean'), patched: over('patched'), random: over('random') };
}

/** Each trial's top classes. */
export function predictions(
  classifier: Classifier,
  trials: readonly Trial[],
  task: TaskOptions = {},
): Promise<Compared[]> {
  return compare(trials, async (images) => (await classifier.logits(images)).map(topClass), task);
}

export function effectOf(
  classifier: Classifier,
  classes: readonly Compared[],
  target: number | undefined,
): ClassifierEffect {
  return {
    classifier: classifier.name,
    changed: total(classes, (top, clean) => top !== clean),
    onTarget: target === undefined ? null : total(classes, (top) => top === target),
  };
}

export interface RetrieverEffect {
  readonly retriever: string;
  /** The mean, between a image's embedding and the text's. */
  readonly cosine: Compared;
}

export async function retrieverEffect(
  encoder: Encoder,
  text: Vector,
  trials: readonly Trial[],
  task: TaskOptions,
): Promise<RetrieverEffect> {
  const score = async (images: readonly Tensor[]): Promise<number[]> =>
    (await encoder.embedPixels(images, 'float32')).map((embedding) => cosine(embedding, text));
  return { retriever: encoder.name, cosine: total(await compare(trials, score, task), (each) => each / trials.length) };
}
