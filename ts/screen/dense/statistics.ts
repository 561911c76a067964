/** What the dense method knows of ordinary photos and of patches at large, and its file. */
import { at, product, sum } from '../../base/arrays.js';
import { InputError } from '../../base/errors.js';
import type { Dinov2 } from '../../models/architectures/dinov2.js';

/** For one kind of look. A feature is a token's values after each of `layersOf`, one layer after another. */
export interface Reading {
  /** The mean harmless feature. */
  readonly mean: Float32Array;
  /** Its product with a feature less the mean is 0 for the mean harmless feature, and 1 for the mean patch's. */
  readonly direction: Float32Array;
  /** [width, width]. It turns the layer that `codeSpan` names, less its mean, into a code whose harmless covariance is about 1. */
  readonly whitening: Float32Array;
}

const LOOKS = ['survey', 'close'] as const;
export type LookName = (typeof LOOKS)[number];
export type Statistics = Readonly<Record<LookName, Reading>>;

export const PARTS = ['mean', 'direction', 'whitening'] as const;

/** Early layers see texture and middle ones shape. Later ones see what a patch imitates, and are not run. */
export function layersOf({ config }: Dinov2): number[] {
  return [...new Set([2, 3, 4].map((sixths) => Math.ceil((config.num_hidden_layers * sixths) / 6)))];
}

/**
 * Where in a feature the code's layer starts and ends. A stored patch is known by its looks: by what it depicts, a
 * image of a dog would match every dog. A close look has detail enough to use an earlier layer than a survey.
 */
export function codeSpan(model: Dinov2, look: LookName): [start: number, end: number] {
  const start = look === 'close' ? 0 : model.width * (layersOf(model).length >> 1);
  return [start, start + model.width];
}

export function shapesOf(model: Dinov2): Record<keyof Reading, number[]> {
  const features = layersOf(model).length * model.width;
  return { mean: [features], direction: [features, 1], whitening: [model.width, model.width] };
}

/** Little-endian float32: each look's parts, in the order of `LOOKS` and `PARTS`. */
export function encodeStatistics(statistics: Statistics): Uint8Array {
  const parts = LOOKS.flatMap((look) => PARTS.map((part) => statistics[look][part]));
  return Buffer.concat(
    parts.map(({ buffer, byteOffset, byteLength }) => new Uint8Array(buffer, byteOffset, byteLength)),
  );
}

export function decodeStatistics(bytes: Uint8Array, model: Dinov2): Statistics {
  const sizes = PARTS.map((part) => product(shapesOf(model)[part]));
  if (bytes.length !== 4 * LOOKS.length * sum(sizes)) {
    throw new InputError('The patch database holds statistics of another model. Build the database again.');
  }
  const values = new Float32Array(new Uint8Array(bytes).buffer);
  const reading = (look: number): Reading => {
    const part = (index: number): Float32Array => {
      const start = look * sum(sizes) + sum(sizes.slice(0, index));
      return values.subarray(start, start + at(sizes, index));
    };
    return { mean: part(0), direction: part(1), whitening: part(2) };
  };
  return { survey: reading(0), close: reading(1) };
}
