/** A patch made for one photo and one place: PatchFool, or the PGD patch that SAC trains on. */
import { at } from '../../base/arrays.js';
import { Draws } from '../../base/draws.js';
import { InputError } from '../../base/errors.js';
import { Scope } from '../../base/scope.js';
import { chain } from '../../graph/stage.js';
import type { Classifier } from '../../models/classifiers/classifier.js';
import { sidesOf } from '../../native/filters.js';
import { type Box, type Placement, paste } from '../../native/patches.js';
import type { Tensor } from '../../native/tensor.js';
import { type Patch, toSticker } from '../../screen/patch.js';
import { boxOf, randomPlacement } from '../../screen/placement.js';
import { descend } from '../descent.js';
import { startingPatch, type Watch } from './brown.js';
import { Canvas, fixedPasteStage, optimizing } from './canvas.js';
import { awayFromClass, topClass, towardClass } from './losses.js';
import type { PatchRecipe } from './options.js';
import { attentionOf, mostAttended, withAttention } from './patchfool.js';

export interface NamedPhoto {
  /** With the seed, it decides the photo's random choices, whatever the batch. */
  readonly name: string;
  /** Framed. */
  readonly photo: Tensor;
}

export interface PatchedPhoto {
  /** The photo with the patch on. */
  readonly pixels: Tensor;
  readonly box: Box;
  readonly patch: Patch;
  readonly placement: Placement;
}

export interface PerImageTask extends Watch {
  /** Default: any class but the clean photo's. */
  readonly targetClass?: number | undefined;
}

/** Patches a batch of photos, each on its own, with `recipe.attack`. The results' pixels belong to `scope`. */
export async function patchPhotos(
  classifier: Classifier,
  photos: readonly NamedPhoto[],
  recipe: PatchRecipe,
  scope: Scope,
  { targetClass, signal, onStep }: PerImageTask = {},
): Promise<PatchedPhoto[]> {
  using work = new Scope();
  const attention = recipe.attack === 'patchfool' ? attentionOf(classifier) : undefined;
  const { precision, device } = recipe;
  const model = await (attention?.stage(precision, device) ?? classifier.stage(precision, classifier.side, device));
  const clean = photos.map(({ photo }) => photo);
  const labels = (await classifier.logits(clean)).map(topClass);
  const outputs = attention ? (await model(clean, work)).outputs : [];

  const plans = await Promise.all(
    photos.map(async ({ name, photo }, item) => {
      const draws = new Draws(recipe.seed, recipe.attack, name);
      const placement = attention
        ? mostAttended(await at(outputs, item).floats(), attention, recipe.size)
        : randomPlacement(draws, sidesOf(photo.shape), { width: 1, height: 1 }, recipe.size);
      const onLogits = targetClass === undefined ? awayFromClass(at(labels, item)) : towardClass(targetClass);
      const objective = attention ? withAttention(onLogits, attention, placement, recipe.attentionWeight) : onLogits;
      const iterate = await Canvas.of(await startingPatch(recipe, draws), work);
      return { name, photo, placement, sticker: iterate.sticker, iterate, objectives: [objective] };
    }),
  );
  const terms = [chain([fixedPasteStage(plans), model])];
  await descend(plans, { ...optimizing(recipe, recipe.steps), terms, signal, onStep });

  const patched: PatchedPhoto[] = [];
  for (const { name, photo, placement, iterate } of plans) {
    if (iterate.failure)
      throw new InputError(`${name}: crafting stopped, as ${iterate.failure}. Check the model's weights.`);
    const patch = await iterate.patch();
    const pixels = at(scope.ownAll(await paste([{ photo, sticker: await toSticker(patch, work), placement }])), 0);
    patched.push({ pixels, box: boxOf(placement, sidesOf(photo.shape)), patch, placement });
  }
  return patched;
}
