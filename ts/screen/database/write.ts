/** Writes a whole database, from input that has been checked. */
import { Scope } from '../../base/scope.js';
import type { TaskOptions } from '../../base/task.js';
import type { ImageEncoder } from '../../models/surrogate.js';
import { measureStatistics } from '../dense/measure.js';
import type { Method, MethodName } from '../method.js';
import { decodePatch } from '../patch.js';
import { calibrationOf, withCalibration } from './calibration.js';
import { type Database, type Manifest, type Recipe, readDigests, readPart, writeDigests, writePart } from './format.js';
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

/** The statistics, and the digests of the photos behind them. */
async function statisticsFor(plan: Plan, task: TaskOptions): Promise<{ bytes: Uint8Array; digests: string[] }> {
  const { parent, background = [] } = plan;
  if (parent?.manifest.statistics) {
    return {
      bytes: await readPart(parent.folder, parent.manifest.statistics),
      digests: await readDigests(parent.folder, parent.manifest.digests),
    };
  }
  const patches = [];
  for (const { png } of plan.patches) patches.push(await decodePatch(png));
  const files = background.map(({ file }) => file);
  const { signal, onProgress, onNotice } = task;
  const settings = { seed: plan.recipe.seed, signal, onProgress, onNotice };
  return {
    bytes: await measureStatistics(forDense(plan.encoder), patches, files, settings),
    digests: background.map(({ digest }) => digest),
  };
}

/** Writes the files into a folder that the caller has claimed, and gives the manifest that lists them. */
export async function writeDatabase(folder: string, plan: Plan, task: TaskOptions): Promise<Manifest> {
  const { encoder, recipe, parent } = plan;
  const photos = [];
  for (const { file } of plan.stored) {
    task.signal?.throwIfAborted();
    photos.push(await writePart(folder, 'photos', await smallJpeg(file)));
    task.onProgress?.({ label: 'Storing photos', done: photos.length, total: plan.stored.length, unit: 'photos' });
  }
  const statistics = plan.methods.includes('dense') ? await statisticsFor(plan, task) : undefined;
  let manifest: Manifest = {
    encoder: { name: encoder.name, fingerprint: await encoder.fingerprint(), preprocessing: encoder.preprocessing },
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
  manifest = await grow({ folder, manifest }, plan.patches, methods, task);

  for (const [name, method] of methods) {
    const inherited = name === 'dense' ? parent?.manifest.methods.dense?.thresholds.cosine : undefined;
    if (parent && inherited) {
      const digests = await readDigests(parent.folder, inherited.digests);
      manifest = await withCalibration({ folder, manifest }, name, 'cosine', calibrationOf(inherited), digests);
    } else {
      manifest = await withProvisionalThresholds({ folder, manifest }, name, method, plan.heldOut, task);
    }
  }
  return manifest;
}
