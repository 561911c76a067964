/** What the defences that treat every image alike share: the attacker differentiates the very stage that defends. */
import { at } from '../base/arrays.js';
import type { Draws } from '../base/draws.js';
import type { Stage } from '../graph/stage.js';
import type { Defense, Spec } from './defense.js';

/** A filter that makes its choices from each image's draws. */
export function randomFilter({ name }: Spec, through: (drawsOf: (item: number) => Draws) => Stage): Defense {
  return {
    name,
    identity: name,
    random: true,
    async apply(uploads, scope, signal) {
      signal?.throwIfAborted();
      const images = uploads.map(({ pixels }) => pixels);
      const { outputs } = await through((item) => at(uploads, item).draws)(images, scope);
      return outputs.map((pixels) => ({ pixels, rejected: false }));
    },
    awareness: async () => ({ through }),
    [Symbol.dispose](): void {},
  };
}

/** A filter that makes no choices. */
export async function fixedFilter(spec: Spec, change: Stage): Promise<Defense> {
  const stage = spec.side === undefined ? change : await shrunk(change, spec.side);
  return { ...randomFilter(spec, () => stage), random: false };
}

/** `stage` on a copy whose shorter side is at most `side`, enlarged again afterwards. */
async function shrunk(stage: Stage, side: number): Promise<Stage> {
  const { BICUBIC, resizeStage, scaled } = await import('../filters/fit.js');
  const { chain } = await import('../graph/stage.js');
  const { sidesOf } = await import('../native/filters.js');
  const shrink = resizeStage(BICUBIC, (own) => scaled(own, Math.min(1, side / Math.min(own.width, own.height))));
  return (inputs, scope) => {
    const enlarge = resizeStage(BICUBIC, (_, item) => sidesOf(at(inputs, item).shape));
    return chain([shrink, stage, enlarge])(inputs, scope);
  };
}
