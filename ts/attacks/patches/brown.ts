/**
 * Brown et al.'s patch: one patch for every image, wherever it lands. Each step lowers the expected loss over
 * random images, places, sizes and turns.
 */
import { at } from '../../base/arrays.js';
import { Draws } from '../../base/draws.js';
import { InputError } from '../../base/errors.js';
import { Scope } from '../../base/scope.js';
import { chain, type Stage } from '../../graph/stage.js';
import type { Classifier } from '../../models/classifier.js';
import { crop } from '../../native/patches.js';
import { sidesOf } from '../../native/pixels.js';
import type { Tensor } from '../../native/tensor.js';
import { placeOf } from '../../native/tensor.js';
import type { Patch } from '../../screen/patch.js';
import { FRAME, printedLook, randomPlacement } from '../../screen/placement.js';
import { descend, type Objective } from '../descent.js';
import { Canvas, optimizing, pasteStage, type StepListeners, startingPatch } from './canvas.js';
import { normalizeGradient, overRows, repeated } from './expectation.js';
import { raiseClass } from './losses.js';
import type { PatchRecipe } from './options.js';

/** One term of the loss: a model, and what is wanted of its output. */
interface PatchLoss {
  readonly stage: Stage;
  readonly objective: Objective;
  /** The side of the crops that it is shown. */
  readonly window: number;
}

/** Pastes each input somewhere on a `window` pixels wide crop of the next framed image. */
export function randomViews(
  images: readonly Tensor[],
  mask: Tensor,
  { size, scale, turn, print, window }: PatchRecipe,
  draws: Draws,
): Stage {
  const stream = draws.endless(images);
  const corner = (): number => draws.whole(0, FRAME - window);
  return pasteStage(async (inputs, scope) => {
    const boxes = inputs.map(() => ({
      tensor: stream.next().value,
      box: [corner(), corner(), window, window] as const,
    }));
    return scope.ownAll(await crop(boxes, placeOf(inputs))).map((photo, item) => {
      const levels = at(inputs, item);
      // A size is relative to the image's side, and the patch must not shrink with the crop.
      const drawn = (size * draws.between(1 - scale, 1 + scale) * FRAME) / window;
      const placement = randomPlacement(draws, sidesOf(photo.shape), sidesOf(levels.shape), drawn, turn);
      return { photo, sticker: { levels, mask }, placement, look: print > 0 ? printedLook(draws, print) : undefined };
    });
  });
}

/** `images` are framed. Each term has views of its own, and its gradient has the same weight as the others'. */
export async function learnPatch(
  losses: readonly PatchLoss[],
  images: readonly Tensor[],
  recipe: PatchRecipe,
  { signal, onStep }: StepListeners = {},
): Promise<Patch> {
  using scope = new Scope();
  const { seed, batch } = recipe;
  const canvas = await Canvas.of(await startingPatch(recipe, new Draws(seed, 'start')), scope);
  const terms = losses.map(({ stage, window }, term) => {
    const views = randomViews(images, canvas.sticker.mask, { ...recipe, window }, new Draws(seed, 'views', term));
    return chain([normalizeGradient, repeated(chain([views, stage]), batch)]);
  });
  const objectives = losses.map(({ objective }) => overRows(objective, batch));
  await descend([{ iterate: canvas, objectives }], { ...optimizing(recipe, recipe.steps), terms, signal, onStep });
  if (canvas.failure) throw new InputError(`Crafting stopped, as ${canvas.failure}. Check the model's weights.`);
  return await canvas.patch();
}

/** A patch that makes each classifier answer `targetClass`. `images` are framed. */
export async function brownPatch(
  classifiers: readonly Classifier[],
  images: readonly Tensor[],
  targetClass: number,
  recipe: PatchRecipe,
  listeners?: StepListeners,
): Promise<Patch> {
  const losses: PatchLoss[] = [];
  for (const classifier of classifiers) {
    // A transformer's positions are learnt for one side.
    const window = classifier.attention ? FRAME : recipe.window;
    const side = Math.round((classifier.side * window) / FRAME);
    const stage = await classifier.stage(recipe.precision, side, recipe.device);
    losses.push({ stage, window, objective: raiseClass(targetClass) });
  }
  return learnPatch(losses, images, recipe, listeners);
}
