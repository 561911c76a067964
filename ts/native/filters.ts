import { addon, type Box, type Fitting, type Sides } from './addon.js';
import { handles, type Tensor, wrap } from './tensor.js';

export type { Fitting, Sides } from './addon.js';

export function sidesOf([height = 0, width = 0]: readonly number[]): Sides {
  return { width, height };
}

/** Copies with each level rounded to the nearest of 2^bits evenly spaced ones. */
export async function reduceDepth(pictures: readonly Tensor[], bits: number): Promise<Tensor[]> {
  return wrap(await addon().reduceDepth(handles(pictures), bits));
}

/** Each channel's median over a square of an odd `window`. The edge's pixels repeat beyond it. */
export async function median(pictures: readonly Tensor[], window: number): Promise<Tensor[]> {
  return wrap(await addon().median(handles(pictures), window));
}

/** Shares each seed among the values of its window that are within `tolerance` levels of their median. 0 is exact. */
export async function medianAdjoint(
  items: readonly { pixels: Tensor; seed: Tensor }[],
  window: number,
  tolerance: number,
): Promise<Tensor[]> {
  const seeded = items.map(({ pixels, seed }) => ({ pixels: pixels.handle, seed: seed.handle }));
  return wrap(await addon().medianAdjoint(seeded, window, tolerance));
}

export async function fit(items: readonly (Fitting & { tensor: Tensor })[]): Promise<Tensor[]> {
  return wrap(await addon().fit(items.map((item) => ({ ...item, tensor: item.tensor.handle }))));
}

/** With a gradient at the whole as each `tensor`, the gradient at its source. */
export async function fitAdjoint(items: readonly (Fitting & { tensor: Tensor })[]): Promise<Tensor[]> {
  return wrap(await addon().fitAdjoint(items.map((item) => ({ ...item, tensor: item.tensor.handle }))));
}

/** A gradient at a box, to the gradient at the whole picture. */
export async function cropAdjoint(items: readonly { seed: Tensor; box: Box; whole: Sides }[]): Promise<Tensor[]> {
  return wrap(await addon().cropAdjoint(items.map((item) => ({ ...item, seed: item.seed.handle }))));
}
