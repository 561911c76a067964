/** Between a defence and a stage that an attacker can differentiate, in both directions. */
import { at } from '../base/arrays.js';
import type { Draws } from '../base/draws.js';
import { BICUBIC, resizeStage, scaled } from '../filters/stages.js';
import { chain, type Stage } from '../graph/stage.js';
import { sidesOf } from '../native/pixels.js';
import type { Awareness, Defense, Spec } from './defense.js';

/**
 * A defence whose attacker differentiates the very stage that defends. It takes its choices from each image's draws.
 */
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

/** The same for a stage that makes no choices. */
export function fixedFilter(spec: Spec, change: Stage): Defense {
  const stage = spec.side === undefined ? change : shrunk(change, spec.side);
  return { ...randomFilter(spec, () => stage), random: false };
}

/** `stage` on a copy whose shorter side is at most `side`, enlarged again afterwards. */
function shrunk(stage: Stage, side: number): Stage {
  const shrink = resizeStage(BICUBIC, (own) => scaled(own, Math.min(1, side / Math.min(own.width, own.height))));
  return (inputs, scope) => {
    const enlarge = resizeStage(BICUBIC, (_, item) => sidesOf(at(inputs, item).shape));
    return chain([shrink, stage, enlarge])(inputs, scope);
  };
}

/**
 * BPDA: neither a mask nor a sampler has a useful gradient, so the backward pass treats the defence as the identity.
 */
export function straightThrough(apply: Defense['apply']): NonNullable<Awareness['through']> {
  return (drawsOf) => async (inputs, scope) => {
    const defended = await apply(
      inputs.map((pixels, item) => ({ pixels, draws: drawsOf(item) })),
      scope,
    );
    return {
      outputs: defended.map(({ pixels }) => pixels),
      pullBack: async (gradients) => gradients.map(({ tensor }) => tensor),
    };
  };
}
