/** Algorithm 2: search the patch database, and let a judge, if there is one, decide. */
import { at } from '../base/arrays.js';
import { sidesOf } from '../native/pixels.js';
import type { Tensor } from '../native/tensor.js';
import type { Judge } from './judge/judge.js';
import { type Detector, distinctNeighbours, type Finding, suspects } from './method.js';
import type { Screening } from './verdict.js';

const NEAREST = 3;
const VERDICTS = { yes: 'attacked', no: 'clean', undetermined: 'undetermined' } as const;

/** It owns neither the detector nor the judge. */
export class Screener {
  constructor(
    readonly detector: Detector,
    readonly threshold: number,
    readonly judge?: Judge | undefined,
  ) {}

  /** The verdict for what `detector.match` found in `image` at this threshold. */
  async decide(image: Tensor, finding: Finding, signal?: AbortSignal): Promise<Screening> {
    signal?.throwIfAborted();
    const { detector, threshold } = this;
    const retrieved: Screening = {
      verdict: finding.regions.length > 0 ? 'attacked' : 'clean',
      checked: ['patch'],
      found: finding.regions.length > 0 ? ['patch'] : [],
      score: finding.best.score,
      threshold,
      boxes: finding.regions.map(({ box }) => box),
      ...sidesOf(image.shape),
      method: detector.method,
      nearest: distinctNeighbours(suspects(finding))
        .slice(0, NEAREST)
        .map(({ patch, similarity }) => {
          const { name, family } = at(detector.patches, patch);
          return { name, family, similarity };
        }),
    };
    const ruling = await this.judge?.rule(image, finding, detector, signal);
    if (!ruling) return retrieved;
    const { judgement, boxes } = ruling;
    if (judgement.uncalibrated) return { ...retrieved, vlm: judgement };
    const checked = judgement.answer === 'undetermined' ? retrieved.checked : ([...retrieved.checked, 'vlm'] as const);
    const found = judgement.answer === 'yes' ? (['patch'] as const) : [];
    return { ...retrieved, verdict: VERDICTS[judgement.answer], checked, found, boxes, vlm: judgement };
  }
}
