/** A database's thresholds. */
import type { Calibration } from '../detector.js';
import type { Distance, MethodName } from '../method.js';
import {
  type Database,
  type Manifest,
  readDatabase,
  rewrite,
  storeOf,
  type Threshold,
  writeDigests,
} from './format.js';

export function calibrationOf({ digests: _, ...calibration }: Threshold): Calibration {
  return calibration;
}

/** Writes the digests into the folder, which the caller has claimed, and gives the manifest with the threshold in. */
export async function withCalibration(
  database: Database,
  method: MethodName,
  distance: Distance,
  calibration: Calibration,
  photoDigests: Iterable<string>,
): Promise<Manifest> {
  const { folder, manifest } = database;
  const store = storeOf(database, method);
  const thresholds = {
    ...store.thresholds,
    [distance]: { ...calibration, digests: await writeDigests(folder, photoDigests) },
  };
  return { ...manifest, methods: { ...manifest.methods, [method]: { ...store, thresholds } } };
}

/** Replaces one threshold, and the record of the photos that set it. */
export async function saveCalibration(
  folder: string,
  method: MethodName,
  distance: Distance,
  calibration: Calibration,
  photoDigests: Iterable<string>,
): Promise<void> {
  // Claiming a mistyped path would make a folder there.
  await readDatabase(folder);
  await rewrite(folder, async () =>
    withCalibration(await readDatabase(folder), method, distance, calibration, photoDigests),
  );
}
