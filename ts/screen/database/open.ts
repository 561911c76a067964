/** Opens a patch database for screening, or says what it holds. It is only read. */

import { join } from 'node:path';
import { at } from '../../base/arrays.js';
import { InputError } from '../../base/errors.js';
import { type Given, parseOptions } from '../../base/schema.js';
import { Scope } from '../../base/scope.js';
import type { TaskOptions } from '../../base/task.js';
import { toRawImage } from '../../image/pixels.js';
import { Dinov2Encoder } from '../../models/families/dinov2.js';
import type { ImageEncoder } from '../../models/tower.js';
import type { PatchTensors } from '../../native/patches.js';
import type { Tensor } from '../../native/tensor.js';
import type { ImageKind } from '../image-kind.js';
import type { JudgeCalibration } from '../judge/calibration.js';
import {
  type Calibration,
  type Detector,
  DISTANCES,
  type Distance,
  type KnownPatch,
  type MethodName,
} from '../method.js';
import { DETECTOR_OPTIONS, type DETECTORS_OPTIONS, LIST_OPTIONS, type Settings } from '../options.js';
import { decodePatch, onWhite, toSticker } from '../patch.js';
import { checkDistance, checkEncoder, isOwnEncoder, loadEncoder, loadPreparedEncoder, openMethod } from './encoder.js';
import { entryCount, StoredEntries } from './entries.js';
import {
  BUILT_IN,
  calibrationOf,
  type Database,
  judgesOf,
  type Manifest,
  methodsOf,
  readChosen,
  readDatabase,
  readDigests,
  readPart,
  storeOf,
} from './format.js';
import { pasteExamples, readExamples } from './grow.js';

type DetectorOptions = Given<typeof DETECTOR_OPTIONS>;

/** What it opens goes into `scope`, which the detector disposes of. */
async function detectorOn(
  database: Database,
  encoder: ImageEncoder,
  name: MethodName,
  distance: Distance,
  scope: Scope,
): Promise<Detector> {
  const { folder, manifest } = database;
  const store = storeOf(database, name);
  const entries = scope.own(await StoredEntries.open(folder, store));
  const plans = await readExamples(database);
  const built = new Set(await readDigests(folder, manifest.digests));
  const calibrated = new Map<string, Set<string>>();
  for (const [each, { digests }] of Object.entries(store.thresholds)) {
    calibrated.set(each, new Set(await readDigests(folder, digests)));
  }
  for (const { method, distance: each, digests } of manifest.judges ?? []) {
    if (method !== name) continue;
    calibrated.set(each, new Set([...(calibrated.get(each) ?? []), ...(await readDigests(folder, digests))]));
  }
  const method = scope.own(await openMethod(database, name, encoder));
  const patches = knownPatches(manifest);
  const stickerOf = async (patch: number, owner: Scope): Promise<PatchTensors> =>
    toSticker(await decodePatch(await readPart(folder, at(manifest.patches, patch).file)), owner);

  function under(distance: Distance): Detector {
    const threshold = store.thresholds[distance];
    return {
      folder,
      method: name,
      distance,
      encoder: encoder.name,
      calibration: threshold && calibrationOf(threshold),
      judges: judgesOf(manifest).filter((judge) => judge.method === name && judge.distance === distance),
      patches,
      usedPhoto: (digest) =>
        built.has(digest) ? 'build' : calibrated.get(distance)?.has(digest) ? 'calibrate' : undefined,
      match: (images, least) => method.match(images, entries.under(distance), least),
      tilesOf: method.tilesOf,
      scoreStage: method.scoreStage?.(entries.under(distance)),
      withDistance: async (other) => under(checkDistance(name, other)),
      patchFile: (patch) => join(folder, at(manifest.patches, patch).file.name),
      async patchImage(patch) {
        using own = new Scope();
        return await toRawImage(own.own(await onWhite(await stickerOf(patch, own))));
      },
      async exampleImage(patch, example) {
        using own = new Scope();
        const pasted = await pasteExamples(database, await stickerOf(patch, own), [at(at(plans, patch), example)], own);
        return await toRawImage(at(pasted, 0).pixels);
      },
      [Symbol.dispose]: () => {},
    };
  }
  return { ...under(distance), [Symbol.dispose]: () => scope[Symbol.dispose]() };
}

