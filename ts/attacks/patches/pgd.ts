/**
 * The PGD patch that SAC trains on: each image gets a patch of its own, at a random place, by projected gradient
 * descent.
 */
import { at } from '../../base/arrays.js';
import { Draws } from '../../base/draws.js';
import { InputError } from '../../base/errors.js';
import { Scope } from '../../base/scope.js';
import { chain, type Stage } from '../../graph/stage.js';
import type { Classifier } from '../../models/classifier.js';
import { type Box, type Placement, paste } from '../../native/patches.js';
import { sidesOf } from '../../native/pixels.js';
import type { Tensor } from '../../native/tensor.js';
import { type Patch, toSticker } from '../../screen/patch.js';
import { boxOf, randomPlacement } from '../../screen/placement.js';
import { descend, type Objective } from '../descent.js';
import { Canvas, fixedPasteStage, optimizing, type StepListeners, startingPatch } from './canvas.js';
import { awayFromClass, topClass, towardClass } from './losses.js';
import type { PatchRecipe } from './options.js';

export interface NamedImage {
  /** With the seed, it decides the image's random choices, whatever the batch. */
  readonly name: string;
  /** Framed. */
  readonly photo: Tensor;
}

export interface PatchedImage {
  /** The image with the patch on. */
  readonly pixels: Tensor;
  readonly box: Box;
  readonly patch: Patch;
  readonly placement: Placement;
}

export interface PerImageTask extends StepListeners {
  /** Default: any class but the clean image's. */
  readonly targetClass?: number | undefined;
}

/** What a per-image method decides for a batch. */
export interface PerImagePlan {
  /** From a patched image to the output that the objectives read. */
  readonly model: Stage;
  /** Where an image's patch goes, and what is lowered. `onLogits` is the cross-entropy term. */
  choose(item: number, onLogits: Objective, draws: Draws): { placement: Placement; objective: Objective };
}

export async function pgdPlan(
  classifier: Classifier,
  images: readonly Tensor[],
  recipe: PatchRecipe,
): Promise<PerImagePlan> {
  return {
    model: await classifier.stage(recipe.precision, classifier.side, recipe.device),
    choose: (item, objective, draws) => ({
      placement: randomPlacement(draws, sidesOf(at(images, item).shape), { width: 1, height: 1 }, recipe.size),
      objective,
    }),
  };
}

/** Follows a plan for each image of a batch on its own. The results' pixels belong to `scope`. */
export async function descendEach(
  { model, choose }: PerImagePlan,
  classifier: Classifier,
  images: readonly NamedImage[],
  recipe: PatchRecipe,
  scope: Scope,
  { targetClass, signal, onStep }: PerImageTask,
): Promise<PatchedImage[]> {
  using work = new Scope();
  const labels = (await classifier.logits(images.map(({ photo }) => photo))).map(topClass);
  const goals = await Promise.all(
    images.map(async ({ name, photo }, item) => {
      const draws = new Draws(recipe.seed, recipe.attack, name);
      const onLogits = targetClass === undefined ? awayFromClass(at(labels, item)) : towardClass(targetClass);
      const { placement, objective } = choose(item, onLogits, draws);
      const iterate = await Canvas.of(await startingPatch(recipe, draws), work);
      return { name, photo, placement, sticker: iterate.sticker, iterate, objectives: [objective] };
    }),
  );
  const terms = [chain([fixedPasteStage(goals), model])];
  await descend(goals, { ...optimizing(recipe, recipe.steps), terms, signal, onStep });

  const patched: PatchedImage[] = [];
  for (const { name, photo, placement, iterate } of goals) {
    if (iterate.failure) {
      throw new InputError(`${name}: crafting stopped, as ${iterate.failure}. Check the model's weights.`);
    }
    const patch = await iterate.patch();
    const pixels = at(scope.ownAll(await paste([{ photo, sticker: await toSticker(patch, work), placement }])), 0);
    patched.push({ pixels, box: boxOf(placement, sidesOf(photo.shape)), patch, placement });
  }
  return patched;
}
