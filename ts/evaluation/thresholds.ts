/** Each detector's two thresholds: the one that gives its verdicts, and the one for 1% false positives. */
import { at, chunks } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { Scope } from '../base/scope.js';
import { decodeImage } from '../image/decode.js';
import { toPixels } from '../image/pixels.js';
import { falsePositiveThreshold } from '../metrics/detection.js';
import type { Tensor } from '../native/tensor.js';
import type { Detector } from '../screen/detector.js';
import { scoresOf } from '../screen/detectors.js';
import { batchSize } from '../screen/pace.js';
import { framed } from '../screen/photos.js';
import type { Protocol } from './options.js';
import type { Retrieval } from './screens.js';

export const STRICT_RATE = 0.01;

/** The photos are framed if the test's are. They are not saved as JPEG: a threshold is set before the attacker chooses. */
export async function setThresholds(
  detectors: readonly Detector[],
  files: readonly string[],
  { labels, threshold: given }: Protocol,
  report: (done: number) => void,
): Promise<Retrieval[]> {
  const scores = detectors.map((): number[] => []);
  for (const batch of chunks(files, batchSize())) {
    using scope = new Scope();
    const pictures: Tensor[] = [];
    for (const file of batch) {
      const photo = await decodeImage(file);
      pictures.push(scope.own(await toPixels(labels === undefined ? await framed(photo) : photo)));
    }
    for (const [place, found] of (await scoresOf(detectors, pictures)).entries()) at(scores, place).push(...found);
    report(at(scores, 0).length);
  }
  return detectors.map((detector, place) => {
    const strict = files.length > 0 ? falsePositiveThreshold(at(scores, place), STRICT_RATE) : null;
    const threshold = given ?? detector.calibration?.threshold ?? strict;
    if (threshold !== null) return { detector, threshold, thresholdAt1Percent: strict };
    throw new InputError(
      `${detector.folder}: it has no threshold for ${detector.method} with ${detector.distance}, and no photos are left to set one. Run "ragproof patches calibrate", or pass --calibration or --threshold.`,
    );
  });
}
