/** Expectation over transformation: one patch is judged on a batch of views, drawn anew at each step. */
import { at, chunks, range, sum } from '../../base/arrays.js';
import type { Draws } from '../../base/draws.js';
import type { Seeded, Stage } from '../../graph/stage.js';
import { sidesOf } from '../../native/filters.js';
import { crop } from '../../native/patches.js';
import { accumulate } from '../../native/pixels.js';
import { placeOf } from '../../native/placing.js';
import { Tensor } from '../../native/tensor.js';
import { FRAME, printedLook, randomPlacement } from '../../screen/placement.js';
import type { Objective } from '../descent.js';
import { pasteStage } from './canvas.js';
import type { PatchRecipe } from './options.js';

/** Pastes each input somewhere on a `window` pixels wide crop of the next framed photo. */
export function randomViews(
  photos: readonly Tensor[],
  mask: Tensor,
  { size, scale, turn, print, window }: PatchRecipe,
  draws: Draws,
): Stage {
  const stream = draws.endless(photos);
  const corner = (): number => draws.whole(0, FRAME - window);
  return pasteStage(async (inputs, scope) => {
    const boxes = inputs.map(() => ({
      tensor: stream.next().value,
      box: [corner(), corner(), window, window] as const,
    }));
    return scope.ownAll(await crop(boxes, placeOf(inputs))).map((photo, item) => {
      const levels = at(inputs, item);
      // A size is relative to the photo's side, and the patch must not shrink with the crop.
      const drawn = (size * draws.between(1 - scale, 1 + scale) * FRAME) / window;
      const placement = randomPlacement(draws, sidesOf(photo.shape), sidesOf(levels.shape), drawn, turn);
      return { photo, sticker: { levels, mask }, placement, look: print > 0 ? printedLook(draws, print) : undefined };
    });
  });
}

/** Gives each input to `stage` `batch` times over, side by side. Its output has a row for each time. */
export function repeated(stage: Stage, batch: number): Stage {
  return async (inputs, scope) => {
    const copies = inputs.flatMap((input) => new Array<Tensor>(batch).fill(input));
    const { outputs, pullBack } = await stage(copies, scope);
    const rows = await Promise.all(outputs.map((tensor) => tensor.floats()));
    return {
      outputs: await Promise.all(chunks(rows, batch).map(async (own) => scope.own(await Tensor.ofRows(own)))),
      async pullBack(seeds) {
        const spread: Seeded[] = [];
        for (const seed of seeds) {
          for (const [time, row] of (await seed.tensor.rows()).entries()) {
            const item = seed.item * batch + time;
            spread.push({ item, tensor: scope.own(await Tensor.of(row, at(outputs, item).shape)) });
          }
        }
        const gradients = chunks(await pullBack(spread), batch);
        for (let time = 1; time < batch; time++) {
          await accumulate(gradients.map((own) => ({ sum: at(own, 0), term: at(own, time), keep: 1, unit: false })));
        }
        return gradients.map((own) => at(own, 0));
      },
    };
  };
}

/** The sum of an objective over the rows of `repeated`. */
export function overRows(objective: Objective, batch: number): Objective {
  return async (output) => {
    const length = output.length / batch;
    const rows = await Promise.all(
      range(batch).map((row) => objective(output.subarray(row * length, (row + 1) * length))),
    );
    const seed = new Float32Array(output.length);
    for (const [row, value] of rows.entries()) seed.set(value.gradient, row * length);
    return { loss: sum(rows.map(({ loss }) => loss)), gradient: seed };
  };
}

/** Changes nothing, and scales the gradient to a mean magnitude of 1. Two models' differ by orders of magnitude. */
export const normalizeGradient: Stage = async (inputs, scope) => ({
  outputs: inputs,
  async pullBack(seeds) {
    const scaled = scope.ownAll(await Tensor.copies(seeds.map(({ tensor }) => tensor)));
    await accumulate(seeds.map(({ tensor }, place) => ({ sum: at(scaled, place), term: tensor, keep: 0, unit: true })));
    return scaled;
  },
});
