/**
 * The PGD patch that SAC trains on: each image gets a patch of its own, at a random place, by projected gradient
 * descent.
 */
import { at } from '../../base/arrays.js';
import { Draws } from '../../base/draws.js';
import { InputError } from '../../base/errors.js';
import { Scope } from '../../base/scope.js';
import { chain, type Stage } from '../../graph/stage.js';
import { toRawImage } from '../../image/pixels.js';
import type { Classifier } from '../../models/classifier.js';
import { type Box, crop, type Placement, paste } from '../../native/patches.js';
import { sidesOf } from '../../native/pixels.js';
import type { Tensor } from '../../native/tensor.js';
import { type Patch, toSticker } from '../../screen/patch.js';
import { boxOf } from '../../screen/placement.js';
import { descend, type Objective } from '../descent.js';
import { Canvas, fixedPasteStage, optimizing, type StepListeners, startingPatch } from './canvas.js';
import { awayFromClass, topClass, towardClass } from './losses.js';
import type { PatchRecipe } from './options.js';
import { canvasFor, scatteredPieces } from './pieces.js';

export interface NamedImage {
  /** With the seed, it decides the image's random choices, whatever the batch. */
  readonly name: string;
  /** Framed. */
  readonly photo: Tensor;
}

export interface PatchedImage {
  /** The image with the patch on. */
  readonly pixels: Tensor;
  /** One for each piece. */
  readonly boxes: readonly Box[];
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
  /** Where the pieces of an image's patch go, and what is lowered. `onLogits` is the cross-entropy term. */
  choose(item: number, onLogits: Objective, draws: Draws): { pieces: Placement[]; objective: Objective };
}

export async function pgdPlan(
  classifier: Classifier,
  _images: readonly Tensor[],
  recipe: PatchRecipe,
): Promise<PerImagePlan> {
  return {
    model: await classifier.stage(recipe.precision, classifier.side, recipe.device),
    choose: (_item, objective, draws) => ({ pieces: scatteredPieces(recipe, draws), objective }),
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
      const { pieces, objective } = choose(item, onLogits, draws);
      const sides = sidesOf(photo.shape);
      const boxes = pieces.map((piece) => boxOf(piece, sides));
      const { blank, placement } =
        pieces.length > 1 ? canvasFor(boxes, recipe.mask) : { blank: undefined, placement: at(pieces, 0) };
      const hidden = recipe.start === 'photo' ? [{ tensor: photo, box: boxOf(placement, sides) }] : [];
      const [under] = await Promise.all(work.ownAll(await crop(hidden)).map(toRawImage));
      const iterate = await Canvas.of(await startingPatch(recipe, draws, blank, under), work);
      return { name, photo, boxes, placement, sticker: iterate.sticker, iterate, objectives: [objective] };
    }),
  );
  const terms = [chain([fixedPasteStage(goals), model])];
  await descend(goals, { ...optimizing(recipe, recipe.steps), terms, signal, onStep });

  const patched: PatchedImage[] = [];
  for (const { name, photo, boxes, placement, iterate } of goals) {
    if (iterate.failure) {
      throw new InputError(`${name}: crafting stopped, as ${iterate.failure}. Check the model's weights.`);
    }
    const patch = await iterate.patch();
    const pixels = at(scope.ownAll(await paste([{ photo, sticker: await toSticker(patch, work), placement }])), 0);
    patched.push({ pixels, boxes, patch, placement });
  }
  return patched;
}
