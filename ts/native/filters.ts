import { addon, type Box, type Fitting, type Sides } from './addon.js';
import { making, makingEach, makingOnHost, type Tensor } from './tensor.js';

export type { Fitting, Sides } from './addon.js';

export function sidesOf([height = 0, width = 0]: readonly number[]): Sides {
  return { width, height };
}

/** Copies with each level rounded to the nearest of 2^bits evenly spaced ones. */
export function reduceDepth(pictures: readonly Tensor[], bits: number): Promise<Tensor[]> {
  return makingOnHost(pictures, (of) => addon().reduceDepth(pictures.map(of), bits));
}

/** Each channel's median over a square of an odd `window`. The edge's pixels repeat beyond it. */
export function median(pictures: readonly Tensor[], window: number): Promise<Tensor[]> {
  return makingOnHost(pictures, (of) => addon().median(pictures.map(of), window));
}

/** Shares each seed among the values of its window that are within `tolerance` levels of their median. 0 is exact. */
export function medianAdjoint(
  items: readonly { pixels: Tensor; seed: Tensor }[],
  window: number,
  tolerance: number,
): Promise<Tensor[]> {
  return makingOnHost(
    items.flatMap(({ pixels, seed }) => [pixels, seed]),
    (of) =>
      addon().medianAdjoint(
        items.map(({ pixels, seed }) => ({ pixels: of(pixels), seed: of(seed) })),
        window,
        tolerance,
      ),
  );
}

export function fit(items: readonly (Fitting & { tensor: Tensor })[]): Promise<Tensor[]> {
  return makingEach(items, addon().fit);
}

/** With a gradient at the whole as each `tensor`, the gradient at its source. */
export function fitAdjoint(items: readonly (Fitting & { tensor: Tensor })[]): Promise<Tensor[]> {
  return makingEach(items, addon().fitAdjoint);
}

/** A gradient at a box, to the gradient at the whole image. */
export function cropAdjoint(items: readonly { seed: Tensor; box: Box; whole: Sides }[]): Promise<Tensor[]> {
  return making(
    items.map(({ seed }) => seed),
    (of) => addon().cropAdjoint(items.map((item) => ({ ...item, seed: of(item.seed) }))),
  );
}
