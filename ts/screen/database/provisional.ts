/** The thresholds that let a database be used as soon as it is built. */
import { at } from '../../base/arrays.js';
import { Draws } from '../../base/draws.js';
import { Scope } from '../../base/scope.js';
import { decodeImage } from '../../image/decode.js';
import { toPixels } from '../../image/pixels.js';
import { rocThreshold } from '../../metrics/detection.js';
import { sidesOf } from '../../native/filters.js';
import { paste } from '../../native/patches.js';
import type { Tensor } from '../../native/tensor.js';
import type { Checkpoints } from '../../store/checkpoints.js';
import type { Method, MethodName } from '../method.js';
import { decodePatch, toSticker } from '../patch.js';
import { framed } from '../photos.js';
import { randomPlacement } from '../placement.js';
import { withCalibration } from './calibration.js';
import { StoredEntries } from './entries.js';
import { spreadSizes } from './examples.js';
import { type Database, type Manifest, readPart, storeOf } from './format.js';
import { DISTANCES_OF } from './methods.js';
import type { PhotoFile } from './photo-files.js';

export const MOST_HELD_OUT = 16;

/** With fewer photos than this, each is patched more than once, so that the sizes are still spread. */
const LEAST_PATCHED = 8;

export function heldOutCount(photos: number): number {
  return Math.min(Math.max(1, Math.floor(photos / 4)), MOST_HELD_OUT);
}

export function patchedCount(heldOut: number): number {
  return Math.max(heldOut, LEAST_PATCHED);
}

/** Sets each of a method's thresholds at the ROC curve's best point, on the photos clean and with stored patches on. */
export async function withProvisionalThresholds(
  database: Database,
  name: MethodName,
  method: Method,
  photos: readonly PhotoFile[],
  checkpoints: Checkpoints,
): Promise<Manifest> {
  const { folder } = database;
  const { recipe, patches } = database.manifest;
  using scope = new Scope();
  const clean = [];
  for (const { file } of photos) clean.push(scope.own(await toPixels(await framed(await decodeImage(file)))));
  const draws = new Draws(recipe.seed, 'thresholds');
  const dealt = draws.endless(patches);
  const pastings = [];
  for (const [index, size] of spreadSizes(recipe.sizes, patchedCount(photos.length)).entries()) {
    const patch = await decodePatch(await readPart(folder, dealt.next().value.file));
    const photo = at(clean, index % clean.length);
    const placement = randomPlacement(draws, sidesOf(photo.shape), patch, size);
    pastings.push({ photo, sticker: await toSticker(patch, scope), placement });
  }
  const pictures = [...clean, ...scope.ownAll(await paste(pastings))];

  using entries = await StoredEntries.open(folder, storeOf(database, name));
  const distances = DISTANCES_OF[name];
  async function scoresOf(picture: Tensor): Promise<number[]> {
    const found = [];
    for (const distance of distances) found.push(await method.match([picture], entries.under(distance), Infinity));
    return found.map((findings) => at(findings, 0).best.score);
  }
  const scores: number[][] = [];
  const phase = { name: `${name}-scores`, label: `Setting ${name}'s threshold`, unit: 'images' };
  await checkpoints.each(phase, pictures, scoresOf, (own) => scores.push(own));

  let { manifest } = database;
  const digests = photos.map(({ digest }) => digest);
  const basis = { falsePositiveRate: null, cleanImages: photos.length, patches: patches.length, provisional: true };
  for (const [place, distance] of distances.entries()) {
    const own = scores.map((each) => at(each, place));
    const threshold = rocThreshold(own.slice(0, clean.length), own.slice(clean.length));
    manifest = await withCalibration({ folder, manifest }, name, distance, { threshold, ...basis }, digests);
  }
  return manifest;
}
