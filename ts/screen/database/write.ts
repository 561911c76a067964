/** Writes a whole database, from input that has been checked. */
import { Scope } from '../../base/scope.js';
import type { TaskOptions } from '../../base/task.js';
import type { ImageEncoder } from '../../models/surrogate.js';
import { Checkpoints, contentOf, type Settings } from '../../store/checkpoints.js';
import { measureStatistics } from '../dense/measure.js';
import type { Method, MethodName } from '../method.js';
import { decodePatch } from '../patch.js';
import { calibrationOf, withCalibration } from './calibration.js';
import {
  type Database,
  type Manifest,
  type Part,
  type Recipe,
  readDigests,
  readPart,
  writeDigests,
  writePart,
} from './format.js';
import { grow } from './grow.js';
import { forDense, openMethod } from './methods.js';
import type { NewPatch } from './patch-files.js';
import { type PhotoFile, smallJpeg } from './photo-files.js';
import { withProvisionalThresholds } from './provisional.js';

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
