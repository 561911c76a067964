/** What a stored threshold on a judge's probability of yes is for, and whether it can be relied on. */

import { z } from 'zod';
import { rateOf } from '../../metrics/detection.js';

const count = z.int().nonnegative();

/** All that a probability depends on, besides the image. The detector chooses the shots and the regions. */
const KEY = z.object({
  /** A digest of the model's identity and the prompt's wording. */
  fingerprint: z.string(),
  prompt: z.string(),
  shots: count,
  ask: z.string(),
  method: z.string(),
  distance: z.string(),
});

export const JUDGE_CALIBRATION = KEY.extend({
  /** Its name then. The fingerprint is what identifies it. */
  model: z.string(),
  threshold: z.number(),
  /** The rates asked for. At most one is set, and with neither the threshold is the ROC curve's best point. */
  falsePositiveRate: z.number().nullable(),
  missRate: z.number().nullable(),
  auc: z.number(),
  /** The clean images that it gave a probability for, and how many of them reach the threshold. */
  cleanImages: count,
  cleanFlagged: count,
  /** The same for patched ones. A judge that can only clear an image is shown those that the database flags. */
  patchedImages: count,
  patchedFlagged: count,
  /** How many of those patched images the database flags with no judge. */
  flaggedWithout: count,
  /** How many patches the database held then. */
  patches: count,
});

export type JudgeKey = Readonly<z.infer<typeof KEY>>;
export type JudgeCalibration = Readonly<z.infer<typeof JUDGE_CALIBRATION>>;

export function sameJudge(one: JudgeKey, other: JudgeKey): boolean {
  return KEY.keyof().options.every((name) => one[name] === other[name]);
}

/** As in "SmolVLM with --prompt combined --shots 4 --ask always". */
export function judgeName({
  model,
  prompt,
  shots,
  ask,
}: Pick<JudgeCalibration, 'model' | 'prompt' | 'shots' | 'ask'>): string {
  return `${model} with --prompt ${prompt} --shots ${shots} --ask ${ask}`;
}

/** The usual bound of acceptable discrimination. */
const LEAST_AUC = 0.7;
/** The normal distribution's 97.5th percentile. */
const Z = 1.96;

/** Why the judge must not decide verdicts, with the remedy. Undefined if it may. */
export function unfitness(calibration: JudgeCalibration): string | undefined {
  const { auc, cleanImages: clean, patchedImages: patched, cleanFlagged, patchedFlagged } = calibration;
  const measured = `AUC ${auc.toFixed(3)} on ${clean} clean and ${patched} patched images`;
  if (auc < LEAST_AUC) {
    return `its probabilities do not tell patched from clean (${measured}, and it needs ${LEAST_AUC}). Try another model or prompt.`;
  }
  // The standard deviation of the AUC of a model that guesses, as in the Mann-Whitney test.
  if (auc < 0.5 + Z * Math.sqrt((clean + patched + 1) / (12 * clean * patched))) {
    return `a model that guesses could do as well (${measured}). Calibrate it on more images.`;
  }
  if (patchedFlagged / patched > cleanFlagged / clean) return undefined;
  return 'at its threshold it says yes to clean images as often as to patched ones. Calibrate it for a higher rate.';
}

/** Says so if the screen finds fewer patches with the judge, by more than chance and the rate that was asked for. */
export function lostPatches(calibration: JudgeCalibration): string | undefined {
  const { patchedImages, patchedFlagged, flaggedWithout, missRate } = calibration;
  if (rateOf(patchedFlagged, patchedImages).high >= (flaggedWithout / patchedImages) * (1 - (missRate ?? 0))) {
    return undefined;
  }
  return `With this judge the screen found ${patchedFlagged} of ${patchedImages} pasted patches, and without it ${flaggedWithout}.`;
}
