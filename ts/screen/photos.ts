/** The ordinary photos that patches are pasted on. */

import { createHash } from 'node:crypto';
import { sharpOf } from '../image/encode.js';
import type { RawImage } from '../image/picture.js';
import { FRAME } from './placement.js';

/** The photo as the paper's classifiers see it: its shorter side scaled to `side`, and the centre cut out. */
export async function framed(photo: RawImage, side = FRAME): Promise<RawImage> {
  const square = await sharpOf(photo).resize(side, side, { fit: 'cover', kernel: 'cubic' }).raw().toBuffer();
  return { width: side, height: side, data: new Uint8Array(square) };
}

/** Names a photo by its upright pixels, so that a renamed or losslessly converted copy is known again. */
export function photoDigest({ data, width }: RawImage): string {
  return createHash('sha256').update(`${width} `).update(data).digest('hex').slice(0, 16);
}
