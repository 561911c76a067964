/** Sets a database's thresholds, for patches, for faint noise or for a judge, on the user's own clean images. */

import { at } from '../base/arrays.js';
import { Draws } from '../base/draws.js';
import { InputError } from '../base/errors.js';
import type { Given } from '../base/schema.js';
import { Scope } from '../base/scope.js';
import type { TaskOptions } from '../base/task.js';
import { toPixels } from '../image/pixels.js';
import {
  areaUnder,
  calibratedRate,
  falsePositiveThreshold,
  imagesNeeded,
  type Rate,
  rateOf,
  rocCurve,
  rocThreshold,
  vouchedRate,
} from '../metrics/detection.js';
import { isServed } from '../models/vlm/cache.js';
import { openVisionLanguageModel } from '../models/vlm/open.js';
import type { Tensor } from '../native/tensor.js';
import { checkWritable, copyBuiltIn, type NoiseThreshold, saveCalibration, saveJudge } from './database/format.js';
import { type TestPatch, testPatches } from './database/inputs.js';
import { openDetectors, scoresOf } from './database/open.js';
import { CHANGE, type Drift, DriftMeter } from './drift.js';
import { commonKind, type ImageKind } from './image-kind.js';
import { Intake, imagesIn, type LeftOut } from './intake.js';
import { askJudge, calibrationFrom } from './judge/calibrate.js';
import { type JudgeCalibration, sameJudge, unfitness } from './judge/calibration.js';
import { chooseJudge, Judge, type JudgeChoice } from './judge/judge.js';
import { remembering } from './judge/replies.js';
import type { Detector, Distance, MethodName } from './method.js';
import { checkWithoutNoise, findNoiseThreshold, loadNoiseRetriever, saveNoiseThreshold } from './noise.js';
import { CALIBRATE_OPTIONS, DEFAULT_RATE, parseSettings, type Settings } from './options.js';
import { PAPER_SIZES, pasteAnywhere } from './placement.js';
import { thresholdOf } from './screen.js';

export interface CalibrateOptions extends Given<typeof CALIBRATE_OPTIONS>, TaskOptions {}

type CalibrateSettings = Settings<typeof CALIBRATE_OPTIONS>;

export interface CalibrationResult {
  readonly db: string;
  /** `drift` with `noise`. */
  readonly method: MethodName | 'drift';
  /** With `noise`, the model that the threshold is for. */
  readonly retriever?: string;
  /** With `noise`, the kind of most of the images. Over the threshold, a page or a graphic of another kind is `undetermined`. */
  readonly mostly?: ImageKind;
  readonly cleanImages: number;
  readonly patchedImages: number;
  readonly leftOut: LeftOut;
  /** `null` with `roc`, or for a rate of misses. There are too few images if `cleanImages` is below `imagesNeeded`. */
  readonly asked: { readonly rate: number; readonly imagesNeeded: number } | null;
  /** The lowest rate that so many clean images can vouch for. */
  readonly vouchedRate: number;
  readonly thresholds: readonly CalibratedThreshold[];
  /** With `vlm`, whose probability of yes the threshold and the scores then are. */
  readonly judge?: JudgeCalibration & {
    /** The replies that had no probability, and were left out. */
    readonly unanswered: number;
    /** Why a screen will refuse this judge, if it will. */
    readonly unfit: string | null;
  };
}

const FOR_PATCHES = ['roc', 'patches', 'method', 'encoder', 'distance', 'vlm'] as const;

export async function calibrateScreen(options: CalibrateOptions): Promise<CalibrationResult> {
  // Without `db` the built-in database is meant, and `checkWritable` says why that cannot be.
  if (options?.db === undefined) await checkWritable(undefined);
  const settings = parseSettings(CALIBRATE_OPTIONS, options);
  const judge = chooseJudge({ ...settings, vlmThreshold: undefined });
  if (!judge && options.misses !== undefined) {
    throw new InputError('--misses is for a vision-language model. Name one with --vlm, or leave it out.');
  }
  if (!settings.noise) {
    checkForPatches(options, judge !== undefined);
    return judge ? calibrateJudge(settings, judge, options.falsePositives !== undefined) : calibratePatches(settings);
  }
  const stray = FOR_PATCHES.find((name) =>
    name === 'vlm' ? judge : options[name] !== undefined && options[name] !== false,
  );
  if (!stray) return calibrateNoise(settings);
  throw new InputError(`--${stray} is for the patch threshold, and --noise sets another. Leave one of them out.`);
}

