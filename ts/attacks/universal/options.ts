/** The options of `trainUniversal`, and the recipe that they come to. */
import { badArgument } from '../../base/errors.js';
import { wholeBetween } from '../../base/options.js';
import { type Given, kind, option, type Parsed } from '../../base/schema.js';
import type { TaskOptions } from '../../base/task.js';
import type { Device } from '../../graph/gpu/device.js';
import { DEFAULT_RETRIEVER } from '../../models/encoder.js';
import type { Precision } from '../../models/tower.js';
import { DEFAULT_EPSILON, type Epsilon, parseEpsilon } from '../settings.js';
import { TRAINING_OPTIONS } from '../training.js';

const SAFETENSORS = {
  schema: kind
    .path()
    .schema.refine((name) => /\.safetensors$/i.test(name), { error: 'a name that ends in .safetensors' }),
};

const TUNING = {
  epsilon: option(
    kind.checked((given: Epsilon) => wholeBetween('epsilon', parseEpsilon(given), 1, 255)),
    { argument: '<levels>', help: 'largest change, out of 255', default: DEFAULT_EPSILON },
  ),
  steps: option(kind.whole(1), { argument: '<n>', help: 'steps in all', default: 1000 }),
  batch: option(kind.whole(1), { argument: '<n>', help: 'photos a step', default: 4 }),
  choose: option(kind.whole(1), {
    argument: '<n>',
    help: 'surrogates a step (default: a quarter of them, rounded up)',
  }),
  size: option(kind.whole(4, 1024), { argument: '<pixels>', help: "the perturbation's side", default: 224 }),
  tiles: option(kind.whole(1), {
    argument: '<n>',
    help: 'copies of one tile along each side; 1 for no repeats',
    default: 8,
  }),
  zoom: option(
    kind.number('a number of at least 1', (zoom) => zoom >= 1),
    { argument: '<factor>', help: 'most that a part of it is enlarged in training; 1 for never', default: 2.5 },
  ),
  ...TRAINING_OPTIONS,
};

export const UNIVERSAL_OPTIONS = {
  images: option(kind.path(), { argument: '<dir>', help: 'folder of photos', required: true }),
  out: option(SAFETENSORS, { argument: '<file>', help: 'the .safetensors file to write', required: true }),
  surrogate: option(kind.list(kind.path()), {
    argument: '<models>',
    help: 'retrievers or DINOv2',
    default: [DEFAULT_RETRIEVER, 'facebook/dinov2-small'],
  }),
  holdOut: option(kind.whole(0), {
    argument: '<n>',
    help: 'photos kept for measuring (default: a tenth, at most 100)',
  }),
  ...TUNING,
};

export interface UniversalOptions extends Given<typeof UNIVERSAL_OPTIONS>, TaskOptions {}

/** What shapes the result, besides the images and the surrogates. */
export interface Recipe {
  readonly epsilon: number;
  readonly steps: number;
  readonly batch: number;
  readonly choose: number;
  readonly size: number;
  readonly tiles: number;
  readonly zoom: number;
  readonly precision: Precision;
  /** Only where it was a GPU. */
  readonly device?: Device | undefined;
  readonly seed: number;
}

export function universalRecipe(tuning: Parsed<typeof TUNING>, surrogates: number): Recipe {
  const { epsilon, steps, batch, size, tiles, zoom, precision, seed } = tuning;
  if (size % tiles !== 0 || size === tiles) {
    throw badArgument('tiles', `a number that divides the size of ${size} into tiles of 2 pixels or more`, tiles);
  }
  const choose = wholeBetween('choose', tuning.choose ?? Math.ceil(surrogates / 4), 1, surrogates);
  // The saved file holds the recipe, so the order of these keys counts toward its digest.
  return { epsilon, steps, batch, choose, size, tiles, zoom, precision, seed };
}
