/** What `patches calibrate` prints. */
import type { Rate } from '../metrics/detection.js';
import type { CalibrationResult } from '../screen/calibrate.js';
import type { CalibratedThreshold } from '../screen/calibration/threshold.js';
import { counted, decimal, thresholdText } from './format.js';
import { plain } from './plain.js';
import { wrap } from './text-table.js';

const UPLOADS = 100_000;

/** A rate of 0.02% must not be rounded to a tenth. */
function share(rate: number): string {
  return `${Number((100 * rate).toPrecision(rate < 0.1 ? 2 : 3))}%`;
}

function rounded(count: number): string {
  return decimal(Number(Math.round(count).toPrecision(2)));
}

function span({ low, high }: Rate, text: (rate: number) => string): string {
  return `${text(low)} to ${text(high)}`;
}

function thresholdLines({ method, retriever, asked }: CalibrationResult, found: CalibratedThreshold): string[] {
  const { distance, threshold, previous, falsePositives, detection, auc, highest } = found;
  const name = [method, method === 'paper' && distance, retriever && plain(retriever)].filter(Boolean).join(', ');
  const aim = asked
    ? `for ${share(asked.rate)} false positives`
    : `at the ROC curve's best point (AUC ${auc?.toFixed(3)})`;
  const alarms = (rate: number): string => rounded(rate * UPLOADS);
  const sentences = [
    `It flags ${decimal(falsePositives.count)} of these ${counted(falsePositives.total, 'clean image')}${detection ? `, and ${decimal(detection.count)} of ${decimal(detection.total)} patched ones` : ''}.`,
    `On new images like them, expect ${span(falsePositives, share)} false positives (95% interval):`,
    `${span(falsePositives, alarms)} false alarms in ${decimal(UPLOADS)} uploads.`,
  ];
  return [
    `Threshold ${thresholdText(threshold)} (${name}), ${aim}.${previous === null ? '' : ` It was ${thresholdText(previous)}.`}`,
    ...wrap(sentences.join(' ')),
    `These scored highest. If one ${retriever ? 'was tampered with' : 'holds a patch'}, remove it and calibrate again:`,
    ...highest.map(
      ({ file, score }) => `  ${score.toPrecision(4)}  ${score >= threshold ? 'flagged' : '       '}  ${plain(file)}`,
    ),
  ];
}

export function calibrationText(result: CalibrationResult): string {
  const { db, asked, cleanImages, vouchedRate, thresholds } = result;
  const tooFew =
    asked && cleanImages < asked.imagesNeeded
      ? `Too few images: ${share(asked.rate)} needs about ${rounded(asked.imagesNeeded)}, and ${decimal(cleanImages)} can vouch only for ${share(vouchedRate)}. Add more, and calibrate again.`
      : '';
  return [
    ...thresholds.flatMap((threshold) => [...thresholdLines(result, threshold), '']),
    ...wrap(tooFew),
    `Saved in ${plain(db)}. Pass that as --db, and log what it flags before you block anything.\n`,
  ].join('\n');
}
