/** `patches build`: checks the input, and decides what each photo is for. */
import { InputError } from '../../base/errors.js';
import { ifGiven, listOf, nonEmpty, oneOf } from '../../base/options.js';
import { packagePath } from '../../base/package.js';
import type { TaskOptions } from '../../base/task.js';
import { loadRecorded } from '../../models/recorded.js';
import { Dinov2Encoder, type ImageEncoder, loadSurrogate, openSurrogate } from '../../models/surrogate.js';
import { METHODS, type MethodName } from '../method.js';
import { BUILT_IN, readBuiltIn } from './built-in.js';
import { findDatabase, rebuild } from './format.js';
import { type PatchDatabaseSummary, summaryOf } from './list.js';
import { forDense, isOwnEncoder } from './methods.js';
import { type PatchOptions, readNewPatches, storedPatches, unheld } from './patch-files.js';
import { listPhotos, readPhotos } from './photo-files.js';
import { heldOutCount, MOST_HELD_OUT } from './provisional.js';
import { type RecipeOptions, recipeOf } from './recipe.js';
import { type Plan, writeDatabase } from './write.js';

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
