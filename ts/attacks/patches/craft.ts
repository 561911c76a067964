import { at } from '../../base/arrays.js';
import { withDevice } from '../../graph/gpu/device.js';
import { craftEach } from './craft-each.js';
import { craftOne } from './craft-one.js';
import { type CraftOptions, checkCraftOptions } from './options.js';
import type { CraftResult } from './result.js';

export type { CraftOptions } from './options.js';
export type { CraftResult } from './result.js';

/** Crafts one adversarial patch for all photos, or one for each, and measures it beside noise of the same outline. */
export async function craftPatch(options: CraftOptions): Promise<CraftResult> {
  const { classifiers, recipe: asked } = checkCraftOptions(options);
  const recipe = await withDevice(asked, options);
  return recipe.attack === 'brown'
    ? craftOne(classifiers, recipe, options)
    : craftEach(at(classifiers, 0), recipe, options);
}
