/** What the filters that make no choices share. */
import type { Scope } from '../base/scope.js';
import type { Stage } from '../graph/stage.js';
import type { Picture } from '../image/picture.js';
import { toPicture, toPixels } from '../image/pixels.js';
import type { Tensor } from '../native/tensor.js';
import type { Defense } from './defense.js';
import type { Spec } from './spec.js';

/** Waits for all, even after one fails, since the scope that owns their tensors ends with the failure. */
export async function allOf<T>(tasks: readonly Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(tasks);
  return Promise.all(tasks);
}

/** A change to each picture, whose way back takes it for no change (Athalye et al.'s BPDA). */
export function straightThrough(change: (picture: Picture) => Promise<Picture>): Stage {
  const one = async (pixels: Tensor, scope: Scope): Promise<Tensor> =>
    scope.own(await toPixels(await change(await toPicture(pixels))));
  return async (inputs, scope) => ({
    outputs: await allOf(inputs.map((pixels) => one(pixels, scope))),
    pullBack: async (seeds) => seeds.map(({ tensor }) => tensor),
  });
}

/** The attacker differentiates the very stage that defends. */
export function filter({ name }: Spec, stage: Stage): Defense {
  return {
    name,
    identity: name,
    random: false,
    async apply(uploads, scope, signal) {
      signal?.throwIfAborted();
      const { outputs } = await stage(
        uploads.map(({ pixels }) => pixels),
        scope,
      );
      return outputs.map((pixels) => ({ pixels, rejected: false }));
    },
    awareness: async () => ({ through: () => stage }),
    [Symbol.dispose](): void {},
  };
}