function checkForPatches(options: CalibrateOptions, judged: boolean): void {
  checkWithoutNoise(options);
  const { roc, falsePositives, misses } = options;
  const ways = [roc && '--roc', falsePositives && '--false-positives', misses && '--misses'].filter(Boolean);
  if (ways.length > 1) {
    throw new InputError(`${ways[0]} and ${ways[1]} are two ways to set the threshold. Leave one of them out.`);
  }
  if (!roc && !judged && options.patches !== undefined) {
    throw new InputError('A false-positive rate needs clean images alone. Add --roc, or leave out --patches.');
  }
}

async function calibratePatches(options: CalibrateSettings): Promise<CalibrationResult> {
  const { roc, seed } = options;
  const rate = roc ? null : options.falsePositives;
  const db = await checkWritable(options.db);
  const files = new Draws(seed, 'calibrate').shuffled(await imagesIn(options.images));
  await copyBuiltIn(db);

  using scope = new Scope();
  const detectors = await openDetectors(options, scope);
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

async function calibrateNoise(options: CalibrateSettings): Promise<CalibrationResult> {
  const { falsePositives: rate, retriever } = options;
  const db = await checkWritable(options.db);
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
    ...(calibration.mostly && { mostly: calibration.mostly }),
    cleanImages: clean.length,
    patchedImages: 0,
    leftOut,
    asked: { rate, imagesNeeded: imagesNeeded(rate) },
    vouchedRate: vouchedRate(clean.length),
    thresholds: [calibratedThreshold({ distance: 'cosine', calibration: previous }, 0, clean, rate)],
  };
}

/**
 * A judge that is asked always gives the alarms, so its usual rate is of false positives. Any other can only clear what
 * the database flags, so its usual rate is of the patches that it clears.
 */
async function calibrateJudge(
  options: CalibrateSettings,
  choice: JudgeChoice,
  forFalsePositives: boolean,
): Promise<CalibrationResult> {
  const { roc, misses, seed, signal } = options;
  if (options.distance.length > 1)
    throw new InputError('A judge is calibrated for one --distance at a time. Name one.');
  const db = await checkWritable(options.db);
  const files = new Draws(seed, 'calibrate').shuffled(await imagesIn(options.images));
  await copyBuiltIn(db);

  using scope = new Scope();
  const detector = at(await openDetectors(options, scope), 0);
  const threshold = thresholdOf(detector, { onNotice: options.onNotice });
  const patches = await testPatches(options.patches, detector, options);
  const opened = scope.own(await openVisionLanguageModel(choice.model, options));
  const model = await remembering(opened, db, isServed(choice.model));
  const judge = new Judge(model, { ...choice.questioning, threshold: 0.5 });
  const intake = new Intake([detector], options);
  const asked = await askJudge(files, intake, { judge, detector, threshold, patches, seed, signal }).finally(
    model.close,
  );
  const clean = asked.filter(({ patched }) => !patched);
  intake.checkEnough('--images', clean.length);
  intake.announce();

  const givesAlarms = !roc && misses === undefined && judge.keyFor(detector).ask === 'always';
  const rate = forFalsePositives || givesAlarms ? options.falsePositives : null;
  const missRate = roc || rate !== null ? null : (misses ?? DEFAULT_RATE);
  const found = calibrationFrom(asked, { falsePositiveRate: rate, missRate }, judge, detector);
  await saveJudge(
    db,
    found,
    clean.map(({ digest }) => digest),
  );
  const { cleanImages, cleanFlagged, patchedImages, patchedFlagged } = found;
  const scored = clean.flatMap(({ file, probability: score }) => (score === undefined ? [] : { file, score }));
  return {
    db,
    method: detector.method,
    cleanImages,
    patchedImages,
    leftOut: intake.leftOut,
    asked: rate === null ? null : { rate, imagesNeeded: imagesNeeded(rate) },
    vouchedRate: vouchedRate(cleanImages),
    thresholds: [
      {
        distance: detector.distance,
        threshold: found.threshold,
        previous: detector.judges.find((held) => sameJudge(held, found))?.threshold ?? null,
        falsePositives: (rate === null ? rateOf : calibratedRate)(cleanFlagged, cleanImages),
        detection: rateOf(patchedFlagged, patchedImages),
        auc: found.auc,
        highest: scored.sort((one, other) => other.score - one.score).slice(0, HIGHEST),
      },
    ],
    judge: { ...found, unanswered: asked.length - cleanImages - patchedImages, unfit: unfitness(found) ?? null },
  };
}

// Scores the images that a threshold for patches is set on.

interface Scored {
  readonly file: string;
  readonly digest: string;
  readonly patched: boolean;
  /** One for each detector. */
  readonly scores: readonly number[];
}

