/** The patched photos of a database. Only where each patch went is stored, and an image is pasted again on demand. */
import { z } from 'zod';
import { at, range } from '../../base/arrays.js';
import type { Draws } from '../../base/draws.js';
import type { Scope } from '../../base/scope.js';
import { readPixels } from '../../image/pixels.js';
import { sidesOf } from '../../native/filters.js';
import { paste, type Sticker } from '../../native/patches.js';
import type { Tensor } from '../../native/tensor.js';
import { parseStored } from '../../store/json.js';
import type { Example } from '../method.js';
import { FRAME, randomPlacement } from '../placement.js';
import { type Database, damaged, type Part, type Recipe, readPart, writePart } from './format.js';

const real = z.number();
const PLACED = z.object({
  photo: z.int().nonnegative(),
  placement: z.object({ x: real, y: real, width: real, height: real, angle: real }),
});

export type Placed = z.infer<typeof PLACED>;

/** Evenly spaced, ends included. A lone size is the middle one. */
export function spreadSizes([least, most]: Recipe['sizes'], count: number): number[] {
  return range(count).map((index) => least + (most - least) * (count === 1 ? 0.5 : index / (count - 1)));
}

export function planExamples(draws: Draws, recipe: Recipe, photos: number, sticker: Sticker): Placed[] {
  const chosen = draws.shuffled(range(photos)).slice(0, recipe.photosPerPatch);
  return spreadSizes(recipe.sizes, chosen.length * recipe.placements).map((size, index) => ({
    photo: at(chosen, index % chosen.length),
    placement: randomPlacement(draws, { width: FRAME, height: FRAME }, sidesOf(sticker.mask.shape), size),
  }));
}

export async function pasteExamples(
  { folder, manifest }: Database,
  sticker: Sticker,
  plan: readonly Placed[],
  scope: Scope,
): Promise<Example[]> {
  const photos = new Map<number, Tensor>();
  const pastings = [];
  for (const { photo: place, placement } of plan) {
    const photo = photos.get(place) ?? scope.own(await readPixels(await readPart(folder, at(manifest.photos, place))));
    photos.set(place, photo);
    pastings.push({ photo, sticker, placement });
  }
  const pasted = scope.ownAll(await paste(pastings));
  return pastings.map((pasting, index) => ({ pasting, pixels: at(pasted, index) }));
}

/** A list for each patch. */
export async function readExamples({ folder, manifest }: Database): Promise<Placed[][]> {
  const text = manifest.examples ? (await readPart(folder, manifest.examples)).toString() : '[]';
  return parseStored(text, z.array(z.array(PLACED)).length(manifest.patches.length), () =>
    damaged(folder, 'its examples do not fit its patches'),
  );
}

export function writeExamples(folder: string, examples: readonly (readonly Placed[])[]): Promise<Part> {
  return writePart(folder, 'examples', Buffer.from(JSON.stringify(examples)));
}
