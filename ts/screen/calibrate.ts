/** Sets a database's threshold on the user's own clean images. */
import { at } from '../base/arrays.js';
import { Draws } from '../base/draws.js';
import { badArgument, InputError } from '../base/errors.js';
import { ifGiven, wholeNumber } from '../base/options.js';
import { Scope } from '../base/scope.js';
import type { TaskOptions } from '../base/task.js';
import { imagesNeeded, vouchedRate } from '../metrics/detection.js';
import { scoreImages } from './calibration/scores.js';
import { type CalibratedThreshold, calibratedThreshold } from './calibration/threshold.js';
import { checkWritable, copyBuiltIn } from './database/built-in.js';
import { saveCalibration } from './database/calibration.js';
import { type DetectorsOptions, openDetectors } from './detectors.js';
import { Intake, imagesIn, type LeftOut } from './intake.js';
import type { MethodName } from './method.js';
import { calibrateDrift } from './noise/calibrate.js';
import { checkWithoutNoise } from './noise/check.js';
import { DriftMeter } from './noise/drift.js';
import { findNoiseThreshold, loadNoiseRetriever, saveNoiseThreshold } from './noise/thresholds.js';
import { testPatches } from './test-patches.js';

export interface CalibrateOptions extends DetectorsOptions, TaskOptions {
  /** The database's folder. One that is new or empty starts as a copy of the built-in database. */
  readonly db: string;
  /** Folders of clean images, like those that will be screened. */
  readonly images: string | readonly string[];
  /** The share of clean images to flag, as `0.01` or `'1%'`. Default: 1%. */
  readonly falsePositives?: number | string | undefined;
  /** Pastes patches on half of the images, and takes the ROC curve's best point. */
  readonly roc?: boolean | undefined;
  /** Files or folders, for `roc`. Default: the database's own. */
  readonly patches?: string | readonly string[] | undefined;
  /** For `roc`. Default: 0. */
  readonly seed?: number | undefined;
  /** Sets the threshold for faint noise, and leaves those for patches as they are. */
  readonly noise?: boolean | undefined;
  /** For `noise`: a hub id, a folder or an ONNX file. Default: SigLIP base. */
  readonly retriever?: string | undefined;
}

export interface CalibrationResult {
  readonly db: string;
  /** `drift` with `noise`. */
  readonly method: MethodName | 'drift';
  /** With `noise`, the model that the threshold is for. */
  readonly retriever?: string;
  readonly cleanImages: number;
  readonly patchedImages: number;
  readonly leftOut: LeftOut;
  /** `null` with `roc`. There are too few images if `cleanImages` is below `imagesNeeded`. */
  readonly asked: { readonly rate: number; readonly imagesNeeded: number } | null;
  /** The lowest rate that so many clean images can vouch for. */
  readonly vouchedRate: number;
  readonly thresholds: readonly CalibratedThreshold[];
}

export const DEFAULT_RATE = 0.01;
const FOR_PATCHES = ['roc', 'patches', 'method', 'encoder', 'distance'] as const;

/** A bare 0.5 or 1 is more likely meant as a percentage than as a share, and is refused. */
function parseRate(given: unknown): number {
  const text = typeof given === 'string' || typeof given === 'number' ? String(given).trim() : '';
  const rate = text.endsWith('%') ? Number((Number(text.slice(0, -1)) / 100).toPrecision(12)) : Number(text);
  if (rate > 0 && rate < 0.5) return rate;
  throw badArgument('falsePositives', 'a rate above 0 and below a half, such as 1% or 0.01', given);
}

export async function calibrateScreen(options: CalibrateOptions): Promise<CalibrationResult> {
  if (options.noise) return calibrateNoise(options);
  checkWithoutNoise(options);
  const { roc, falsePositives } = options;
  if (roc && falsePositives !== undefined) {
    throw new InputError('--roc and --false-positives are two ways to set the threshold. Leave one of them out.');
  }
  if (!roc && options.patches !== undefined) {
    throw new InputError('A false-positive rate needs clean images alone. Add --roc, or leave out --patches.');
  }
  const rate = roc ? null : parseRate(falsePositives ?? DEFAULT_RATE);
  const seed = wholeNumber('seed', options.seed ?? 0, 0);
  const db = await checkWritable(ifGiven('db', options.db));
  const files = new Draws(seed, 'calibrate').shuffled(await imagesIn(options.images));
  await copyBuiltIn(db);

  using scope = new Scope();
  const detectors = await openDetectors(options, scope, options);
  const { folder, method, patches: held } = at(detectors, 0);
  const patches = roc ? await testPatches(options.patches, at(detectors, 0), options) : [];
  const intake = new Intake(detectors, options);
  const scored = await scoreImages(files, intake, detectors, patches, seed);
  intake.checkEnough('--images', scored.length);
  intake.announce();

  const cleanImages = scored.filter(({ patched }) => !patched).length;
  const thresholds = detectors.map((detector, place) => calibratedThreshold(detector, place, scored, rate));
  const digests = scored.map(({ digest }) => digest);
  for (const { distance, threshold } of thresholds) {
    const calibration = { threshold, falsePositiveRate: rate, cleanImages, patches: held.length };
    await saveCalibration(folder, method, distance, calibration, digests);
  }
  return {
    db: folder,
    method,
    cleanImages,
    patchedImages: scored.length - cleanImages,
    leftOut: intake.leftOut,
    asked: rate === null ? null : { rate, imagesNeeded: imagesNeeded(rate) },
    vouchedRate: vouchedRate(cleanImages),
    thresholds,
  };
}

async function calibrateNoise(options: CalibrateOptions): Promise<CalibrationResult> {
  const stray = FOR_PATCHES.find((name) => options[name] !== undefined && options[name] !== false);
  if (stray)
    throw new InputError(`--${stray} is for the patch threshold, and --noise sets another. Leave one of them out.`);
  const rate = parseRate(options.falsePositives ?? DEFAULT_RATE);
  const retriever = ifGiven('retriever', options.retriever);
  const db = await checkWritable(ifGiven('db', options.db));
  const files = await imagesIn(options.images);
  await copyBuiltIn(db);

  using encoder = await loadNoiseRetriever(retriever, options);
  using meter = new DriftMeter(encoder);
  const previous = await findNoiseThreshold(encoder, db);
  const { calibration, scored, leftOut } = await calibrateDrift(meter, { files, flag: '--images' }, rate, options);
  await saveNoiseThreshold(db, calibration);
  const clean = scored.map(({ file, score }) => ({ file, patched: false, scores: [score] }));
  return {
    db,
    method: 'drift',
    retriever: encoder.name,
    cleanImages: clean.length,
    patchedImages: 0,
    leftOut,
    asked: { rate, imagesNeeded: imagesNeeded(rate) },
    vouchedRate: vouchedRate(clean.length),
    thresholds: [calibratedThreshold({ distance: 'cosine', calibration: previous }, 0, clean, rate)],
  };
}
