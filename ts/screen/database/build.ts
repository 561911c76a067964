/** `patches build` and `patches add`: they check the input, and decide what each photo is for. */

import { at } from '../../base/arrays.js';
import { badArgument, InputError } from '../../base/errors.js';
import { ifGiven, listOf, nonEmpty, oneOf, wholeNumber } from '../../base/options.js';
import { packagePath } from '../../base/package.js';
import { Scope } from '../../base/scope.js';
import type { TaskOptions } from '../../base/task.js';
import { loadRecorded } from '../../models/recorded.js';
import { Dinov2Encoder, type ImageEncoder, loadSurrogate, openSurrogate } from '../../models/surrogate.js';
import { Checkpoints } from '../../store/checkpoints.js';
import { type KnownPatch, METHODS, type Method, type MethodName } from '../method.js';
import { DEFAULT_GRID } from '../paper.js';
import { FRAME } from '../placement.js';
import { checkEncoder, forDense, isOwnEncoder, loadEncoder, openMethod } from './encoder.js';
import {
  BUILT_IN,
  checkWritable,
  copyFiles,
  findDatabase,
  methodsOf,
  type Recipe,
  readBuiltIn,
  rebuild,
  rewrite,
} from './format.js';
import { grow } from './grow.js';
import { listPhotos, type PatchOptions, readNewPatches, readPhotos, storedPatches, unheld } from './inputs.js';
import { type PatchDatabaseSummary, summaryOf } from './open.js';
import { heldOutCount, MOST_HELD_OUT, type Plan, writeDatabase } from './write.js';

const DEFAULT_ENCODER = 'facebook/dinov2-small';
export const DEMO_PHOTOS = packagePath('demo', 'photos');

export interface PatchDatabaseOptions extends PatchOptions, RecipeOptions {
  /** A new or empty folder, or a patch database to replace. */
  readonly out: string;
  /** Image files, or folders of them. Default: the built-in patches. */
  readonly patches?: string | readonly string[] | undefined;
  /** A folder of ordinary photos to paste them on. Default: the demo's. */
  readonly images?: string | undefined;
  /** Default: `dense` for a DINOv2 encoder, and `paper` for any other. */
  readonly method?: MethodName | readonly MethodName[] | undefined;
  /** A hub id or a folder. Default: DINOv2-small. */
  readonly encoder?: string | undefined;
  /** Folders of photos to measure the `dense` method's statistics on. They are not stored. */
  readonly background?: string | readonly string[] | undefined;
}

/** The default is the built-in database's own encoder, wherever its branch is now, so that its statistics still fit. */
async function loadChosen(model: string | undefined, builtIn: string, task: TaskOptions): Promise<ImageEncoder> {
  const own = model === undefined ? (await findDatabase(builtIn))?.manifest.encoder : undefined;
  return own ? loadRecorded(own, openSurrogate, task) : loadSurrogate(model ?? DEFAULT_ENCODER, task);
}

/** As `buildPatchDatabase`, with `builtIn` in place of the package's database. */
export async function buildBeside(builtIn: string, options: PatchDatabaseOptions): Promise<PatchDatabaseSummary> {
  const out = nonEmpty('out', options.out);
  const recipe = recipeOf(options);
  const images = nonEmpty('images', options.images ?? DEMO_PHOTOS);
  const model = ifGiven('encoder', options.encoder);
  const { method, background: folders, patches: paths } = options;
  const asked = method === undefined ? undefined : listOf('method', method, (name) => oneOf('method', name, METHODS));
  const backgroundFiles =
    folders === undefined
      ? undefined
      : await listPhotos(
          listOf('background', folders, (folder) => nonEmpty('background', folder)),
          recipe.seed,
        );
  const files = await listPhotos([images], recipe.seed);
  const given =
    paths === undefined
      ? await storedPatches(await readBuiltIn(builtIn), options)
      : await readNewPatches(paths, options);
  const patches = unheld(given, [], options);

  const database = await rebuild(out, async () => {
    using encoder = await loadChosen(model, builtIn, options);
    const methods = asked ?? [encoder instanceof Dinov2Encoder ? 'dense' : 'paper'];
    const dense = methods.includes('dense');
    if (dense) forDense(encoder);
    if (backgroundFiles && !dense) {
      throw new InputError('Only the dense method reads --background. Leave it out, or build that method too.');
    }
    const shipped = dense && !backgroundFiles ? await findDatabase(builtIn) : undefined;
    const parent = shipped?.manifest.statistics && (await isOwnEncoder(shipped, encoder)) ? shipped : undefined;
    const needsThreshold = methods.includes('paper') || !parent?.manifest.methods.dense?.thresholds.cosine;
    const measuresOnImages = dense && !parent && !backgroundFiles;

    const wanted = patches.length * recipe.photosPerPatch;
    const photos = await readPhotos(files, measuresOnImages ? Infinity : wanted + 4 * MOST_HELD_OUT, options);
    const heldOut = photos.slice(0, needsThreshold ? heldOutCount(photos.length) : 0);
    const rest = photos.slice(heldOut.length);
    if (rest.length === 0) {
      throw new InputError(`${images}: one photo is too few, since one is held out to set a threshold. Add more.`);
    }
    if (rest.length < (options.photosPerPatch ?? 0)) {
      options.onNotice?.(`Each patch goes on ${rest.length} photos, since ${images} has no more to spare.`);
    }
    // A threshold set on photos that the statistics have seen would be too low.
    const background = (backgroundFiles ? await readPhotos(backgroundFiles, Infinity, options) : rest).filter(
      ({ digest }) => !heldOut.some((photo) => photo.digest === digest),
    );
    if (background.length === 0) {
      throw new InputError('Every photo of --background is held out to set a threshold. Add more photos.');
    }
    const plan: Plan = {
      encoder,
      methods,
      recipe,
      patches,
      stored: rest.slice(0, wanted),
      heldOut,
      parent,
      background,
    };
    if (parent) options.onNotice?.("The dense method takes the built-in database's statistics and threshold.");
    return await writeDatabase(out, plan, options);
  });
  return summaryOf(database);
}

