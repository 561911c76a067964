/** Expectation over transformation (EOT): one input's loss is summed over a batch of random views of it. */
import { at, chunks, range, sum } from '../../base/arrays.js';
import type { ItemGradient, Stage } from '../../graph/stage.js';
import { accumulate } from '../../native/pixels.js';
import { Tensor } from '../../native/tensor.js';
import type { Objective } from '../descent.js';

/** Gives each input to `stage` `batch` times over, side by side. Its output has a row for each time. */
export function repeated(stage: Stage, batch: number): Stage {
  return async (inputs, scope) => {
    const copies = inputs.flatMap((input) => new Array<Tensor>(batch).fill(input));
    const { outputs, pullBack } = await stage(copies, scope);
    const rows = await Promise.all(outputs.map((tensor) => tensor.floats()));
    return {
      outputs: await Promise.all(chunks(rows, batch).map(async (own) => scope.own(await Tensor.ofRows(own)))),
      async pullBack(outputGradients) {
        const spread: ItemGradient[] = [];
        for (const output of outputGradients) {
          for (const [time, row] of (await output.tensor.rows()).entries()) {
            const item = output.item * batch + time;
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
    const gradient = new Float32Array(output.length);
    for (const [row, value] of rows.entries()) gradient.set(value.gradient, row * length);
    return { loss: sum(rows.map(({ loss }) => loss)), gradient };
  };
}

/** Changes nothing, and scales the gradient to a mean magnitude of 1. Two models' differ by orders of magnitude. */
export const normalizeGradient: Stage = async (inputs, scope) => ({
  outputs: inputs,
  async pullBack(outputGradients) {
    const scaled = scope.ownAll(await Tensor.copies(outputGradients.map(({ tensor }) => tensor)));
    await accumulate(
      outputGradients.map(({ tensor }, place) => ({ sum: at(scaled, place), term: tensor, keep: 0, unit: true })),
    );
    return scaled;
  },
});
