/** Xu et al.'s feature squeezing: fewer bits for each colour. */
import { reduceDepth } from '../native/filters.js';
import type { Defense } from './defense.js';
import { filter, straightThrough } from './filter.js';
import type { Spec } from './spec.js';

export function bitDepth(spec: Spec): Defense {
  return filter(spec, async (inputs, scope) => ({
    outputs: scope.ownAll(await reduceDepth(inputs, spec.setting)),
    pullBack: straightThrough,
  }));
}
