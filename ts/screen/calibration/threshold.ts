/** From scored images to a threshold, and what to expect of it. */
import { at } from '../../base/arrays.js';
import {
  areaUnder,
  calibratedRate,
  falsePositiveThreshold,
  type Rate,
  rateOf,
  rocCurve,
  rocThreshold,
} from '../../metrics/detection.js';
import type { Distance } from '../method.js';
import type { Scored } from './scores.js';

export interface CalibratedThreshold {
  readonly distance: Distance;
  readonly threshold: number;
  /** The one that it replaced. */
  readonly previous: number | null;
  /** `count` of these clean images reach it. The rest is the rate to expect on new images like them. */
  readonly falsePositives: Rate;
  /** With `roc`, on the patched half. */
  readonly detection: Rate | null;
  readonly auc: number | null;
  /** The clean images that score highest. One that really is patched raises the threshold. */
  readonly highest: readonly { readonly file: string; readonly score: number }[];
}

const HIGHEST = 5;

/** `place` is the detector's among each image's scores. With no `rate`, it is the ROC curve's best point. */
export function calibratedThreshold(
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
