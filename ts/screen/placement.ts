/** Where a patch lands on a photo, and how it looks there. */

import { createHash } from 'node:crypto';
import { at } from '../base/arrays.js';
import type { Draws } from '../base/draws.js';
import { Scope } from '../base/scope.js';
import { sharpOf } from '../image/encode.js';
import type { RawImage } from '../image/image.js';
import type { Sides } from '../native/addon.js';
import { type Box, type Look, type Placement, paste } from '../native/patches.js';
import { sidesOf } from '../native/pixels.js';
import type { Tensor } from '../native/tensor.js';
import { type Patch, toSticker } from './patch.js';

/** A patch's size is its longer side on a photo whose shorter side is this. */
export const FRAME = 224;

/** Anywhere that the whole patch fits, turned by up to `turn` degrees either way. Unturned, it lies on whole pixels. */
export function randomPlacement(draws: Draws, photo: Sides, patch: Sides, size: number, turn = 0): Placement {
  const scale = (size * Math.min(photo.width, photo.height)) / FRAME / Math.max(patch.width, patch.height);
  const [width, height] = [Math.max(1, Math.round(patch.width * scale)), Math.max(1, Math.round(patch.height * scale))];
  const angle = (draws.between(-turn, turn) * Math.PI) / 180 || 0;
  const reach = reachOf({ width, height, angle });
  const centre = (side: number, room: number): number =>
    side > room ? room / 2 : side / 2 + draws.whole(0, Math.floor(room - side));
  return { x: centre(reach.width, photo.width), y: centre(reach.height, photo.height), width, height, angle };
}

function reachOf({ width, height, angle }: Sides & { readonly angle: number }): Sides {
  const [cos, sin] = [Math.abs(Math.cos(angle)), Math.abs(Math.sin(angle))];
  return { width: cos * width + sin * height, height: sin * width + cos * height };
}

/** The part of the photo that holds the patch's rectangle. */
export function boxOf(placement: Placement, photo: Sides): Box {
  const reach = reachOf(placement);
  const span = (centre: number, side: number, room: number): [number, number] => {
    const start = Math.min(Math.max(Math.round(centre - side / 2), 0), room - 1);
    return [start, Math.max(1, Math.min(Math.round(centre + side / 2), room) - start)];
  };
  const [[x, width], [y, height]] = [
    span(placement.x, reach.width, photo.width),
    span(placement.y, reach.height, photo.height),
  ];
  return [x, y, width, height];
}

const LUMA = [0.299, 0.587, 0.114];

/** The colour matrix that scales saturation, and then each channel by its gain. */
function coloursOf(saturation: number, gains: readonly number[]): number[] {
  return gains.flatMap((gain, row) =>
    LUMA.map((luma, column) => gain * ((1 - saturation) * luma + (row === column ? saturation : 0))),
  );
}

/**
 * A print seen through a camera: paler, flatter, tinted by the light, a little blurred and grainy. `strength` runs from
 * 0, for no change, to 1.
 */
export function printedLook(draws: Draws, strength = 1): Look {
  const saturation = 1 - strength * draws.between(0, 0.5);
  const contrast = 1 - strength * draws.between(0, 0.45);
  const black = 255 * (1 - contrast) * draws.between(0.1, 0.8);
  const tints = LUMA.map(() => 1 + strength * draws.between(-0.08, 0.08));
  return {
    colours: coloursOf(
      saturation,
      tints.map((tint) => tint * contrast),
    ),
    offset: tints.map((tint) => tint * black),
    blur: strength * draws.between(0, 1),
    noise: strength * draws.between(0, 6),
    seed: draws.whole(0, 2 ** 31),
  };
}

/** Other colours on the same shapes: duller, tinted, and softer or harsher. */
export function recolouredLook(draws: Draws): Look {
  const contrast = 2 ** draws.between(-0.6, 0.9);
  const colours = coloursOf(
    draws.between(0.2, 1),
    LUMA.map(() => contrast),
  );
  const offset = LUMA.map(() => 128 * (1 - contrast) + draws.between(-40, 40));
  return { colours, offset, blur: 0, noise: 0, seed: 0 };
}

/** The sizes of the paper's tables. */
export const PAPER_SIZES = [25, 50, 55, 65] as const;

interface Stickered {
  /** The caller's to dispose of. */
  readonly pixels: Tensor;
  readonly box: Box;
}

/** Puts a patch on a photo, by the same code whether it is adversarial or harmless. */
export async function pasteAnywhere(
  photo: Tensor,
  patch: Patch,
  size: number,
  turn: number,
  draws: Draws,
): Promise<Stickered> {
  using scope = new Scope();
  const sides = sidesOf(photo.shape);
  const placement = randomPlacement(draws, sides, patch, size, turn);
  const pixels = at(await paste([{ photo, sticker: await toSticker(patch, scope), placement }]), 0);
  return { pixels, box: boxOf(placement, sides) };
}

// The ordinary photos that patches are pasted on.

/** The photo as the paper's classifiers see it: its shorter side scaled to `side`, and the centre cut out. */
export async function framed(photo: RawImage, side = FRAME): Promise<RawImage> {
  const square = await sharpOf(photo).resize(side, side, { fit: 'cover', kernel: 'cubic' }).raw().toBuffer();
  return { width: side, height: side, data: new Uint8Array(square) };
}

/** Names a photo by its upright pixels, so that a renamed or losslessly converted copy is known again. */
export function photoDigest({ data, width }: RawImage): string {
  return createHash('sha256').update(`${width} `).update(data).digest('hex').slice(0, 16);
}
