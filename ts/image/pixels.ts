import { at } from '../base/arrays.js';
import { Tensor } from '../native/tensor.js';
import { decodeImage } from './decode.js';
import type { RawImage } from './image.js';

/** An image file's path, or its bytes. */
export type ImageInput = string | Uint8Array;

export function toPixels({ data, width, height }: RawImage): Promise<Tensor> {
  return Tensor.of(data, [height, width, 3]);
}

/** Decodes an image into native memory, as upright [height, width, 3] levels. */
export async function readPixels(image: ImageInput): Promise<Tensor> {
  return toPixels(await decodeImage(image));
}

export async function toRawImage(pixels: Tensor): Promise<RawImage> {
  return { height: at(pixels.shape, 0), width: at(pixels.shape, 1), data: await pixels.levels() };
}