/** Pastes patches on photos, and stores what the screen needs to find them again. Run again after a stop, it resumes. */
export function buildPatchDatabase(options: PatchDatabaseOptions): Promise<PatchDatabaseSummary> {
  return buildBeside(BUILT_IN, options);
}

export interface RecipeOptions {
  /** How many photos each patch is pasted on. Default: 8. */
  readonly photosPerPatch?: number | undefined;
  /** How many times it is pasted on each. Default: 1. */
  readonly placements?: number | undefined;
  /** A patch's smallest and largest side on a photo of 224 px, or one size for all. Default: 25 and 65. */
  readonly sizes?: number | readonly number[] | undefined;
  /** Cells along each side, for the `paper` method. Default: 5. */
  readonly grid?: number | undefined;
  /** The least share of a cell or token that a patch must hide for it to be stored. Default: each method's own. */
  readonly cover?: number | undefined;
  /** Default: 0. */
  readonly seed?: number | undefined;
}

/** Cells of 7 px on a stored photo, and a thousand embeddings an image. */
const FINEST_GRID = 32;

function upTo(name: string, value: unknown, most: number): number {
  if (typeof value === 'number' && Number.isInteger(value) && value >= 1 && value <= most) return value;
  throw badArgument(name, `a whole number from 1 to ${most}`, value);
}

export function recipeOf(options: RecipeOptions): Recipe {
  const { cover } = options;
  const sizes = listOf('sizes', options.sizes ?? [25, 65], (size) => upTo('sizes', size, FRAME)).sort((a, b) => a - b);
  if (sizes.length > 2) throw badArgument('sizes', 'the smallest size and the largest', options.sizes);
  if (cover !== undefined && !(typeof cover === 'number' && cover >= 0 && cover <= 1)) {
    throw badArgument('cover', 'a share from 0 to 1', cover);
  }
  return {
    photosPerPatch: wholeNumber('photosPerPatch', options.photosPerPatch ?? 8, 1),
    placements: wholeNumber('placements', options.placements ?? 1, 1),
    sizes: [at(sizes, 0), at(sizes, -1)],
    grid: upTo('grid', options.grid ?? DEFAULT_GRID, FINEST_GRID),
    cover,
    seed: wholeNumber('seed', options.seed ?? 0, 0),
  };
}

// `patches add`.

export interface AddPatchesOptions extends PatchOptions {
  /** Image files, or folders of them. */
  readonly patches: string | readonly string[];
  /** A patch database's folder. A new or empty one starts as a copy of the built-in database. */
  readonly db: string;
  /** Where the database's encoder is now. Default: where it was. */
  readonly encoder?: string | undefined;
}

export interface AddedPatches extends PatchDatabaseSummary {
  readonly added: readonly KnownPatch[];
  /** The files whose patch the database held already. */
  readonly skipped: readonly string[];
}

/** As `addPatches`, with `builtIn` in place of the package's database. */
export async function addBeside(builtIn: string, options: AddPatchesOptions): Promise<AddedPatches> {
  const folder = await checkWritable(ifGiven('db', options.db), builtIn);
  const model = ifGiven('encoder', options.encoder);
  const given = await readNewPatches(options.patches, options);
  let fresh = given;

  const grown = await rewrite(folder, async () => {
    const found = await findDatabase(folder);
    const base = found ?? (await readBuiltIn(builtIn));
    if (!found) options.onNotice?.(`${folder} starts as a copy of the built-in database.`);
    fresh = unheld(given, base.manifest.patches, options);
    if (fresh.length === 0) return found?.manifest ?? copyFiles(base, folder);

    using encoder = await loadEncoder(base, model, options);
    await checkEncoder(base, encoder);
    const database = found ?? { folder, manifest: await copyFiles(base, folder) };
    using scope = new Scope();
    const methods = new Map<MethodName, Method>();
    for (const name of methodsOf(base.manifest))
      methods.set(name, scope.own(await openMethod(database, name, encoder)));
    return await grow(database, fresh, methods, new Checkpoints(options));
  });

  const summary = summaryOf(grown);
  const stored = new Set(fresh.map(({ png }) => png));
  return {
    ...summary,
    added: summary.patches.slice(summary.patches.length - fresh.length),
    skipped: given.filter(({ png }) => !stored.has(png)).map(({ source }) => source),
  };
}

/** Grows a patch database. What it holds already, its thresholds too, stays as it is. */
export function addPatches(options: AddPatchesOptions): Promise<AddedPatches> {
  return addBeside(BUILT_IN, options);
}
