/** Sets drift's threshold on clean images. */
import { at } from '../../base/arrays.js';
import { Scope } from '../../base/scope.js';
import type { TaskOptions } from '../../base/task.js';
import { toPixels } from '../../image/pixels.js';
import { falsePositiveThreshold } from '../../metrics/detection.js';
import type { Tensor } from '../../native/tensor.js';
import type { NoiseThreshold } from '../database/format.js';
import { Intake, type LeftOut } from '../intake.js';
import { CHANGE, type DriftMeter } from './drift.js';

export interface CleanImages {
  readonly files: readonly string[];
  /** The flag that named them, for messages. */
  readonly flag: string;
  /** The `photoDigest` of each query that the threshold will be tested on. These must not set it. */
  readonly queries?: ReadonlySet<string> | undefined;
}

export interface NoiseCalibration {
  readonly calibration: NoiseThreshold;
  readonly scored: readonly { readonly file: string; readonly score: number }[];
  readonly leftOut: LeftOut;
}

export async function calibrateDrift(
  meter: DriftMeter,
  { files, flag, queries }: CleanImages,
  rate: number,
  task: TaskOptions,
): Promise<NoiseCalibration> {
  const intake = new Intake([], task, queries);
  const scored: { file: string; score: number }[] = [];
  for await (const batch of intake.batches(files, 'Calibrating')) {
    using scope = new Scope();
    const pictures: Tensor[] = [];
    for (const { picture } of batch) pictures.push(scope.own(await toPixels(picture)));
    const scores = await meter.scores(pictures);
    scored.push(...batch.map(({ file }, index) => ({ file, score: at(scores, index) })));
  }
  intake.checkEnough(flag, scored.length);
  intake.announce();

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
  };
  return { calibration, scored, leftOut: intake.leftOut };
}
