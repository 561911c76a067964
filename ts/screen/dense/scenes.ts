/**
 * Photos with patches and harmless stickers on them. Both go through the same changes, so that nothing but their content
 * tells them apart.
 */

import sharp, { type Sharp } from 'sharp';
import { at } from '../../base/arrays.js';
import type { Draws } from '../../base/draws.js';
import type { Scope } from '../../base/scope.js';
import { decodeImage } from '../../image/decode.js';
import { sharpOf } from '../../image/encode.js';
import type { RawImage } from '../../image/picture.js';
import { readPixels, toPixels, toRawImage } from '../../image/pixels.js';
import { type Look, type Pasting, paste } from '../../native/patches.js';
import type { Tensor } from '../../native/tensor.js';
import { harmlessPatch } from '../harmless.js';
import { type Patch, toSticker, withMask } from '../patch.js';
import { boxOf, FRAME, printedLook, randomPlacement, recolouredLook } from '../placement.js';
import { overlaps } from './heat.js';

export interface Scene {
  readonly pixels: Tensor;
  readonly stuck: readonly { readonly kind: 'patch' | 'sticker'; readonly pasting: Pasting }[];
}

/** On a photo of 224 px. */
const SIZES = [20, 85] as const;
const LARGEST_SIDE = 640;
const TRIES = 20;
const STICKERS = ['picture', 'picture', 'picture', 'picture', 'logo', 'logo', 'text', 'qr'] as const;

/** A square part of a photo, mirrored half the time, and at 224 px or at its own sharpness. */
export async function variantOf(file: string, draws: Draws): Promise<RawImage> {
  const photo = await decodeImage(file);
  const cut = Math.ceil(Math.min(photo.width, photo.height) * draws.between(0.65, 1));
  const side = draws.pick([FRAME, Math.min(LARGEST_SIDE, Math.max(FRAME, Math.round(cut * draws.between(1, 1.5))))]);
  const [left, top] = [draws.whole(0, photo.width - cut), draws.whole(0, photo.height - cut)];
  const part = sharpOf(photo).extract({ left, top, width: cut, height: cut }).resize(side, side);
  const data = await part
    .flop(draws.pick([true, false]))
    .raw()
    .toBuffer();
  return { width: side, height: side, data: new Uint8Array(data) };
}

/** Redrawn at a side of `side`, and then enlarged with square pixels, as a print of a small file is. */
async function blocky(patch: Patch, side: number): Promise<Patch> {
  const scale = Math.min(1, side / Math.max(patch.width, patch.height));
  const [wide, high] = [Math.ceil(patch.width * scale), Math.ceil(patch.height * scale)];
  const [width, height] = [4 * wide, 4 * high];
  const redraw = async (values: Uint8Array, channels: 1 | 3): Promise<Uint8Array> => {
    const colours = channels === 1 ? 'b-w' : 'srgb';
    const resized = (from: Uint8Array, raw: { width: number; height: number }): Sharp =>
      sharp(from, { raw: { width: raw.width, height: raw.height, channels } }).toColourspace(colours);
    const small = await resized(values, patch).resize(wide, high, { fit: 'fill' }).raw().toBuffer();
    const large = resized(small, { width: wide, height: high }).resize(width, height, { kernel: 'nearest' });
    return new Uint8Array(await large.raw().toBuffer());
  };
  return { width, height, data: await redraw(patch.data, 3), mask: await redraw(patch.mask, 1) };
}

async function varied(patch: Patch, draws: Draws): Promise<Patch> {
  const cut = withMask(patch, draws.fraction() < 0.1 ? 'round' : 'alpha');
  return draws.fraction() < 0.2 ? blocky(cut, draws.whole(48, 96)) : cut;
}

function lookOf(draws: Draws): Look | undefined {
  return draws.pick([() => undefined, printedLook, recolouredLook])(draws);
}

/** `pictures` are cut up for the harmless stickers. The scene's tensors belong to `scope`. */
export async function makeScene(
  file: string,
  patches: readonly Patch[],
  pictures: readonly RawImage[],
  draws: Draws,
  scope: Scope,
): Promise<Scene> {
  const photo = await variantOf(file, draws);
  let pixels = scope.own(await toPixels(photo));
  const stuck: Scene['stuck'][number][] = [];
  for (const planned of patches.flatMap((patch) => [patch, undefined])) {
    const patch = await varied(planned ?? (await harmlessPatch(draws.pick(STICKERS), draws, pictures)), draws);
    const size = SIZES[0] * (SIZES[1] / SIZES[0]) ** draws.fraction();
    for (let tries = 0; tries < TRIES; tries++) {
      const placement = randomPlacement(draws, photo, patch, size, draws.pick([0, 0, 45]));
      if (stuck.some(({ pasting }) => overlaps(boxOf(pasting.placement, photo), boxOf(placement, photo)))) continue;
      const pasting = { photo: pixels, sticker: await toSticker(patch, scope), placement, look: lookOf(draws) };
      pixels = at(scope.ownAll(await paste([pasting])), 0);
      stuck.push({ kind: planned ? 'patch' : 'sticker', pasting });
      break;
    }
  }
  if (draws.fraction() < 0.5) return { pixels, stuck };
  const jpeg = sharpOf(await toRawImage(pixels)).jpeg({ quality: draws.whole(55, 95) });
  return { pixels: scope.own(await readPixels(await jpeg.toBuffer())), stuck };
}
