/** Brown et al.'s patch: one patch for every photo, wherever it lands. */

import { Draws } from '../../base/draws.js';
import { InputError } from '../../base/errors.js';
import { Scope } from '../../base/scope.js';
import { chain, type Stage } from '../../graph/stage.js';
import { decodeImage } from '../../image/decode.js';
import { sharpOf } from '../../image/encode.js';
import type { Classifier } from '../../models/classifiers/classifier.js';
import type { Tensor } from '../../native/tensor.js';
import type { Patch } from '../../screen/patch.js';
import { FRAME } from '../../screen/placement.js';
import { type Descent, descend, type Objective } from '../descent.js';
import { Canvas, noiseLike, optimizing, plainPatch } from './canvas.js';
import { normalizeGradient, overRows, randomViews, repeated } from './expectation.js';
import { raiseClass } from './losses.js';
import type { PatchRecipe } from './options.js';

export type Watch = Pick<Descent, 'signal' | 'onStep'>;

/** One model to fool. */
export interface Mark {
  readonly stage: Stage;
  readonly objective: Objective;
  /** The side of the crops that it is shown. */
  readonly window: number;
}

export async function startingPatch({ start, resolution, mask }: PatchRecipe, draws: Draws): Promise<Patch> {
  const grey = plainPatch(resolution, mask);
  if (start === 'grey') return grey;
  if (start === 'noise') return noiseLike(grey, draws);
  const { data, width, height } = await decodeImage(start);
  const image = sharpOf({ data, width, height }).resize(resolution, resolution, { fit: 'cover' });
  return { ...grey, data: new Uint8Array(await image.raw().toBuffer()) };
}

/** `photos` are framed. Each mark is a term of the loss, with views of its own. */
export async function learnPatch(
  marks: readonly Mark[],
  photos: readonly Tensor[],
  recipe: PatchRecipe,
  { signal, onStep }: Watch = {},
): Promise<Patch> {
  using scope = new Scope();
  const { seed, batch } = recipe;
  const canvas = await Canvas.of(await startingPatch(recipe, new Draws(seed, 'start')), scope);
  const terms = marks.map(({ stage, window }, term) => {
    const views = randomViews(photos, canvas.sticker.mask, { ...recipe, window }, new Draws(seed, 'views', term));
    return chain([normalizeGradient, repeated(chain([views, stage]), batch)]);
  });
  const objectives = marks.map(({ objective }) => overRows(objective, batch));
  await descend([{ iterate: canvas, objectives }], { ...optimizing(recipe, recipe.steps), terms, signal, onStep });
  if (canvas.failure) throw new InputError(`Crafting stopped, as ${canvas.failure}. Check the model's weights.`);
  return await canvas.patch();
}

/** A patch that makes each classifier answer `targetClass`. `photos` are framed. */
export async function brownPatch(
  classifiers: readonly Classifier[],
  photos: readonly Tensor[],
  targetClass: number,
  recipe: PatchRecipe,
  watch?: Watch,
): Promise<Patch> {
  const marks: Mark[] = [];
  for (const classifier of classifiers) {
    // A transformer's positions are learnt for one side.
    const window = classifier.attention ? FRAME : recipe.window;
    const side = Math.round((classifier.side * window) / FRAME);
    const stage = await classifier.stage(recipe.precision, side, recipe.device);
    marks.push({ stage, window, objective: raiseClass(targetClass) });
  }
  return learnPatch(marks, photos, recipe, watch);
}
