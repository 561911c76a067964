import type { Rate } from '../metrics/detection.js';
import type { CalibratedThreshold, CalibrationResult } from '../screen/calibrate.js';
import { type Block, lines, paragraph, tight } from './document.js';
import { counted, decimal, thresholdText } from './format.js';
import { toTerminal } from './render/terminal.js';

const UPLOADS = 100_000;

/** A rate of 0.02% must not be rounded to a tenth. */
function share(rate: number): string {
  return `${Number((100 * rate).toPrecision(rate < 0.1 ? 2 : 3))}%`;
}

function rounded(count: number): string {
  return decimal(Number(Math.round(count).toPrecision(2)));
}

function between({ low, high }: Rate, text: (rate: number) => string): string {
  return `${text(low)} to ${text(high)}`;
}

function thresholdBlock({ method, retriever, asked }: CalibrationResult, found: CalibratedThreshold): Block {
  const { distance, threshold, previous, falsePositives, detection, auc, highest } = found;
  const name = [method, method === 'paper' && distance, retriever].filter(Boolean).join(', ');
  const aim = asked
    ? `for ${share(asked.rate)} false positives`
    : `at the ROC curve's best point (AUC ${auc?.toFixed(3)})`;
  const alarms = (rate: number): string => rounded(rate * UPLOADS);
  const sentences = [
    `It flags ${decimal(falsePositives.count)} of these ${counted(falsePositives.total, 'clean image')}${detection ? `, and ${decimal(detection.count)} of ${decimal(detection.total)} patched ones` : ''}.`,
    `On new images like them, expect ${between(falsePositives, share)} false positives (95% interval):`,
    `${between(falsePositives, alarms)} false alarms in ${decimal(UPLOADS)} uploads.`,
  ];
  const chosen = `Threshold ${thresholdText(threshold)} (${name}), ${aim}.${previous === null ? '' : ` It was ${thresholdText(previous)}.`}`;
  const suspects = [
    `These scored highest. If one ${retriever ? 'was tampered with' : 'holds a patch'}, remove it and calibrate again:`,
    ...highest.map(
      ({ file, score }) => `  ${score.toPrecision(4)}  ${score >= threshold ? 'flagged' : '       '}  ${file}`,
    ),
  ];
  return tight(lines(chosen), paragraph(sentences.join(' '), 'aside'), lines(...suspects));
}

export function calibrationText(result: CalibrationResult): string {
  const { db, asked, cleanImages, vouchedRate, thresholds } = result;
  const tooFew =
    asked && cleanImages < asked.imagesNeeded
      ? `Too few images: ${share(asked.rate)} needs about ${rounded(asked.imagesNeeded)}, and ${decimal(cleanImages)} can vouch only for ${share(vouchedRate)}. Add more, and calibrate again.`
      : '';
  const saved = `Saved in ${db}. Pass that as --db, and log what it flags before you block anything.`;
  return toTerminal({
    header: thresholds.map((threshold) => thresholdBlock(result, threshold)),
    body: [tight(paragraph(tooFew, 'aside'), lines(saved))],
  });
}
