/** From means and covariances to a reading, in closed form: Fisher's discriminant, and a whitening. */
import { at } from '../../base/arrays.js';
import { Cholesky } from './cholesky.js';
import type { Spread } from './moments.js';
import type { Reading } from './statistics.js';

export type ClassName = 'photo' | 'sticker' | 'patch';

/** The weight of harmless stickers among the harmless features. It makes pasting itself count for little. */
const STICKER_SHARE = 0.4;
/** The weight of the patches' own covariance. It favours what they have in common over what a few have much of. */
const PATCH_WEIGHT = 0.3;
/** Each variance is raised by this share, since a thousand features have more covariances than the samples can fix. */
const SHRINKAGE = 0.15;
/** Keeps a feature that never varies from making the matrix singular. */
const FLOOR = 1e-6;

function shrunk(size: number, entry: (row: number, column: number) => number): Float64Array {
  const matrix = new Float64Array(size * size);
  for (let row = 0; row < size; row++) {
    for (let column = 0; column < row; column++) matrix[row * size + column] = entry(row, column);
    matrix[row * size + row] = entry(row, row) * (1 + SHRINKAGE) + FLOOR;
  }
  return matrix;
}

/** `start` and `end` are those of the code's layer. */
export async function readingOf(
  { photo, sticker, patch }: Record<ClassName, Spread>,
  [start, end]: readonly [number, number],
): Promise<Reading> {
  const { length } = photo.mean;
  const share = STICKER_SHARE;
  const apart = sticker.mean.map((value, i) => value - at(photo.mean, i));
  const mean = photo.mean.map((value, i) => value + share * at(apart, i));
  const harmless = (row: number, column: number): number =>
    (1 - share) * (photo.covariance[row * length + column] ?? 0) +
    share * (sticker.covariance[row * length + column] ?? 0) +
    share * (1 - share) * (apart[row] ?? 0) * (apart[column] ?? 0);

  const both = shrunk(length, (i, j) => harmless(i, j) + PATCH_WEIGHT * (patch.covariance[i * length + j] ?? 0));
  const gap = patch.mean.map((value, i) => value - at(mean, i));
  const direction = (await Cholesky.of(both)).solve(gap);
  const reach = direction.reduce((total, value, i) => total + value * at(gap, i), 0);

  const layer = await Cholesky.of(shrunk(end - start, (i, j) => harmless(start + i, start + j)));
  return {
    mean: Float32Array.from(mean),
    direction: Float32Array.from(direction, (value) => value / reach),
    whitening: await layer.whitening(),
  };
}
