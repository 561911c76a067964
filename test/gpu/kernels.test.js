/** Each call gives on a GPU what it gives on the host, and a tensor's copies never go stale. */
import test from 'ava';
import { product } from '../../dist/base/arrays.js';
import { emulateGpu } from '../../dist/native/gpu/open.js';
import { crop, paste, pasteAdjoint, patchStep } from '../../dist/native/patches.js';
import {
  accumulate,
  cropAdjoint,
  fit,
  fitAdjoint,
  median,
  preprocess,
  preprocessAdjoint,
  signStep,
} from '../../dist/native/pixels.js';
import { Tensor } from '../../dist/native/tensor.js';
import { VectorIndex } from '../../dist/native/vector-index.js';
import { randomFloats, randomLevels, relativeError } from '../graph/numbers.js';
import { gpu, usedBy } from './device.js';

/** Makers of tensors that lie only at `place`. */
function makersOn(place) {
  let seed = 0;
  const placed = async (values, shape) => {
    const tensor = await Tensor.of(values, shape);
    await tensor.bring(place);
    tensor.keepOnly(place);
    return tensor;
  };
  return {
    floats: (...shape) => placed(randomFloats(product(shape), ++seed, 0, 200), shape),
    levels: (...shape) => placed(randomLevels(product(shape), ++seed), shape),
  };
}

const axis = (source) => ({ source, resized: 12, start: 2, size: 8 });
const plan = {
  filter: 3,
  rows: axis(20),
  columns: axis(30),
  rescale: 1 / 255,
  mean: [0.5, 0.4, 0.3],
  deviation: [0.2, 0.3, 0.4],
};
const [box, whole] = [[3, 2, 9, 7], { width: 30, height: 20 }];
const fitting = { source: { width: 11, height: 13 }, whole, box, filter: 2 };
const placement = { x: 14, y: 9, width: 11, height: 9, angle: 0.4 };
const sticker = async ({ floats, levels }) => ({ levels: await floats(6, 5, 3), mask: await levels(6, 5) });

/** By the type of what they give. */
const CALLS = {
  levels: {
    copies: async ({ levels }) => Tensor.copies([await levels(5, 7)]),
    crop: async ({ levels }) => crop([{ tensor: await levels(20, 30, 3), box }]),
    fit: async ({ levels }) => fit([{ ...fitting, tensor: await levels(13, 11, 3) }]),
    paste: async (make) => paste([{ photo: await make.levels(20, 30, 3), sticker: await sticker(make), placement }]),
    async signStep({ floats, levels }) {
      const [original, current, gradient] = [await levels(99), await levels(99), await floats(99)];
      // The same image twice in one batch takes both steps.
      await signStep([3, 4].map((step) => ({ original, current, gradient, step, epsilon: 90 })));
      return [current];
    },
  },
  floats: {
    preprocess: async ({ levels }) => preprocess([{ tensor: await levels(20, 30, 3), plan }]),
    preprocessAdjoint: async ({ floats }) => preprocessAdjoint([{ tensor: await floats(1, 3, 8, 8), plan }]),
    cropAdjoint: async ({ floats }) => cropAdjoint([{ seed: await floats(7, 9, 3), box, whole }]),
    fitAdjoint: async ({ floats }) => fitAdjoint([{ ...fitting, tensor: await floats(20, 30, 3) }]),
    pasteAdjoint: async (make) =>
      pasteAdjoint([{ photo: await make.floats(20, 30, 3), sticker: await sticker(make), placement }]),
    async accumulate({ floats }) {
      const sum = await floats(99);
      await accumulate([{ sum, term: await floats(99), keep: 0.5, unit: true }]);
      return [sum];
    },
    async patchStep(make) {
      const step = {
        ...(await sticker(make)),
        gradient: await make.floats(6, 5, 3),
        moments: await make.floats(2, 6, 5, 3),
      };
      await patchStep([{ ...step, rule: { optimizer: 'adam', rate: 9, momentum: 0.5, smooth: 1, taken: 2 } }]);
      return [step.levels, step.moments];
    },
  },
};

for (const [type, calls] of Object.entries(CALLS)) {
  for (const [name, call] of Object.entries(calls)) {
    test.serial(`${name} runs where its tensors lie`, async (t) => {
      const [here, there] = [await call(makersOn(undefined)), await call(makersOn(gpu))];
      for (const [index, tensor] of there.entries()) {
        t.is(tensor.place, gpu);
        t.is(here[index].place, undefined);
        t.deepEqual(tensor.shape, here[index].shape);
        t.true(relativeError(await tensor[type](), await here[index][type]()) <= (type === 'levels' ? 0 : 1e-5));
      }
    });
  }
}

test.serial('an image follows its gradient there, and each read sees the latest step', async (t) => {
  const [original, current] = [await Tensor.of(Uint8Array.of(100, 100)), await Tensor.of(Uint8Array.of(100, 100))];
  const step = async (place) =>
    signStep([{ original, current, gradient: await makersOn(place).floats(2), step: 1, epsilon: 9 }]);
  for (const [taken, place] of [gpu, gpu, undefined, gpu, undefined].entries()) {
    await step(place);
    t.is(current.place, place);
    t.deepEqual([...(await current.levels())], [99 - taken, 99 - taken]);
  }
});

test.serial('a call with no kernel there fetches its tensors, once for all who ask', async (t) => {
  const [image, same] = [await makersOn(gpu).levels(9, 9, 3), await makersOn(undefined).levels(9, 9, 3)];
  let made;
  const { downloaded } = await usedBy(async () => {
    made = await Promise.all([median([image], 3), median([image, image], 3)]);
  });
  t.is(downloaded, 9 * 9 * 3);
  t.deepEqual(await made[0][0].levels(), await (await median([same], 3))[0].levels());
});

test.serial('a tensor that is disposed of in mid-copy leaves nothing there', async (t) => {
  const used = await usedBy(async () => {
    const tensor = await Tensor.of(new Float32Array(100));
    const bringing = tensor.bring(gpu);
    tensor[Symbol.dispose]();
    await t.throwsAsync(bringing, { message: /disposed/ });
  });
  t.like(used, { held: 0, uploaded: 400 });
});

async function indexOn(on) {
  const index = new VectorIndex(24);
  await index.add(await Tensor.of(randomFloats(3000 * 24, 1), [3000, 24]));
  if (on) await index.searchOn(on);
  return () => index.search([randomFloats(24, 2), randomFloats(24, 3)], 10, 0);
}

test.serial("an exact search there gives the CPU's matches, and leaves the GPU where memory is short", async (t) => {
  const expected = await (await indexOn())();
  const launchesOf = async (search, on) =>
    (await usedBy(async () => t.deepEqual(await search(), expected), on)).launches;
  t.is(await launchesOf(await indexOn(gpu), gpu), 3);

  // The vectors take 288,000 bytes.
  const [small, larger] = [await emulateGpu({ memory: 1e6 }), await emulateGpu({ memory: 2e6 })];
  t.is(await launchesOf(await indexOn(small), small), 0);
  const search = await indexOn(larger);
  t.is(await launchesOf(search, larger), 3);
  const rest = await Tensor.of(new Uint8Array(1.7e6));
  await rest.bring(larger);
  t.is(await launchesOf(search, larger), 0);
  rest[Symbol.dispose]();
  t.is(larger.usage().held, 0);
});
