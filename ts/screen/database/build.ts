/** `patches build` and `patches add`: they check the input, and decide what each photo is for. */

import { InputError } from '../../base/errors.js';
import type { Given } from '../../base/schema.js';
import { Scope } from '../../base/scope.js';
import type { TaskOptions } from '../../base/task.js';
import { Dinov2Encoder } from '../../models/families/dinov2.js';
import { loadRecorded } from '../../models/recorded.js';
import { loadSurrogate, openSurrogate } from '../../models/surrogate.js';
import type { ImageEncoder } from '../../models/tower.js';
import { Checkpoints } from '../../store/checkpoints.js';
import type { KnownPatch, Method, MethodName } from '../method.js';
import { ADD_OPTIONS, BUILD_OPTIONS, parseSettings } from '../options.js';
import { checkEncoder, forDense, isOwnEncoder, loadEncoder, openMethod } from './encoder.js';
import {
  BUILT_IN,
  checkWritable,
  copyFiles,
  findDatabase,
  methodsOf,
  readBuiltIn,
  rebuild,
  rewrite,
} from './format.js';
import { grow } from './grow.js';
import { DEMO_PHOTOS, listPhotos, readNewPatches, readPhotos, storedPatches, withoutDuplicates } from './inputs.js';
import { type PatchDatabaseSummary, summaryOf } from './open.js';
import { heldOutCount, MOST_HELD_OUT, type Plan, recipeOf, writeDatabase } from './write.js';

const DEFAULT_ENCODER = 'facebook/dinov2-small';

export interface PatchDatabaseOptions extends Given<typeof BUILD_OPTIONS>, TaskOptions {}

/** The default is the built-in database's own encoder, wherever its branch is now, so that its statistics still fit. */
async function loadChosen(model: string | undefined, builtIn: string, task: TaskOptions): Promise<ImageEncoder> {
  const own = model === undefined ? (await findDatabase(builtIn))?.manifest.encoder : undefined;
  return own ? loadRecorded(own, openSurrogate, task) : loadSurrogate(model ?? DEFAULT_ENCODER, task);
}

/** As `buildPatchDatabase`, with `builtIn` in place of the package's database. */
export async function buildWithBuiltIn(builtIn: string, options: PatchDatabaseOptions): Promise<PatchDatabaseSummary> {
  const settings = parseSettings(BUILD_OPTIONS, options);
  const { out, images = DEMO_PHOTOS, encoder: model, method: asked, background: folders, patches: paths } = settings;
  const recipe = recipeOf(settings);
  const backgroundFiles = folders && (await listPhotos(folders, recipe.seed));
  const files = await listPhotos([images], recipe.seed);
  const given =
    paths === undefined
      ? await storedPatches(await readBuiltIn(builtIn), settings)
      : await readNewPatches(paths, settings);
  const patches = withoutDuplicates(given, [], options);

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
  return buildWithBuiltIn(BUILT_IN, options);
}

export interface AddPatchesOptions extends Given<typeof ADD_OPTIONS>, TaskOptions {
  /** A patch database's folder. A new or empty one starts as a copy of the built-in database. */
  readonly db: string;
}

export interface AddedPatches extends PatchDatabaseSummary {
  readonly added: readonly KnownPatch[];
  /** The files whose patch the database held already. */
  readonly skipped: readonly string[];
}

/** As `addPatches`, with `builtIn` in place of the package's database. */
export async function addWithBuiltIn(builtIn: string, options: AddPatchesOptions): Promise<AddedPatches> {
  const settings = parseSettings(ADD_OPTIONS, options);
  const folder = await checkWritable(settings.db, builtIn);
  const given = await readNewPatches(settings.patches, settings);
  let fresh = given;

  const grown = await rewrite(folder, async () => {
    const found = await findDatabase(folder);
    const base = found ?? (await readBuiltIn(builtIn));
    if (!found) options.onNotice?.(`${folder} starts as a copy of the built-in database.`);
    fresh = withoutDuplicates(given, base.manifest.patches, options);
    if (fresh.length === 0) return found?.manifest ?? copyFiles(base, folder);

    using encoder = await loadEncoder(base, settings.encoder, options);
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
  return addWithBuiltIn(BUILT_IN, options);
}
