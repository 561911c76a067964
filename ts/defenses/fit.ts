import { at } from '../base/arrays.js';
import type { Stage } from '../graph/stage.js';
import { type Fitting, fit, fitAdjoint, type Sides } from '../native/filters.js';
import { sidesOf } from '../screen/placement.js';

/** Pillow's numbers for the filters. */
export const BILINEAR = 2;
export const BICUBIC = 3;

/** Resizes each picture to a box within a black one, with the exact adjoint. `place` is asked once a pass for each. */
export function fitStage(
  filter: number,
  place: (source: Sides, item: number) => Pick<Fitting, 'whole' | 'box'>,
): Stage {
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
