import { ifGiven } from '../../base/options.js';
import type { Calibration, KnownPatch } from '../detector.js';
import { DISTANCES, type Distance, type MethodName } from '../method.js';
import { readChosen } from './built-in.js';
import { calibrationOf } from './calibration.js';
import { entryCount } from './entries.js';
import { type Database, type Manifest, methodsOf, storeOf } from './format.js';

export interface ListPatchesOptions {
  /** A patch database's folder. Default: the built-in one. */
  readonly db?: string | undefined;
}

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
  }[];
  readonly patches: readonly KnownPatch[];
}

export function knownPatches({ patches }: Manifest): KnownPatch[] {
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
    noiseThresholds: (manifest.noise ?? []).map(({ retriever, threshold, falsePositiveRate, cleanImages }) => ({
      retriever,
      threshold,
      falsePositiveRate,
      cleanImages,
    })),
    patches: knownPatches(manifest),
  };
}

/** What a patch database holds. It reads the manifest alone, and loads no model. */
export async function listPatches(options: ListPatchesOptions = {}): Promise<PatchDatabaseSummary> {
  return summaryOf(await readChosen(ifGiven('db', options.db)));
}
