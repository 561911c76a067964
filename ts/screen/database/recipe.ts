import { at } from '../../base/arrays.js';
import { badArgument } from '../../base/errors.js';
import { listOf, wholeNumber } from '../../base/options.js';
import { DEFAULT_GRID } from '../paper.js';
import { FRAME } from '../placement.js';
import type { Recipe } from './format.js';

export interface RecipeOptions {
  /** How many photos each patch is pasted on. Default: 8. */
  readonly photosPerPatch?: number | undefined;
  /** How many times it is pasted on each. Default: 1. */
  readonly placements?: number | undefined;
  /** A patch's smallest and largest side on a photo of 224 px, or one size for all. Default: 25 and 65. */
  readonly sizes?: number | readonly number[] | undefined;
  /** Cells along each side, for the `paper` method. Default: 5. */
  readonly grid?: number | undefined;
  /** The least share of a cell or token that a patch must hide for it to be stored. Default: each method's own. */
  readonly cover?: number | undefined;
  /** Default: 0. */
  readonly seed?: number | undefined;
}

/** Cells of 7 px on a stored photo, and a thousand embeddings an image. */
const FINEST_GRID = 32;

function upTo(name: string, value: unknown, most: number): number {
  if (typeof value === 'number' && Number.isInteger(value) && value >= 1 && value <= most) return value;
  throw badArgument(name, `a whole number from 1 to ${most}`, value);
}

export function recipeOf(options: RecipeOptions): Recipe {
  const { cover } = options;
  const sizes = listOf('sizes', options.sizes ?? [25, 65], (size) => upTo('sizes', size, FRAME)).sort((a, b) => a - b);
  if (sizes.length > 2) throw badArgument('sizes', 'the smallest size and the largest', options.sizes);
  if (cover !== undefined && !(typeof cover === 'number' && cover >= 0 && cover <= 1)) {
    throw badArgument('cover', 'a share from 0 to 1', cover);
  }
  return {
    photosPerPatch: wholeNumber('photosPerPatch', options.photosPerPatch ?? 8, 1),
    placements: wholeNumber('placements', options.placements ?? 1, 1),
    sizes: [at(sizes, 0), at(sizes, -1)],
    grid: upTo('grid', options.grid ?? DEFAULT_GRID, FINEST_GRID),
    cover,
    seed: wholeNumber('seed', options.seed ?? 0, 0),
  };
}
