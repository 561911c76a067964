/** What any image from outside is held to: the original's size, and ε. */

import { product } from '../../base/arrays.js';
import { InputError } from '../../base/errors.js';
import { sniffFormat } from '../../image/format.js';
import { readPixels } from '../../image/pixels.js';
import { largestDifference, sidesOf } from '../../native/pixels.js';
import { Tensor } from '../../native/tensor.js';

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

function isList(value: unknown): value is ArrayLike<number> & Iterable<number> {
  return Array.isArray(value) || (ArrayBuffer.isView(value) && 'length' in value);
}

/** A copy, of the original's shape. `what` names the value in an error. */
export function toLevels(given: unknown, original: Tensor, what: string): Promise<Tensor> {
  const length = product(original.shape);
  if (!isList(given) || given.length !== length) {
    const got = isList(given) ? `has ${given.length} values` : `is ${given === undefined ? 'missing' : 'no array'}`;
    throw new InputError(`${what} ${got}. Give the ${length} RGB levels of the ${sizeOf(original)} image.`);
  }
  if (!(given instanceof Uint8Array || given instanceof Uint8ClampedArray)) {
    for (let place = 0; place < length; place++) {
      if (!Number.isFinite(given[place])) {
        throw new InputError(`${what} has ${given[place]} at index ${place}. Give levels from 0 to 255.`);
      }
    }
  }
  return Tensor.of(new Uint8Array(new Uint8ClampedArray(given).buffer), original.shape);
}

async function decodeOrCopy(given: unknown, original: Tensor): Promise<Tensor> {
  const bytes = given instanceof ArrayBuffer ? new Uint8Array(given) : given;
  if (bytes instanceof Uint8Array) {
    const format = sniffFormat(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length));
    if (format !== 'unknown' && format !== 'empty') {
      try {
        return await readPixels(bytes);
      } catch (error) {
        // An image's first levels may happen to spell a format's signature.
        if (bytes.length !== product(original.shape)) throw error;
      }
    }
  }
  return toLevels(bytes, original, 'its result');
}

/** What `craft` gave, as levels or as a file, held to the original's size and to ε. */
export async function resultOf(given: unknown, original: Tensor, epsilon: number): Promise<Tensor> {
  const pixels = await decodeOrCopy(given, original);
  const distance = await distanceFrom(original, pixels);
  if (distance !== undefined && distance <= epsilon) return pixels;
  using _ = pixels;
  throw new InputError(
    distance === undefined
      ? `its image is ${sizeOf(pixels)}, and the original ${sizeOf(original)}. Alter the image at its own size.`
      : `its image is ${distance} levels from the original, and ε is ${epsilon}. Keep each level, of 0 to 255, within context.epsilon of the original's, and use no lossy format.`,
  );
}
