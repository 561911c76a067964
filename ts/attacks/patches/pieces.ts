/** A patch whose area is split into pieces. They lie on one canvas, which is transparent between them. */
import { range } from '../../base/arrays.js';
import type { Draws } from '../../base/draws.js';
import { InputError } from '../../base/errors.js';
import type { Box, Placement } from '../../native/patches.js';
import { overlaps } from '../../screen/dense/geometry.js';
import { type Patch, type Shape, shapeMask } from '../../screen/patch.js';
import { boxOf, FRAME, randomPlacement } from '../../screen/placement.js';
import { plainPatch } from './canvas.js';
import type { PatchRecipe } from './options.js';

const PHOTO = { width: FRAME, height: FRAME };
const TRIES = 1000;

/** Squares at random places on a framed photo, which do not overlap and together have about the area of one `size`. */
export function scatteredPieces({ size, pieces }: Pick<PatchRecipe, 'size' | 'pieces'>, draws: Draws): Placement[] {
  let placed: Placement[] = [];
  for (let tries = 0; tries < TRIES; tries++) {
    const next = randomPlacement(draws, PHOTO, { width: 1, height: 1 }, size / Math.sqrt(pieces));
    // Starting again, since the first pieces may have left no room.
    placed = placed.some((each) => overlaps(boxOf(each, PHOTO), boxOf(next, PHOTO))) ? [] : [...placed, next];
    if (placed.length === pieces) return placed;
  }
  throw new InputError(
    `A patch of ${size} px is too large to scatter in ${pieces} pieces. Lower the size or --pieces.`,
  );
}

/** The grey canvas that holds the pieces, and its place. */
export function canvasFor(boxes: readonly Box[], shape: Shape): { blank: Patch; placement: Placement } {
  const [left, top] = [Math.min(...boxes.map(([x]) => x)), Math.min(...boxes.map(([, y]) => y))];
  const width = Math.max(...boxes.map(([x, , wide]) => x + wide)) - left;
  const height = Math.max(...boxes.map(([, y, , high]) => y + high)) - top;
  const mask = new Uint8Array(width * height);
  for (const [x, y, wide, high] of boxes) {
    const piece = shapeMask(shape, wide, high);
    for (const row of range(high)) {
      mask.set(piece.subarray(row * wide, (row + 1) * wide), (y - top + row) * width + x - left);
    }
  }
  return {
    blank: { ...plainPatch(width, shape, height), mask },
    placement: { x: left + width / 2, y: top + height / 2, width, height, angle: 0 },
  };
}
