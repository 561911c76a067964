import { createHash } from 'node:crypto';
import test from 'ava';
import { readPixels } from '../../dist/image/pixels.js';
import { dot, norm } from '../../dist/metrics/vectors.js';
import { planFor } from '../../dist/models/preprocessor.js';
import { preprocess, preprocessAdjoint } from '../../dist/native/pixels.js';
import { Tensor } from '../../dist/native/tensor.js';
import { INSTRUCTION_SETS, useMachine } from '../graph/machines.js';
import { randomFloats } from '../graph/numbers.js';
import { fixture } from '../helpers/files.js';
import { referenceOf } from './reference.js';

const RESIZES = referenceOf('resize');
const FILTERS = [1, 2, 3, 4, 5];
const LEVELS = { rescale: 1, mean: [0, 0, 0], deviation: [1, 1, 1] };
const NORMALISED = { rescale: 1 / 255, mean: [0.48, 0.45, 0.4], deviation: [0.2, 0.3, 0.5] };

const size = (height, width) => ({ height, width });
const apply = async (kernel, tensor, plan) => (await kernel([{ tensor, plan }]))[0].floats();

/** [height, width], with how each is resized and cropped. */
const GEOMETRIES = [
  [[43, 67], { resize: size(32, 32), crop: size(32, 32) }],
  [[43, 67], { resize: { shortestEdge: 33 }, crop: size(33, 33) }],
  [[131, 37], { resize: { shortestEdge: 24 }, crop: size(19, 17) }],
  [[9, 14], { resize: { shortestEdge: 35 }, crop: size(35, 35) }],
  [[21, 17], { resize: size(21, 17), crop: size(10, 9) }],
  [[1, 1], { resize: size(5, 5), crop: size(5, 5) }],
];

for (const instructionSet of INSTRUCTION_SETS) {
  test.serial(`resizing equals Pillow's, level for level (${instructionSet})`, async (t) => {
    useMachine(t, { instructionSet });
    t.deepEqual([...new Set(RESIZES.map(({ filter }) => filter))].sort(), FILTERS);
    const images = {};
    for (const { file, width, height, filter, sha256 } of RESIZES) {
      images[file] ??= await readPixels(fixture('images', file));
      const plan = planFor(
        { resize: { height, width }, crop: { height, width }, filter, ...LEVELS },
        images[file].shape,
      );
      const planes = await apply(preprocess, images[file], plan);
      const levels = new Uint8Array(planes.length).map((_, i) => planes[(i % 3) * width * height + Math.floor(i / 3)]);
      const title = `${file} to ${width}×${height} by filter ${filter}`;
      t.true(
        planes.every((level) => level === (level & 255)),
        title,
      );
      t.is(createHash('sha256').update(levels).digest('hex'), sha256, title);
    }
  });

  test.serial(
    `the adjoint satisfies ⟨Ax, y⟩ = ⟨x, Aᵀy⟩, up to the rounding of levels (${instructionSet})`,
    async (t) => {
      useMachine(t, { instructionSet });
      for (const [sides, geometry] of GEOMETRIES) {
        for (const filter of FILTERS) {
          const shape = [...sides, 3];
          const plan = planFor({ ...geometry, filter, ...NORMALISED }, shape);
          // The map is affine and clips, so x is a change to a grey image that no filter's overshoot takes out of range.
          const x = randomFloats(sides[0] * sides[1] * 3, filter, -50, 50).map(Math.round);
          const run = async (change) =>
            apply(
              preprocess,
              await Tensor.of(
                Uint8Array.from(x, (each) => 128 + change * each),
                shape,
              ),
              plan,
            );
          const grey = await run(0);
          const ax = (await run(1)).map((value, i) => value - grey[i]);
          // With y along Ax the product is large beside the rounding, so that a small error of scale or place shows.
          for (const y of [ax, randomFloats(ax.length, 9)]) {
            const back = await apply(
              preprocessAdjoint,
              await Tensor.of(y, [1, 3, plan.rows.size, plan.columns.size]),
              plan,
            );
            // Two roundings add an error with a deviation of about 0.4 levels to each value. Enlarging repeats the first.
            const repeats = Math.max(1, plan.rows.resized / plan.rows.source);
            const rounding = (4 * 0.4 * Math.sqrt(repeats) * norm(y)) / 255 / Math.min(...NORMALISED.deviation);
            const [left, right] = [dot(ax, y), dot(x, back)];
            t.true(
              Math.abs(left - right) < rounding,
              `[${sides}] by filter ${filter}: ${left} and ${right}, ±${rounding}`,
            );
          }
        }
      }
    },
  );
}

test.serial('a crop is the centre of the whole resize, and pixels outside it get no gradient', async (t) => {
  const tensor = await readPixels(fixture('images', 'wide.jpg'));
  const cropped = planFor({ resize: { shortestEdge: 32 }, crop: size(32, 32), filter: 3, ...LEVELS }, tensor.shape);
  const whole = await apply(
    preprocess,
    tensor,
    planFor({ resize: size(32, 47), crop: size(32, 47), filter: 3, ...LEVELS }, tensor.shape),
  );
  t.deepEqual(
    await apply(preprocess, tensor, cropped),
    whole.filter((_, i) => i % 47 >= 7 && i % 47 < 39),
  );

  const gradient = await apply(
    preprocessAdjoint,
    await Tensor.of(randomFloats(3 * 32 * 32, 1), [1, 3, 32, 32]),
    cropped,
  );
  const columns = (from, to) => gradient.filter((_, i) => (i / 3) % 640 >= from && (i / 3) % 640 < to);
  t.true([...columns(0, 70), ...columns(560, 640)].every((value) => value === 0));
  t.true(columns(100, 520).every((value) => value !== 0));
});
