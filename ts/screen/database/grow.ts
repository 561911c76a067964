/** Algorithm 1: paste each patch on photos, and store each method's vectors for it. `build` and `add` share it. */

import { z } from 'zod';
import { at, range } from '../../base/arrays.js';
import { Draws } from '../../base/draws.js';
import { Scope } from '../../base/scope.js';
import { readPixels } from '../../image/pixels.js';
import { type PatchTensors, paste } from '../../native/patches.js';
import { sidesOf } from '../../native/pixels.js';
import type { Tensor } from '../../native/tensor.js';
import type { Checkpoints } from '../../store/checkpoints.js';
import { parseStored } from '../../store/text.js';
import type { Entry, Example, Method, MethodName } from '../method.js';
import { decodePatch, toSticker } from '../patch.js';
import { FRAME, randomPlacement } from '../placement.js';
import { NewEntries } from './entries.js';
import { type Database, damaged, type Manifest, type Part, type Recipe, readPart, writePart } from './format.js';
import type { NewPatch } from './inputs.js';

/** Writes the patches' files into the folder, which the caller has claimed, and gives the manifest that lists them. */
export async function grow(
  database: Database,
  added: readonly NewPatch[],
  methods: ReadonlyMap<MethodName, Method>,
  checkpoints: Checkpoints,
): Promise<Manifest> {
  const { folder, manifest } = database;
  const { recipe, photos } = manifest;
  const patches = [...manifest.patches];
  const plans = await readExamples(database);
  const growing = [...methods].map(([name, method]) => ({ name, method, entries: new NewEntries() }));

  /** Where the patch goes, and each method's entries for it. */
  async function describe({ digest, png }: NewPatch): Promise<{ plan: Placed[]; found: Entry[][] }> {
    using scope = new Scope();
    const sticker = await toSticker(await decodePatch(png), scope);
    const plan = planExamples(new Draws(recipe.seed, 'examples', digest), recipe, photos.length, sticker);
    const examples = await pasteExamples(database, sticker, plan, scope);
    const found: Entry[][] = [];
    for (const { method } of growing) found.push(await method.describe(sticker, examples));
    return { plan, found };
  }

  const phase = { name: 'patches', label: 'Embedding patches', unit: 'patches' };
  await checkpoints.each(phase, added, describe, async ({ plan, found }, index) => {
    const { name, family, digest, png } = at(added, index);
    for (const [place, { entries }] of growing.entries()) entries.add(patches.length, at(found, place));
    patches.push({ name, family, digest, examples: plan.length, file: await writePart(folder, 'patches', png) });
    plans.push(plan);
  });

  const stores = { ...manifest.methods };
  for (const { name, entries } of growing) stores[name] = await entries.appendTo(folder, stores[name], checkpoints);
  return { ...manifest, methods: stores, patches, examples: await writeExamples(folder, plans) };
}

// The patched photos of a database. Only where each patch went is stored, and an image is pasted again on demand.

const real = z.number();
const PLACED = z.object({
  photo: z.int().nonnegative(),
  placement: z.object({ x: real, y: real, width: real, height: real, angle: real }),
});

type Placed = z.infer<typeof PLACED>;

/** Evenly spaced, ends included. A lone size is the middle one. */
export function spreadSizes([least, most]: Recipe['sizes'], count: number): number[] {
  return range(count).map((index) => least + (most - least) * (count === 1 ? 0.5 : index / (count - 1)));
}

function planExamples(draws: Draws, recipe: Recipe, photos: number, sticker: PatchTensors): Placed[] {
  const chosen = draws.shuffled(range(photos)).slice(0, recipe.photosPerPatch);
  return spreadSizes(recipe.sizes, chosen.length * recipe.placements).map((size, index) => ({
    photo: at(chosen, index % chosen.length),
    placement: randomPlacement(draws, { width: FRAME, height: FRAME }, sidesOf(sticker.mask.shape), size),
  }));
}

export async function pasteExamples(
  { folder, manifest }: Database,
  sticker: PatchTensors,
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

function writeExamples(folder: string, examples: readonly (readonly Placed[])[]): Promise<Part> {
  return writePart(folder, 'examples', Buffer.from(JSON.stringify(examples)));
}
