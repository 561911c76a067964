import { imagesNeeded, type Rate, vouchedRate } from '../metrics/detection.js';
import type { CalibratedThreshold, CalibrationResult } from '../screen/calibrate.js';
import { KIND_NAMES } from '../screen/image-kind.js';
import { type JudgeCalibration, judgeName, lostPatches } from '../screen/judge/calibration.js';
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

function thresholdBlock({ method, retriever, mostly, asked }: CalibrationResult, found: CalibratedThreshold): Block {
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
    ...(mostly && mostly !== 'photo'
      ? [`Most are ${KIND_NAMES[mostly]}. The threshold applies to every image, so scan photos with another --db.`]
      : []),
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

/** A sure model's threshold lies so near 1 that four digits would round it to 1. */
export function probabilityText(threshold: number): string {
  return threshold > 0.999 ? String(Number(threshold.toFixed(10))) : thresholdText(threshold);
}

/** What a judge's threshold was set for, as in "1% misses on 300 patched images". */
export function judgeAim({ falsePositiveRate, missRate, cleanImages, patchedImages }: JudgeCalibration): string {
  if (missRate !== null) return `${share(missRate)} misses on ${counted(patchedImages, 'patched image')}`;
  const aim = falsePositiveRate === null ? "the ROC curve's best point" : `${share(falsePositiveRate)} false positives`;
  return `${aim} on ${counted(cleanImages, 'clean image')}`;
}

function judgeBlock(judge: NonNullable<CalibrationResult['judge']>, found: CalibratedThreshold): Block {
  const { threshold, auc, cleanFlagged, cleanImages, patchedFlagged, patchedImages, unanswered, unfit } = judge;
  const before = found.previous === null ? '' : ` It was ${probabilityText(found.previous)}.`;
  const sentences = [
    `It says yes to ${decimal(cleanFlagged)} of these ${counted(cleanImages, 'clean image')} and ${decimal(patchedFlagged)} of ${decimal(patchedImages)} patched ones (AUC ${auc.toFixed(3)}).`,
    judge.ask === 'always'
      ? `On new images like them, expect ${between(found.falsePositives, share)} false positives (95% interval).`
      : 'In a scan it sees only what the database flags, and may clear those harmless images less often.',
    unanswered > 0 && `Left out: ${counted(unanswered, 'reply', 'replies')} with no probability.`,
    unfit ? `A scan will refuse this judge, since ${unfit}` : lostPatches(judge),
  ];
  return tight(
    lines(
      `${judgeName(judge)}:`,
      `Threshold ${probabilityText(threshold)} on the probability of yes, for ${judgeAim(judge)}.${before}`,
    ),
    paragraph(sentences.filter(Boolean).join(' '), 'aside'),
  );
}

function tooFew(rate: number | null, images: number): string {
  if (rate === null || images >= imagesNeeded(rate)) return '';
  return `Too few images: ${share(rate)} needs about ${rounded(imagesNeeded(rate))}, and ${decimal(images)} can vouch only for ${share(vouchedRate(images))}. Add more, and calibrate again.`;
}

export function calibrationText(result: CalibrationResult): string {
  const { db, asked, cleanImages, patchedImages, thresholds, judge } = result;
  const few = asked ? tooFew(asked.rate, cleanImages) : tooFew(judge?.missRate ?? null, patchedImages);
  const use = ` Pass that as --db${judge ? ' with the same judge and flags' : ''}, and log what it flags before you block anything.`;
  return toTerminal({
    header: thresholds.map((each) => (judge ? judgeBlock(judge, each) : thresholdBlock(result, each))),
    body: [tight(paragraph(few, 'aside'), lines(`Saved in ${db}.${judge?.unfit ? '' : use}`))],
  });
}
