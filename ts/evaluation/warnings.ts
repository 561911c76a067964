/** Reasons to doubt an evaluation's figures. */
import { imagesNeeded } from '../metrics/detection.js';
import type { DefenceResult, PhotoCounts } from '../report/evaluation/types.js';
import { counted, percent } from '../report/format.js';
import type { Retrieval } from './screens.js';
import { STRICT_RATE } from './thresholds.js';

export function warningsOf(
  { calibration }: PhotoCounts,
  defences: readonly DefenceResult[],
  retrievals: readonly Retrieval[],
): string[] {
  const warnings: string[] = [];
  if (
    retrievals.some(
      ({ detector: { calibration }, threshold }) => calibration?.provisional && calibration.threshold === threshold,
    )
  ) {
    warnings.push(
      'The database\'s threshold is provisional, from a few photos. Set it with "ragproof patches calibrate".',
    );
  }
  if (calibration === 0) {
    warnings.push(
      'No photos set a threshold for 1% false positives. That takes about 300 in --images, besides those of the test.',
    );
  } else if (calibration < imagesNeeded(STRICT_RATE)) {
    warnings.push(
      `The threshold for 1% false positives rests on ${counted(calibration, 'photo')}, and needs about 300.`,
    );
  }
  for (const { name, clean, patched } of defences) {
    if (!clean) continue;
    const strict = clean.flaggedAt1Percent;
    if (strict && strict.low > STRICT_RATE) {
      warnings.push(
        `${name}: the threshold for 1% flags ${percent(strict.value)} of the test's clean photos, so detection at it is flattered.`,
      );
    }
    const undetermined = patched.reduce(
      (total, group) => total + (group.by === 'all' ? group.undetermined : 0),
      clean.undetermined,
    );
    if (undetermined > 0) {
      warnings.push(
        `${name}: ${counted(undetermined, 'image')} got no verdict. They count against accuracy, and are not in the ROC curve.`,
      );
    }
  }
  return warnings;
}
