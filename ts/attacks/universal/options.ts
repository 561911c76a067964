import { badArgument } from '../../base/errors.js';
import { listOf, nonEmpty, oneOf, wholeBetween, wholeNumber } from '../../base/options.js';
import type { TaskOptions } from '../../base/task.js';
import type { Device, DeviceOptions } from '../../graph/gpu/device.js';
import { DEFAULT_RETRIEVER } from '../../models/encoder.js';
import { PRECISIONS, type Precision } from '../../models/tower.js';
import { DEFAULT_EPSILON, type Epsilon, parseEpsilon } from '../settings.js';

export interface UniversalOptions extends DeviceOptions, TaskOptions {
  /** A folder of photos. */
  readonly images: string;
  /** The safetensors file to write. */
  readonly out: string;
  /** Hub ids or folders, of retrievers or DINOv2. Default: SigLIP base and DINOv2-small. */
  readonly surrogate?: string | readonly string[] | undefined;
  /** Default: 8. */
  readonly epsilon?: Epsilon | undefined;
  /** Default: 1000. */
  readonly steps?: number | undefined;
  /** Photos a step. Default: 4. */
  readonly batch?: number | undefined;
  /** Surrogates a step. Default: a quarter of them, rounded up. */
  readonly choose?: number | undefined;
  /** The perturbation's side, in pixels. Default: 224. */
  readonly size?: number | undefined;
  /** Copies of one tile along each side. 1 leaves every value free. Default: 8. */
  readonly tiles?: number | undefined;
  /** The most that a part of the perturbation is enlarged in training. 1 always shows it whole. Default: 2.5. */
  readonly zoom?: number | undefined;
  /** Photos kept out of training, to measure on. Default: a tenth, and at most 100. */
  readonly holdOut?: number | undefined;
  /** The arithmetic of the training. On a GPU, `int8` means float16. Measuring is always float32. Default: `int8`. */
  readonly precision?: Precision | undefined;
  /** Default: 0. */
  readonly seed?: number | undefined;
}

/** What shapes the result, besides the photos and the surrogates. */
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

const DEFAULT_SURROGATES = [DEFAULT_RETRIEVER, 'facebook/dinov2-small'];

export function checkOptions(options: UniversalOptions): { surrogates: string[]; recipe: Recipe } {
  nonEmpty('images', options.images);
  if (!/\.safetensors$/i.test(nonEmpty('out', options.out))) {
    throw badArgument('out', 'a name that ends in .safetensors', options.out);
  }
  if (options.holdOut !== undefined) wholeNumber('holdOut', options.holdOut, 0);
  const surrogates = listOf('surrogate', options.surrogate ?? DEFAULT_SURROGATES, (name) =>
    nonEmpty('surrogate', name),
  );
  const zoom = options.zoom ?? 2.5;
  if (!Number.isFinite(zoom) || zoom < 1) throw badArgument('zoom', 'a number of at least 1', zoom);
  const size = wholeBetween('size', options.size ?? 224, 4, 1024);
  const tiles = wholeNumber('tiles', options.tiles ?? 8, 1);
  if (size % tiles !== 0 || size === tiles) {
    throw badArgument('tiles', `a number that divides the size of ${size} into tiles of 2 pixels or more`, tiles);
  }
  const recipe = {
    epsilon: wholeBetween('epsilon', parseEpsilon(options.epsilon ?? DEFAULT_EPSILON), 1, 255),
    steps: wholeNumber('steps', options.steps ?? 1000, 1),
    batch: wholeNumber('batch', options.batch ?? 4, 1),
    choose: wholeBetween('choose', options.choose ?? Math.ceil(surrogates.length / 4), 1, surrogates.length),
    size,
    tiles,
    zoom,
    precision: oneOf('precision', options.precision ?? 'int8', PRECISIONS),
    seed: wholeNumber('seed', options.seed ?? 0, 0),
  };
  return { surrogates, recipe };
}