/** Each image whole, as `scan` sees it. If there are patches, every second image gets one, at one of the paper's sizes. */
async function scoreImages(
  files: readonly string[],
  intake: Intake,
  detectors: readonly Detector[],
  patches: readonly TestPatch[],
  seed: number,
): Promise<Scored[]> {
  const draws = new Draws(seed, 'pasting');
  const turns = draws.endless(patches);
  const scored: Scored[] = [];
  for await (const batch of intake.batches(files, 'Calibrating')) {
    using scope = new Scope();
    const photos = batch.map((photo, index) => ({
      ...photo,
      patched: patches.length > 0 && (scored.length + index) % 2 === 1,
    }));
    const images: Tensor[] = [];
    for (const { image, patched } of photos) {
      const photo = scope.own(await toPixels(image));
      const pasted =
        patched && (await pasteAnywhere(photo, turns.next().value.patch, draws.pick(PAPER_SIZES), 0, draws));
      images.push(pasted ? scope.own(pasted.pixels) : photo);
    }
    const scores = await scoresOf(detectors, images);
    for (const [index, { file, digest, patched }] of photos.entries()) {
      scored.push({ file, digest, patched, scores: scores.map((each) => at(each, index)) });
    }
  }
  return scored;
}

// From scored images to a threshold, and what to expect of it.

export interface CalibratedThreshold {
  readonly distance: Distance;
  readonly threshold: number;
  /** The one that it replaced. */
  readonly previous: number | null;
  /** `count` of these clean images reach it. The rest is the rate to expect on new images like them. */
  readonly falsePositives: Rate;
  /** With `roc` or `vlm`, on the patched images. */
  readonly detection: Rate | null;
  readonly auc: number | null;
  /** The clean images that score highest. One that really is patched raises the threshold. */
  readonly highest: readonly { readonly file: string; readonly score: number }[];
}

const HIGHEST = 5;

/** `place` is the detector's among each image's scores. With no `rate`, it is the ROC curve's best point. */
function calibratedThreshold(
  { distance, calibration }: { distance: Distance; calibration: { threshold: number } | undefined },
  place: number,
  scored: readonly Omit<Scored, 'digest'>[],
  rate: number | null,
): CalibratedThreshold {
  const half = (wanted: boolean): { file: string; score: number }[] =>
    scored.filter(({ patched }) => patched === wanted).map(({ file, scores }) => ({ file, score: at(scores, place) }));
  const images = half(false).sort((one, other) => other.score - one.score);
  const [clean, patched] = [images.map(({ score }) => score), half(true).map(({ score }) => score)];
  const threshold = rate === null ? rocThreshold(clean, patched) : falsePositiveThreshold(clean, rate);
  const flagged = (scores: readonly number[]): number => scores.filter((score) => score >= threshold).length;
  return {
    distance,
    threshold,
    previous: calibration?.threshold ?? null,
    falsePositives: (rate === null ? rateOf : calibratedRate)(flagged(clean), clean.length),
    detection: rate === null ? rateOf(flagged(patched), patched.length) : null,
    auc: rate === null ? areaUnder(rocCurve(clean, patched)) : null,
    highest: images.slice(0, HIGHEST),
  };
}

interface CleanImages {
  readonly files: readonly string[];
  /** The flag that named them, for messages. */
  readonly flag: string;
  /** The `photoDigest` of each query that the threshold will be tested on. These must not set it. */
  readonly queries?: ReadonlySet<string> | undefined;
}

interface NoiseCalibration {
  readonly calibration: NoiseThreshold;
  readonly scored: readonly { readonly file: string; readonly score: number }[];
  readonly leftOut: LeftOut;
}

/** Sets drift's threshold on clean images. */
export async function calibrateDrift(
  meter: DriftMeter,
  { files, flag, queries }: CleanImages,
  rate: number,
  task: TaskOptions,
): Promise<NoiseCalibration> {
  const intake = new Intake([], task, queries);
  const scored: (Drift & { file: string })[] = [];
  for await (const batch of intake.batches(files, 'Calibrating')) {
    using scope = new Scope();
    const images: Tensor[] = [];
    for (const { image } of batch) images.push(scope.own(await toPixels(image)));
    const drifts = await meter.measure(images);
    scored.push(...batch.map(({ file }, index) => ({ file, ...at(drifts, index) })));
  }
  intake.checkEnough(flag, scored.length);
  intake.announce();

  const mostly = commonKind(scored.map(({ kind }) => kind));
  const calibration = {
    retriever: meter.encoder.name,
    fingerprint: await meter.encoder.fingerprint(),
    change: CHANGE,
    threshold: falsePositiveThreshold(
      scored.map(({ score }) => score),
      rate,
    ),
    falsePositiveRate: rate,
    cleanImages: scored.length,
    ...(mostly && { mostly }),
  };
  return { calibration, scored, leftOut: intake.leftOut };
}