/** As `openDetector`, with `builtIn` in place of the package's database. */
export async function openWithBuiltIn(
  builtIn: string,
  options: DetectorOptions,
  task: TaskOptions = {},
  changes: Pick<Manifest, 'tightLooks'> = {},
): Promise<Detector> {
  const { db, method: asked, distance, encoder: model } = parseOptions(DETECTOR_OPTIONS, options);
  let database = await readChosen(db, builtIn);
  const chosen = (): MethodName => {
    const name = asked ?? at(methodsOf(database.manifest), 0);
    storeOf(database, name);
    checkDistance(name, distance);
    return name;
  };
  const mayDerive = db === undefined && model !== undefined;
  // Loading may mean a download, so what is known to be wrong is refused first.
  if (!mayDerive) chosen();

  const scope = new Scope();
  try {
    const held = model === undefined ? await loadPreparedEncoder(database, task) : undefined;
    const encoder = scope.own(held ?? (await loadEncoder(database, model, task)));
    if (mayDerive && !(await isOwnEncoder(database, encoder))) {
      if ((asked ?? (encoder instanceof Dinov2Encoder ? 'dense' : 'paper')) === 'dense') {
        throw new InputError(
          `The built-in database's dense method is for ${database.manifest.encoder.name}, and ${encoder.name} is another model. Add --method paper, or pass --db with a database from "ragproof patches build --encoder".`,
        );
      }
      database = await (await import('./derive.js')).derivedDatabase(database, encoder, task);
    }
    while (true) {
      await checkEncoder(database, encoder);
      try {
        return await detectorOn(
          { ...database, manifest: { ...database.manifest, ...changes } },
          encoder,
          chosen(),
          distance,
          scope,
        );
      } catch (error) {
        // A reader takes no lock, so a writer may have replaced the manifest, and removed files of the old one.
        const now = await readDatabase(database.folder);
        if (JSON.stringify(now.manifest) === JSON.stringify(database.manifest)) throw error;
        database = now;
      }
    }
  } catch (error) {
    scope[Symbol.dispose]();
    throw error;
  }
}

export function openDetector(options: DetectorOptions = {}, task: TaskOptions = {}): Promise<Detector> {
  return openWithBuiltIn(BUILT_IN, options, task);
}

/** One database under each of several distances, which share its encoder. They end with `scope`. */
export async function openDetectors(settings: Settings<typeof DETECTORS_OPTIONS>, scope: Scope): Promise<Detector[]> {
  const [first, ...others] = settings.distance;
  const detector = scope.own(await openDetector({ ...settings, distance: first }, settings));
  const detectors = [detector];
  for (const other of others) detectors.push(await detector.withDistance(other));
  return detectors;
}

/** Each detector's score for each image. */
export async function scoresOf(detectors: readonly Detector[], images: readonly Tensor[]): Promise<number[][]> {
  const scores: number[][] = [];
  for (const detector of detectors) {
    scores.push((await detector.match(images, Number.POSITIVE_INFINITY)).map(({ best }) => best.score));
  }
  return scores;
}

export interface ListPatchesOptions extends Given<typeof LIST_OPTIONS> {}

export interface PatchDatabaseSummary {
  readonly folder: string;
  readonly encoder: string;
  /** How many photos are stored. */
  readonly photos: number;
  readonly methods: readonly {
    readonly method: MethodName;
    /** How many vectors are stored. */
    readonly entries: number;
    readonly search: 'exact' | 'hnsw';
  }[];
  readonly thresholds: readonly (Calibration & { readonly method: MethodName; readonly distance: Distance })[];
  /** Those of the check for faint noise: one for each retriever that was calibrated. */
  readonly noiseThresholds: readonly {
    readonly retriever: string;
    readonly threshold: number;
    readonly falsePositiveRate: number;
    readonly cleanImages: number;
    /** The kind of most of those images. */
    readonly mostly?: ImageKind;
  }[];
  /** One for each judge, and way of asking it, that was calibrated. */
  readonly judgeThresholds: readonly JudgeCalibration[];
  readonly patches: readonly KnownPatch[];
}

function knownPatches({ patches }: Manifest): KnownPatch[] {
  return patches.map(({ name, family, examples, digest }) => ({ name, family, examples, digest }));
}

export function summaryOf(database: Database): PatchDatabaseSummary {
  const { folder, manifest } = database;
  const stores = methodsOf(manifest).map((method) => ({ method, ...storeOf(database, method) }));
  return {
    folder,
    encoder: manifest.encoder.name,
    photos: manifest.photos.length,
    methods: stores.map(({ method, batches, graph }) => ({
      method,
      entries: entryCount(batches),
      search: graph ? 'hnsw' : 'exact',
    })),
    thresholds: stores.flatMap(({ method, thresholds }) =>
      DISTANCES.flatMap((distance) => {
        const stored = thresholds[distance];
        return stored ? [{ method, distance, ...calibrationOf(stored) }] : [];
      }),
    ),
    noiseThresholds: (manifest.noise ?? []).map(({ retriever, threshold, falsePositiveRate, cleanImages, mostly }) => ({
      retriever,
      threshold,
      falsePositiveRate,
      cleanImages,
      ...(mostly && { mostly }),
    })),
    judgeThresholds: judgesOf(manifest),
    patches: knownPatches(manifest),
  };
}

/** What a patch database holds. It reads the manifest alone, and loads no model. */
export async function listPatches(options: ListPatchesOptions = {}): Promise<PatchDatabaseSummary> {
  return summaryOf(await readChosen(parseOptions(LIST_OPTIONS, options).db));
}
