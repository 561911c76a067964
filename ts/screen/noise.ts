/** The screen's check for faint noise, and its thresholds: one for each retriever, in a database or in the package. */

import { readFile } from 'node:fs/promises';
import { EnvironmentError, InputError, messageOf } from '../base/errors.js';
import { packagePath } from '../base/package.js';
import type { Given } from '../base/schema.js';
import type { TaskOptions } from '../base/task.js';
import { Encoder } from '../models/encoder.js';
import { loadRecorded } from '../models/recorded.js';
import type { Tensor } from '../native/tensor.js';
import { parseStored } from '../store/text.js';
import { NOISE_THRESHOLD, type NoiseThreshold, readDatabase, rewrite } from './database/format.js';
import { CHANGE, type Drift, DriftMeter } from './drift.js';
import { KIND_NAMES } from './image-kind.js';
import type { LIST_OPTIONS, NOISE_OPTIONS } from './options.js';
import type { Noise, Screening } from './verdict.js';

type NoiseOptions = Given<typeof NOISE_OPTIONS>;

export interface NoiseCheck extends Disposable {
  readonly retriever: string;
  readonly threshold: number;
  /** How the threshold was set, unless the caller gave it. */
  readonly calibration: NoiseThreshold | undefined;
  measure(images: readonly Tensor[]): Promise<Noise[]>;
}

/** Otherwise a caller who forgot `noise` would believe that it was checked. */
export function checkWithoutNoise({ retriever, noiseThreshold }: NoiseOptions): void {
  if (retriever === undefined && noiseThreshold === undefined) return;
  const flag = retriever === undefined ? '--noise-threshold' : '--retriever';
  throw new InputError(`${flag} is only for faint noise. Add --noise, or leave it out.`);
}

/** A judge is asked only about patches, so neither its no nor its silence clears an image of noise. */
export function withNoise(screening: Screening, noise: Noise): Screening {
  if (noise.undetermined !== undefined) {
    return { ...screening, verdict: screening.verdict === 'clean' ? 'undetermined' : screening.verdict, noise };
  }
  const checked: Screening = { ...screening, checked: [...screening.checked, 'noise'], noise };
  if (noise.score < noise.threshold) return checked;
  return { ...checked, verdict: 'attacked', found: [...screening.found, 'noise'] };
}

/**
 * Whether the score reaches a threshold that was not set on this kind of image, and so is no sign of noise. Photos drift
 * less than pages do, and noise makes a graphic look like a photo, so every threshold judges those.
 */
export function isUndetermined({ score, kind }: Drift, { threshold, mostly }: NoiseThreshold): boolean {
  return score >= threshold && kind !== 'photo' && kind !== mostly;
}

function calibrateCommand(retriever: string | undefined, db: string): string {
  return `"ragproof patches calibrate --noise${retriever ? ` --retriever ${retriever}` : ''} --db ${db} --images CLEAN_IMAGES"`;
}

/** Undefined unless `noise` is set. */
export async function openNoiseCheck(
  options: NoiseOptions & Given<typeof LIST_OPTIONS> & TaskOptions,
): Promise<NoiseCheck | undefined> {
  if (!options.noise) return undefined;
  // It holds no memory until its first image.
  const encoder = await loadNoiseRetriever(options.retriever, options);
  const calibration = options.noiseThreshold === undefined ? await findNoiseThreshold(encoder, options.db) : undefined;
  const threshold = options.noiseThreshold ?? calibration?.threshold;
  if (threshold === undefined) {
    throw new InputError(
      `${encoder.name}: there is no noise threshold for this retriever. Set one with ` +
        calibrateCommand(encoder.name, options.db ?? 'DIR') +
        `${options.db === undefined ? ' and pass that --db' : ''}, or pass --noise-threshold.`,
    );
  }
  const noiseOf = (drift: Drift): Noise => {
    const noise = { score: drift.score, threshold };
    if (!calibration || !isUndetermined(drift, calibration)) return noise;
    // Another database, since a threshold that suits pages would miss noise on photos.
    const undetermined =
      `the threshold was not set on ${KIND_NAMES[drift.kind]}, which can score this high with no noise. ` +
      `Set one on your own with ${calibrateCommand(options.retriever, 'NEW_DIR')}, and scan such images with that --db`;
    return { ...noise, undetermined };
  };
  const meter = new DriftMeter(encoder);
  return {
    retriever: encoder.name,
    threshold,
    calibration,
    measure: async (images) => (await meter.measure(images)).map(noiseOf),
    [Symbol.dispose](): void {
      meter[Symbol.dispose]();
      encoder[Symbol.dispose]();
    },
  };
}

// Drift's thresholds: one for each retriever, in a patch database or shipped with the package.

export const SHIPPED = packagePath('models', 'noise.json');

async function readShipped(): Promise<NoiseThreshold> {
  const damaged = (fault: string): Error =>
    new EnvironmentError(`${SHIPPED}: the built-in noise threshold is damaged (${fault}). Install ragproof again.`);
  const text = await readFile(SHIPPED, 'utf8').catch((error: unknown) => Promise.reject(damaged(messageOf(error))));
  return parseStored(text, NOISE_THRESHOLD, damaged);
}

/** The retriever that is named, or else the one that the shipped threshold was set with, wherever its branch is now. */
export async function loadNoiseRetriever(model: string | undefined, task: TaskOptions): Promise<Encoder> {
  if (model !== undefined) return Encoder.load(model, task);
  const { retriever, fingerprint } = await readShipped();
  return loadRecorded({ name: retriever, fingerprint }, Encoder.open, task);
}

/** The database's for this retriever, or else the shipped one if that fits. */
export async function findNoiseThreshold(
  encoder: Encoder,
  db: string | undefined,
): Promise<NoiseThreshold | undefined> {
  const held = db === undefined ? [] : ((await readDatabase(db)).manifest.noise ?? []);
  const own = await encoder.fingerprint();
  const fits = ({ fingerprint, change }: NoiseThreshold): boolean => fingerprint === own && change === CHANGE;
  return held.find(fits) ?? [await readShipped()].find(fits);
}

/** Replaces the database's threshold for that retriever, and no other. */
export async function saveNoiseThreshold(db: string, threshold: NoiseThreshold): Promise<void> {
  await rewrite(db, async () => {
    const { manifest } = await readDatabase(db);
    const others = (manifest.noise ?? []).filter(({ fingerprint }) => fingerprint !== threshold.fingerprint);
    return { ...manifest, noise: [...others, threshold] };
  });
}
