/** The screen's check for faint noise. */
import { InputError } from '../../base/errors.js';
import { ifGiven } from '../../base/options.js';
import type { TaskOptions } from '../../base/task.js';
import type { Tensor } from '../../native/tensor.js';
import type { NoiseThreshold } from '../database/format.js';
import type { DetectorOptions } from '../detector.js';
import type { Noise, Screening } from '../verdict.js';
import { DriftMeter } from './drift.js';
import { checkNoiseThreshold, findNoiseThreshold, loadNoiseRetriever } from './thresholds.js';

export interface NoiseOptions {
  /** Whether to look for faint noise too. */
  readonly noise?: boolean | undefined;
  /** For `noise`: the model that an attack would be aimed at. Default: SigLIP base. */
  readonly retriever?: string | undefined;
  /** The score from which an image holds noise. Default: the retriever's in the database, or the built-in one. */
  readonly noiseThreshold?: number | undefined;
}

export interface NoiseCheck extends Disposable {
  readonly retriever: string;
  readonly threshold: number;
  /** How the threshold was set, unless the caller gave it. */
  readonly calibration: NoiseThreshold | undefined;
  measure(pictures: readonly Tensor[]): Promise<Noise[]>;
}

/** Otherwise a caller who forgot `noise` would believe that it was checked. */
export function checkWithoutNoise({ retriever, noiseThreshold }: NoiseOptions): void {
  if (retriever === undefined && noiseThreshold === undefined) return;
  const flag = retriever === undefined ? '--noise-threshold' : '--retriever';
  throw new InputError(`${flag} is only for faint noise. Add --noise, or leave it out.`);
}

export function checkNoiseOptions(options: NoiseOptions): void {
  if (!options.noise) checkWithoutNoise(options);
  ifGiven('retriever', options.retriever);
  checkNoiseThreshold(options.noiseThreshold);
}

/** A judge is asked only about patches, so neither its no nor its silence clears an image of noise. */
export function withNoise(screening: Screening, noise: Noise): Screening {
  const checked: Screening = { ...screening, checked: [...screening.checked, 'noise'], noise };
  if (noise.score < noise.threshold) return checked;
  return { ...checked, verdict: 'attacked', found: [...screening.found, 'noise'] };
}

/** Undefined unless `noise` is set. */
export async function openNoiseCheck(
  options: NoiseOptions & DetectorOptions & TaskOptions,
): Promise<NoiseCheck | undefined> {
  if (!options.noise) return undefined;
  // It holds no memory until its first image.
  const encoder = await loadNoiseRetriever(options.retriever, options);
  const calibration = options.noiseThreshold === undefined ? await findNoiseThreshold(encoder, options.db) : undefined;
  const threshold = options.noiseThreshold ?? calibration?.threshold;
  if (threshold === undefined) {
    throw new InputError(
      `${encoder.name}: there is no noise threshold for this retriever. Set one with ` +
        `"ragproof patches calibrate --noise --retriever ${encoder.name} --db ${options.db ?? 'DIR'} --images PHOTOS"` +
        `${options.db === undefined ? ' and pass that --db' : ''}, or pass --noise-threshold.`,
    );
  }
  const meter = new DriftMeter(encoder);
  return {
    retriever: encoder.name,
    threshold,
    calibration,
    measure: async (pictures) => (await meter.scores(pictures)).map((score) => ({ score, threshold })),
    [Symbol.dispose](): void {
      meter[Symbol.dispose]();
      encoder[Symbol.dispose]();
    },
  };
}
