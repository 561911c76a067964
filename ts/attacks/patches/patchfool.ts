/**
 * PatchFool: put the patch on the tokens that a transformer attends to most, and draw still more
 * attention to them.
 */

import { at, range, sum } from '../../base/arrays.js';
import { InputError } from '../../base/errors.js';
import { Scope } from '../../base/scope.js';
import type { Vector } from '../../metrics/vectors.js';
import type { Attending, Classifier } from '../../models/classifier.js';
import type { Placement } from '../../native/patches.js';
import type { Tensor } from '../../native/tensor.js';
import { FRAME } from '../../screen/placement.js';
import type { Objective } from '../descent.js';
import type { PatchRecipe } from './options.js';
import type { PerImagePlan } from './pgd.js';

/** How deep the layer lies that chooses the tokens: the 5th of 12. */
const CHOOSING_DEPTH = 5 / 12;

type Layout = Pick<Attending, 'grid' | 'layers'>;

export async function patchFoolPlan(
  classifier: Classifier,
  images: readonly Tensor[],
  recipe: PatchRecipe,
): Promise<PerImagePlan> {
  const attention = attentionOf(classifier);
  const model = await attention.stage(recipe.precision, recipe.device);
  using scope = new Scope();
  const clean = await Promise.all((await model(images, scope)).outputs.map((output) => output.floats()));
  return {
    model,
    choose(item, onLogits) {
      const placement = mostAttended(at(clean, item), attention, recipe.size);
      return { pieces: [placement], objective: withAttention(onLogits, attention, placement, recipe.attentionWeight) };
    },
  };
}

export function attentionOf({ attention, name }: Classifier): Attending {
  if (attention) return attention;
  throw new InputError(`${name}: patchfool needs a transformer's attention. Name a ViT, or use --attack pgd.`);
}

/** How much of each token a square hides, row by row. */
function sharesOf({ x, y, width }: Placement, grid: number): number[] {
  const pitch = FRAME / grid;
  const along = (centre: number): number[] =>
    range(grid).map(
      (cell) =>
        Math.max(0, Math.min(centre + width / 2, (cell + 1) * pitch) - Math.max(centre - width / 2, cell * pitch)) /
        pitch,
    );
  return along(y).flatMap((down) => along(x).map((across) => down * across));
}

/** Where the output holds a layer's first token of the image. The class token's place is before it. */
function startOf(layer: number, { length }: Vector, { grid, layers }: Layout): number {
  return length - (layers - layer) * (1 + grid ** 2) + 1;
}

/** Of the squares that start at a token's corner, the one that hides most attention in the clean image's `output`. */
export function mostAttended(output: Vector, layout: Layout, size: number): Placement {
  const start = startOf(Math.ceil(layout.layers * CHOOSING_DEPTH) - 1, output, layout);
  const centres = range(layout.grid).map(
    (cell) => Math.min(Math.round((cell * FRAME) / layout.grid), FRAME - size) + size / 2,
  );
  const squares = centres.flatMap((y) => centres.map((x) => ({ x, y, width: size, height: size, angle: 0 })));
  const hidden = squares.map((square) =>
    sum(sharesOf(square, layout.grid).map((share, token) => share * at(output, start + token))),
  );
  return at(squares, hidden.indexOf(Math.max(...hidden)));
}

/** `onLogits`, less `weight` times the attention that the square's tokens receive, summed over the layers. */
export function withAttention(onLogits: Objective, layout: Layout, square: Placement, weight: number): Objective {
  const slopes = sharesOf(square, layout.grid).map((share) => -weight * share);
  return async (output) => {
    const value = await onLogits(output.subarray(0, startOf(0, output, layout) - 1));
    const gradient = new Float32Array(output.length);
    for (const layer of range(layout.layers)) gradient.set(slopes, startOf(layer, output, layout));
    const drawn = gradient.reduce((total, slope, index) => total + slope * at(output, index), 0);
    gradient.set(value.gradient);
    return { loss: value.loss + drawn, gradient };
  };
}
