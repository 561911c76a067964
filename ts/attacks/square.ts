/** The Square attack (Andriushchenko et al., arXiv 1912.00049): a random search that takes no gradient, and so is not misled by one. */

import { at } from '../base/arrays.js';
import type { Draws } from '../base/draws.js';
import type { Box } from '../native/addon.js';
import { drawSquare } from '../native/pixels.js';
import type { Tensor } from '../native/tensor.js';

/** A square's share of the area at first, and the shares of the tries after which it halves. */
const FIRST_AREA = 0.3;
const HALVINGS = [0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7];
const LARGEST_SEED = 2 ** 31;

export interface SquareSearch<Score extends { readonly loss: number }> {
  readonly original: Tensor;
  /** Nothing changes outside it. */
  readonly region: Box;
  readonly epsilon: number;
  readonly tries: number;
  readonly draws: Draws;
  score(image: Tensor): Promise<Score>;
  /** Asked after each try. */
  goesOn(best: Score, tried: number): boolean;
}

function squareIn([left, top, width, height]: Box, area: number, draws: Draws): Box {
  const side = Math.max(1, Math.min(width, height, Math.round(Math.sqrt(area * width * height))));
  return [left + draws.whole(0, width - side), top + draws.whole(0, height - side), side, side];
}

/** It starts from stripes, and keeps each square that lowers the loss. The caller disposes of the image. */
export async function squareSearch<Score extends { readonly loss: number }>(
  search: SquareSearch<Score>,
): Promise<{ image: Tensor; score: Score; tried: number }> {
  const { original, region, epsilon, tries, draws } = search;
  let best: { image: Tensor; score: Score } | undefined;
  let tried = 0;
  try {
    do {
      const area = FIRST_AREA / 2 ** HALVINGS.filter((share) => tried > share * tries).length;
      const box = best ? squareIn(region, area, draws) : region;
      const drawn = { original, current: best?.image ?? original, box, epsilon, striped: !best };
      const image = at(await drawSquare([{ ...drawn, seed: draws.whole(0, LARGEST_SEED) }]), 0);
      let spare: Tensor | undefined = image;
      try {
        const score = await search.score(image);
        if (!best || score.loss < best.score.loss) [spare, best] = [best?.image, { image, score }];
      } finally {
        spare?.[Symbol.dispose]();
      }
    } while (++tried < tries && search.goesOn(best.score, tried));
  } catch (error) {
    best?.image[Symbol.dispose]();
    throw error;
  }
  return { ...best, tried };
}
