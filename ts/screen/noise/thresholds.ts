/** Drift's thresholds: one for each retriever, in a patch database or shipped with the package. */
import { readFile } from 'node:fs/promises';
import { badArgument, EnvironmentError, messageOf } from '../../base/errors.js';
import { packagePath } from '../../base/package.js';
import type { TaskOptions } from '../../base/task.js';
import { Encoder } from '../../models/encoder.js';
import { loadRecorded } from '../../models/recorded.js';
import { parseStored } from '../../store/json.js';
import { NOISE_THRESHOLD, type NoiseThreshold, readDatabase, rewrite } from '../database/format.js';
import { CHANGE } from './drift.js';

export const SHIPPED = packagePath('models', 'noise.json');

/** A score lies between 0 and 2, so a threshold outside that flags everything or nothing. */
export function checkNoiseThreshold(given: unknown): void {
  if (given === undefined || (typeof given === 'number' && given > 0 && given <= 2)) return;
  throw badArgument('noiseThreshold', 'a number above 0 and at most 2', given);
}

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
