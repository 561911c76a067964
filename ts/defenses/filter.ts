/** What the filters that make no choices share. */
import { at } from '../base/arrays.js';
import { BICUBIC, resizeStage, scaled } from '../filters/fit.js';
import { chain, type Stage } from '../graph/stage.js';
import { sidesOf } from '../native/filters.js';
import type { Defense } from './defense.js';
import type { Spec } from './spec.js';

/** `stage` on a copy whose shorter side is at most `side`, enlarged again afterwards. */
function shrunk(stage: Stage, side: number): Stage {
  const shrink = resizeStage(BICUBIC, (own) => scaled(own, Math.min(1, side / Math.min(own.width, own.height))));
  return (inputs, scope) => {
    const enlarge = resizeStage(BICUBIC, (_, item) => sidesOf(at(inputs, item).shape));
    return chain([shrink, stage, enlarge])(inputs, scope);
  };
}

/** The attacker differentiates the very stage that defends. */
export function filter({ name, side }: Spec, change: Stage): Defense {
  const stage = side === undefined ? change : shrunk(change, side);
  return {
    name,
    identity: name,
    random: false,
    async apply(uploads, scope, signal) {
      signal?.throwIfAborted();
      const pictures = uploads.map(({ pixels }) => pixels);
      return (await stage(pictures, scope)).outputs.map((pixels) => ({ pixels, rejected: false }));
    },
    awareness: async () => ({ through: () => stage }),
    [Symbol.dispose](): void {},
  };
}
