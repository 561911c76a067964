/** Stickers that attack nothing. A screen that flags them has learnt the pasting, and not the patches. */

import sharp from 'sharp';
import type { Draws } from '../base/draws.js';
import { sharpOf } from '../image/encode.js';
import type { RawImage } from '../image/picture.js';
import { qrCode } from './harmless/codes.js';
import { label } from './harmless/labels.js';
import { logo } from './harmless/logos.js';
import { type Patch, readPatch, withMask } from './patch.js';

export const HARMLESS_KINDS = ['picture', 'logo', 'text', 'qr'] as const;
export type HarmlessKind = (typeof HARMLESS_KINDS)[number];

const DRAWINGS = { logo, text: label, qr: qrCode };

/** The longer side of a `picture`. */
const SIDE = 192;

/** Equal draws give an equal sticker. Only the kind `picture` needs `photos`, and uses one of them. */
export async function harmlessPatch(kind: HarmlessKind, draws: Draws, photos: readonly RawImage[]): Promise<Patch> {
  if (kind === 'picture') return partOf(draws.pick(photos), draws);
  const svg = Buffer.from(DRAWINGS[kind](draws));
  return readPatch(await sharp(svg).png({ compressionLevel: 0 }).toBuffer());
}

async function partOf(photo: RawImage, draws: Draws): Promise<Patch> {
  const side = Math.min(photo.width, photo.height) * draws.pick([1, draws.between(0.25, 1)]);
  const whole = draws.fraction() < 0.3;
  const width = whole ? photo.width : Math.ceil(side * draws.pick([1, 1, 1, 0.75]));
  const height = whole ? photo.height : Math.ceil(side * draws.pick([1, 1, 1, 0.75]));
  const { data, info } = await sharpOf(photo)
    .extract({ left: draws.whole(0, photo.width - width), top: draws.whole(0, photo.height - height), width, height })
    .resize(SIDE, SIDE, { fit: 'inside' })
    .raw()
    .toBuffer({ resolveWithObject: true });
  const mask = new Uint8Array(info.width * info.height).fill(255);
  const patch = { width: info.width, height: info.height, data: new Uint8Array(data), mask };
  return withMask(patch, draws.pick(['square', 'square', 'square', 'round']));
}
