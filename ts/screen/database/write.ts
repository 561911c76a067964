/** Writes a whole database, from input that has been checked. */

import { at } from '../../base/arrays.js';
import { Draws } from '../../base/draws.js';
import { type Given, parseOptions } from '../../base/schema.js';
import { Scope } from '../../base/scope.js';
import type { TaskOptions } from '../../base/task.js';
import { decodeImage } from '../../image/decode.js';
import { toPixels } from '../../image/pixels.js';
import { rocThreshold } from '../../metrics/detection.js';
import type { ImageEncoder } from '../../models/tower.js';
import { paste } from '../../native/patches.js';
import { sidesOf } from '../../native/pixels.js';
import type { Tensor } from '../../native/tensor.js';
import { Checkpoints, contentOf, type Settings } from '../../store/checkpoints.js';
import { measureStatistics } from '../dense/measure.js';
import type { Method, MethodName } from '../method.js';
import { RECIPE_OPTIONS } from '../options.js';
import { decodePatch, toSticker } from '../patch.js';
import { framed, randomPlacement } from '../placement.js';
import { DISTANCES_OF, forDense, openMethod } from './encoder.js';
import { StoredEntries } from './entries.js';
import {
  calibrationOf,
  type Database,
  type Manifest,
  type Part,
  type Recipe,
  readDigests,
  readPart,
  storeOf,
  withCalibration,
  writeDigests,
  writePart,
} from './format.js';
import { grow, spreadSizes } from './grow.js';
import { type NewPatch, type PhotoFile, smallJpeg } from './inputs.js';

/** The order of its fields counts, since a derived database is named for their JSON. */
export function recipeOf(options: Given<typeof RECIPE_OPTIONS>): Recipe {
  const { photosPerPatch, placements, sizes, grid, cover, seed } = parseOptions(RECIPE_OPTIONS, options);
  return { photosPerPatch, placements, sizes: [at(sizes, 0), at(sizes, -1)], grid, cover, seed };
}

export interface Plan {
  readonly encoder: ImageEncoder;
  readonly methods: readonly MethodName[];
  readonly recipe: Recipe;
  readonly patches: readonly NewPatch[];
  readonly stored: readonly PhotoFile[];
  readonly heldOut: readonly PhotoFile[];
  /** The database whose statistics, and dense threshold, are taken over. */
  readonly parent?: Database | undefined;
  /** The photos to measure the statistics on, where there is no parent. */
  readonly background?: readonly PhotoFile[] | undefined;
}

/** A patch's name and family are not among them, since no checkpoint holds those. */
async function settingsOf(plan: Plan): Promise<Settings> {
  const { encoder, methods, recipe, patches, stored, heldOut, parent, background = [] } = plan;
  const digests = (items: readonly { digest: string }[]): string[] => items.map(({ digest }) => digest);
  const measured = methods.includes('dense') && !parent;
  return {
    '--encoder': contentOf(await encoder.fingerprint()),
    '--method': methods.join(),
    '--photos-per-patch': recipe.photosPerPatch,
    '--placements': recipe.placements,
    '--sizes': recipe.sizes.join(),
    '--grid': recipe.grid,
    '--cover': recipe.cover ?? 'the default',
    '--seed': recipe.seed,
    '--patches, with --mask,': contentOf(digests(patches)),
    'the choice of --images': contentOf([digests(stored), digests(heldOut)]),
    'the background': measured ? contentOf(digests(background)) : 'none',
    'the built-in statistics': parent ? contentOf(parent.manifest.statistics) : 'none',
  };
}

/** The statistics, and the digests of the photos behind them. */
async function statisticsFor(plan: Plan, checkpoints: Checkpoints): Promise<{ bytes: Uint8Array; digests: string[] }> {
  const { parent, background = [] } = plan;
  if (parent?.manifest.statistics) {
    return {
      bytes: await readPart(parent.folder, parent.manifest.statistics),
      digests: await readDigests(parent.folder, parent.manifest.digests),
    };
  }
  async function measure(): Promise<Uint8Array> {
    const patches = [];
    for (const { png } of plan.patches) patches.push(await decodePatch(png));
    const files = background.map(({ file }) => file);
    const { signal, onProgress } = checkpoints.task;
    const settings = { seed: plan.recipe.seed, signal, onProgress };
    return measureStatistics(forDense(plan.encoder), patches, files, settings, checkpoints);
  }
  return { bytes: await checkpoints.once('statistics', measure), digests: background.map(({ digest }) => digest) };
}

/**
 * Writes the files into a folder that the caller has claimed, and gives the manifest that lists them. It goes on from an
 * earlier attempt at the same plan.
 */
export async function writeDatabase(folder: string, plan: Plan, task: TaskOptions): Promise<Manifest> {
  const { encoder, recipe, parent } = plan;
  const checkpoints = await Checkpoints.open(folder, 'patch database', await settingsOf(plan), task);
  const photos: Part[] = [];
  await checkpoints.each(
    { name: 'photos', label: 'Storing photos', unit: 'photos' },
    plan.stored,
    ({ file }) => smallJpeg(file),
    async (jpeg) => photos.push(await writePart(folder, 'photos', jpeg)),
  );
  const statistics = plan.methods.includes('dense') ? await statisticsFor(plan, checkpoints) : undefined;
  let manifest: Manifest = {
    encoder: {
      name: encoder.name,
      ...(encoder.source.commit && { commit: encoder.source.commit }),
      fingerprint: await encoder.fingerprint(),
      preprocessing: encoder.preprocessing,
    },
    recipe,
    methods: {},
    statistics: statistics && (await writePart(folder, 'statistics', statistics.bytes)),
    // A parent's threshold holds only for its own way of scoring.
    tightLooks: statistics && (parent ? parent.manifest.tightLooks : true),
    digests: await writeDigests(folder, [...plan.stored.map(({ digest }) => digest), ...(statistics?.digests ?? [])]),
    photos,
    patches: [],
  };

  using scope = new Scope();
  const methods = new Map<MethodName, Method>();
  for (const name of plan.methods) methods.set(name, scope.own(await openMethod({ folder, manifest }, name, encoder)));
  manifest = await grow({ folder, manifest }, plan.patches, methods, checkpoints);

  for (const [name, method] of methods) {
    const inherited = name === 'dense' ? parent?.manifest.methods.dense?.thresholds.cosine : undefined;
    if (parent && inherited) {
      const digests = await readDigests(parent.folder, inherited.digests);
      manifest = await withCalibration({ folder, manifest }, name, 'cosine', calibrationOf(inherited), digests);
    } else {
      manifest = await withProvisionalThresholds({ folder, manifest }, name, method, plan.heldOut, checkpoints);
    }
  }
  return manifest;
}

// The thresholds that let a database be used as soon as it is built.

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
async function withProvisionalThresholds(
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
  const images = [...clean, ...scope.ownAll(await paste(pastings))];

  using entries = await StoredEntries.open(folder, storeOf(database, name));
  const distances = DISTANCES_OF[name];
  async function scoresOf(image: Tensor): Promise<number[]> {
    const found = [];
    for (const distance of distances) found.push(await method.match([image], entries.under(distance), Infinity));
    return found.map((findings) => at(findings, 0).best.score);
  }
  const scores: number[][] = [];
  const phase = { name: `${name}-scores`, label: `Setting ${name}'s threshold`, unit: 'images' };
  await checkpoints.each(phase, images, scoresOf, (own) => scores.push(own));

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
