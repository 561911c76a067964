import { toPicture, toPixels } from '../image/pixels.js';
import type { Box } from '../native/patches.js';
import type { Tensor } from '../native/tensor.js';
import { blank } from '../screen/mask.js';

/** A copy with the boxes in black. */
export async function blanked(pixels: Tensor, boxes: readonly Box[]): Promise<Tensor> {
  const picture = await toPicture(pixels);
  await blank(picture, boxes);
  return toPixels(picture);
}
