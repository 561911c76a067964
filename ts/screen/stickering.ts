/** Puts a patch on a photo, by the same code whether it is adversarial or harmless. */
import { at } from '../base/arrays.js';
import type { Draws } from '../base/draws.js';
import { Scope } from '../base/scope.js';
import { sidesOf } from '../native/filters.js';
import { type Box, paste } from '../native/patches.js';
import type { Tensor } from '../native/tensor.js';
import { type Patch, toSticker } from './patch.js';
import { boxOf, randomPlacement } from './placement.js';

/** The sizes of the paper's tables. */
export const PAPER_SIZES = [25, 50, 55, 65] as const;

export interface Stickered {
  /** The caller's to dispose of. */
  readonly pixels: Tensor;
  readonly box: Box;
}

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
