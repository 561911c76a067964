/** Sets the threshold on a judge's probability of yes, from held-out images with and without a patch. */

import { allOf, at } from '../../base/arrays.js';
import { Draws } from '../../base/draws.js';
import { InputError } from '../../base/errors.js';
import { Scope } from '../../base/scope.js';
import { toPixels } from '../../image/pixels.js';
import { areaUnder, falsePositiveThreshold, rocCurve, rocThreshold } from '../../metrics/detection.js';
import type { Tensor } from '../../native/tensor.js';
import type { TestPatch } from '../database/inputs.js';
import type { Intake } from '../intake.js';
import type { Detector } from '../method.js';
import { PAPER_SIZES, pasteAnywhere } from '../placement.js';
import type { JudgeCalibration } from './calibration.js';
import type { Judge } from './judge.js';

type Rates = Pick<JudgeCalibration, 'falsePositiveRate' | 'missRate'>;

interface Asked {
  readonly file: string;
  readonly digest: string;
  readonly patched: boolean;
  /** Whether the database flags it. */
  readonly flagged: boolean;
  readonly probability: number | undefined;
  /** Why the judge gave no answer. */
  readonly reason: string | undefined;
}

interface Questioning {
  readonly judge: Judge;
  readonly detector: Detector;
  /** The detector's. */
  readonly threshold: number;
  readonly patches: readonly TestPatch[];
  readonly seed: number;
  readonly signal?: AbortSignal | undefined;
}

/**
 * Asks about each image as it is, and with a patch at one of the paper's sizes. A judge that can only clear an image is
 * not asked about a patch that the database misses. It is asked about every clean image, since too few are flagged.
 */
export async function askJudge(files: readonly string[], intake: Intake, questioning: Questioning): Promise<Asked[]> {
  const { judge, detector, threshold, patches, seed, signal } = questioning;
  const turns = new Draws(seed, 'judge').endless(patches);
  const asksAll = judge.keyFor(detector).ask === 'always';
  const asked: Asked[] = [];
  for await (const batch of intake.batches(files, 'Calibrating the judge')) {
    using scope = new Scope();
    const images: { file: string; digest: string; patched: boolean; pixels: Tensor }[] = [];
    for (const { file, digest, image } of batch) {
      const pixels = scope.own(await toPixels(image));
      const draws = new Draws(seed, 'judge', digest);
      const pasted = await pasteAnywhere(pixels, turns.next().value.patch, draws.pick(PAPER_SIZES), 0, draws);
      images.push({ file, digest, patched: false, pixels });
      images.push({ file, digest, patched: true, pixels: scope.own(pasted.pixels) });
    }
    const findings = await detector.match(
      images.map(({ pixels }) => pixels),
      threshold,
    );
    const answers = images.map(async ({ pixels, ...image }, index): Promise<Asked[]> => {
      const finding = at(findings, index);
      const flagged = finding.regions.length > 0;
      if (image.patched && !flagged && !asksAll) return [];
      const { probability, reason } = (await judge.question(pixels, finding, detector, signal)).judgement;
      return [{ ...image, flagged, probability, reason }];
    });
    asked.push(...(await allOf(answers)).flat());
    checkAnswered(asked, judge);
  }
  return asked;
}

/** Ends the run early, since each further question may cost money. */
function checkAnswered(asked: readonly Asked[], { model }: Judge): void {
  const missing = asked.filter(({ probability }) => probability === undefined);
  if (2 * missing.length <= asked.length) return;
  const reason = missing.find((each) => each.reason !== undefined)?.reason;
  throw new InputError(
    `${model.name}: ${missing.length} of ${asked.length} replies had no probability of yes, so no threshold was set. ` +
      (reason
        ? `One had no answer (${reason}). Check the model, or try another --prompt.`
        : 'It takes a server that gives logprobs, and a reply that starts with yes or no. A server that gives none needs no calibration.'),
  );
}

function thresholdFor(clean: number[], patched: number[], { falsePositiveRate, missRate }: Rates): number {
  // Probabilities crowd just below 1. Measured from there, the gap beside a score is small enough to part them.
  const above = (scores: number[], rate: number, sign: 1 | -1): number =>
    1 +
    sign *
      falsePositiveThreshold(
        scores.map((score) => sign * (score - 1)),
        rate,
      );
  if (falsePositiveRate !== null) return above(clean, falsePositiveRate, 1);
  return missRate === null ? rocThreshold(clean, patched) : above(patched, missRate, -1);
}

export function calibrationFrom(
  asked: readonly Asked[],
  rates: Rates,
  judge: Judge,
  detector: Detector,
): JudgeCalibration {
  const answered = asked.filter(({ probability }) => probability !== undefined);
  const half = (wanted: boolean): number[] =>
    answered.flatMap(({ patched, probability = 0 }) => (patched === wanted ? [probability] : []));
  const [clean, patched] = [half(false), half(true)];
  if (Math.min(clean.length, patched.length) < 2) {
    throw new InputError(
      `${judge.model.name} gave a probability for ${clean.length} clean and ${patched.length} patched images, which is too few. Add --images, or name --patches that the database finds.`,
    );
  }
  const threshold = thresholdFor(clean, patched, rates);
  const reaching = (scores: number[]): number => scores.filter((score) => score >= threshold).length;
  return {
    model: judge.model.name,
    ...judge.keyFor(detector),
    threshold,
    ...rates,
    auc: areaUnder(rocCurve(clean, patched)),
    cleanImages: clean.length,
    cleanFlagged: reaching(clean),
    patchedImages: patched.length,
    patchedFlagged: reaching(patched),
    flaggedWithout: answered.filter((each) => each.patched && each.flagged).length,
    patches: detector.patches.length,
  };
}
