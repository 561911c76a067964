import { at } from '../base/arrays.js';
import type { Draws } from '../base/draws.js';
import type { Stage } from '../graph/stage.js';
import { cropAdjoint, type Fitting, fit, fitAdjoint, type Sides, sidesOf } from '../native/filters.js';
import { type Box, crop } from '../native/patches.js';

/** Pillow's numbers for the filters. */
export const LANCZOS = 1;
export const BILINEAR = 2;
export const BICUBIC = 3;

type Place = Pick<Fitting, 'whole' | 'box'>;

/** Resizes each image to a box within a black one, with the exact adjoint. `place` is asked once a pass for each. */
export function fitStage(filter: number, place: (source: Sides, item: number) => Place): Stage {
  return async (inputs, scope) => {
    const items = inputs.map((tensor, item) => {
      const source = sidesOf(tensor.shape);
      return { tensor, source, filter, ...place(source, item) };
    });
    return {
      outputs: scope.ownAll(await fit(items)),
      pullBack: async (seeds) =>
        scope.ownAll(await fitAdjoint(seeds.map(({ item, tensor }) => ({ ...at(items, item), tensor })))),
    };
  };
}

export function resizeStage(filter: number, size: (source: Sides, item: number) => Sides): Stage {
  return fitStage(filter, (source, item) => {
    const whole = size(source, item);
    return { whole, box: [0, 0, whole.width, whole.height] };
  });
}

export function cropStage(boxOf: (source: Sides, item: number) => Box): Stage {
  return async (inputs, scope) => {
    const items = inputs.map((tensor, item) => {
      const whole = sidesOf(tensor.shape);
      return { tensor, whole, box: boxOf(whole, item) };
    });
    return {
      outputs: scope.ownAll(await crop(items)),
      async pullBack(seeds) {
        const seeded = seeds.map(({ item, tensor }) => {
          const { whole, box } = at(items, item);
          return { seed: tensor, whole, box };
        });
        return scope.ownAll(await cropAdjoint(seeded));
      },
    };
  };
}

export function scaled({ width, height }: Sides, scale: number): Sides {
  return { width: Math.max(1, Math.round(width * scale)), height: Math.max(1, Math.round(height * scale)) };
}

/** A box of the image's shape, whose sides are shorter by up to the share `most`, anywhere within it. */
export function randomBox(whole: Sides, most: number, draws: Draws): Box {
  const { width, height } = scaled(whole, draws.between(1 - most, 1));
  return [draws.whole(0, whole.width - width), draws.whole(0, whole.height - height), width, height];
}
