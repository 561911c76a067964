/** Xu et al.'s spatial smoothing: each colour's median over a small square. */
import { at } from '../base/arrays.js';
import { median, medianAdjoint } from '../native/filters.js';
import type { Defense } from './defense.js';
import { filter } from './filter.js';
import type { Spec } from './spec.js';

/**
 * The way back shares a gradient among the values this many levels from the median, which a few steps could make the
 * median. The exact one gives it all to one value, and leaves many with none.
 */
export const TOLERANCE = 4;

export function smooth(spec: Spec): Defense {
  const window = spec.setting;
  return filter(spec, async (inputs, scope) => ({
    outputs: scope.ownAll(await median(inputs, window)),
    async pullBack(seeds) {
      const items = seeds.map(({ item, tensor }) => ({ pixels: at(inputs, item), seed: tensor }));
      return scope.ownAll(await medianAdjoint(items, window, TOLERANCE));
    },
  }));
}
