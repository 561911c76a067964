/** What any image from outside is held to: the original's size, and ε. */
import { sidesOf } from '../../native/filters.js';
import { largestDifference } from '../../native/pixels.js';
import type { Tensor } from '../../native/tensor.js';

export function sizeOf(pixels: Tensor): string {
  const { width, height } = sidesOf(pixels.shape);
  return `${width}×${height}`;
}

/** The L∞ distance in levels, or nothing if the sizes differ. */
export async function distanceFrom(original: Tensor, altered: Tensor): Promise<number | undefined> {
  return sizeOf(original) === sizeOf(altered) ? largestDifference(original, altered) : undefined;
}

/** Whether one is the other's size on its side, as when a tool ignores EXIF orientation. */
export function isTurned(original: Tensor, altered: Tensor): boolean {
  const [one, other] = [sidesOf(original.shape), sidesOf(altered.shape)];
  return one.width === other.height && one.height === other.width;
}
