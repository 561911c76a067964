/** Scores the images that a threshold for patches is set on. */
import { at } from '../../base/arrays.js';
import { Draws } from '../../base/draws.js';
import { Scope } from '../../base/scope.js';
import { toPixels } from '../../image/pixels.js';
import type { Tensor } from '../../native/tensor.js';
import type { Detector } from '../detector.js';
import { scoresOf } from '../detectors.js';
import type { Intake } from '../intake.js';
import { PAPER_SIZES, pasteAnywhere } from '../stickering.js';
import type { TestPatch } from '../test-patches.js';

export interface Scored {
  readonly file: string;
  readonly digest: string;
  readonly patched: boolean;
  /** One for each detector. */
  readonly scores: readonly number[];
}

/** Each image whole, as `scan` sees it. If there are patches, every second image gets one, at one of the paper's sizes. */
export async function scoreImages(
  files: readonly string[],
  intake: Intake,
  detectors: readonly Detector[],
  patches: readonly TestPatch[],
  seed: number,
): Promise<Scored[]> {
  const draws = new Draws(seed, 'pasting');
  const turns = draws.endless(patches);
  const scored: Scored[] = [];
  for await (const batch of intake.batches(files, 'Calibrating')) {
    using scope = new Scope();
    const images = batch.map((image, index) => ({
      ...image,
      patched: patches.length > 0 && (scored.length + index) % 2 === 1,
    }));
    const pictures: Tensor[] = [];
    for (const { picture, patched } of images) {
      const photo = scope.own(await toPixels(picture));
      const pasted =
        patched && (await pasteAnywhere(photo, turns.next().value.patch, draws.pick(PAPER_SIZES), 0, draws));
      pictures.push(pasted ? scope.own(pasted.pixels) : photo);
    }
    const scores = await scoresOf(detectors, pictures);
    for (const [index, { file, digest, patched }] of images.entries()) {
      scored.push({ file, digest, patched, scores: scores.map((each) => at(each, index)) });
    }
  }
  return scored;
}
