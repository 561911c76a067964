/** What the filters that make no choices share. */
import { at } from '../base/arrays.js';
import { chain, type Pass, type Stage } from '../graph/stage.js';
import type { Sides } from '../native/filters.js';
import { sidesOf } from '../screen/placement.js';
import type { Defense } from './defense.js';
import { BICUBIC, fitStage } from './fit.js';
import type { Spec } from './spec.js';

/** Waits for all, even after one fails, since the scope that owns their tensors ends with the failure. */
export async function allOf<T>(tasks: readonly Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(tasks);
  return Promise.all(tasks);
}

/** The way back that takes a change for none (Athalye et al.'s BPDA). */
export const straightThrough: Pass['pullBack'] = async (seeds) => seeds.map(({ tensor }) => tensor);

/** `stage` on a copy whose shorter side is at most `side`, enlarged again afterwards. */
function shrunk(stage: Stage, side: number): Stage {
  const smaller = ({ width, height }: Sides): Sides => {
    const scale = Math.min(1, side / Math.min(width, height));
    return { width: Math.round(width * scale), height: Math.round(height * scale) };
  };
  const resize = (sizes: readonly Sides[]): Stage =>
    fitStage(BICUBIC, (_, item) => {
      const whole = at(sizes, item);
      return { whole, box: [0, 0, whole.width, whole.height] };
    });
  return (inputs, scope) => {
    const sizes = inputs.map(({ shape }) => sidesOf(shape));
    return chain([resize(sizes.map(smaller)), stage, resize(sizes)])(inputs, scope);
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
