import test from 'ava';
import { range } from '../../dist/base/arrays.js';
import {
  accumulate,
  addNoise,
  drawSquare,
  largestDifference,
  realStep,
  rmsDifference,
  signStep,
  sizedChange,
  startChange,
} from '../../dist/native/pixels.js';
import { Tensor } from '../../dist/native/tensor.js';
import { INSTRUCTION_SETS, useMachine } from '../graph/machines.js';
import { bytesOf, randomFloats, randomLevels, relativeError } from '../graph/numbers.js';

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const magnitude = (values) => values.reduce((total, value) => total + Math.abs(value), 0);

function expectedStep({ original, gradient, current, step, epsilon }) {
  return current.map((level, i) => {
    const moved = level - step * (Math.sign(gradient[i]) || 0);
    return clamp(clamp(moved, original[i] - epsilon, original[i] + epsilon), 0, 255);
  });
}

/** Steps a batch of plain arrays. */
async function stepped(items) {
  const native = await Promise.all(
    items.map(async (item) => ({
      ...item,
      original: await Tensor.of(item.original),
      gradient: await Tensor.of(item.gradient),
      current: await Tensor.of(item.current),
    })),
  );
  const sums = await signStep(native);
  return Promise.all(
    native.map(async ({ current, original }, i) => ({
      sum: sums[i],
      levels: await current.levels(),
      original: await original.levels(),
    })),
  );
}

for (const instructionSet of INSTRUCTION_SETS) {
  test.serial(`a batch of sign steps equals the plain formula (${instructionSet})`, async (t) => {
    useMachine(t, { instructionSet, threads: 2 });
    const items = [1, 15, 33, 64, 1000, 70_001].flatMap((length) =>
      [
        [1, 8],
        [3, 2],
        [0, 4],
        [2, 0],
        [200, 100],
        [255, 255],
      ].map(([step, epsilon]) => {
        const original = randomLevels(length, 1);
        const offsets = randomFloats(length, 2, -epsilon, epsilon);
        const current = original.map((level, i) => clamp(level + Math.round(offsets[i]), 0, 255));
        return { original, current, step, epsilon, gradient: randomFloats(length, 3 + step) };
      }),
    );
    for (const [index, { sum, levels, original }] of (await stepped(items)).entries()) {
      const item = items[index];
      const title = `${levels.length} levels, step ${item.step}, ε ${item.epsilon}`;
      t.true(bytesOf(levels).equals(expectedStep(item)), title);
      t.true(bytesOf(original).equals(item.original), title);
      t.true(Math.abs(sum / magnitude(item.gradient) - 1) < 1e-4, title);
    }
  });

  test.serial(`steps stop at ε and at the ends of the range (${instructionSet})`, async (t) => {
    useMachine(t, { instructionSet });
    const original = Uint8Array.from(range(256));
    for (const sign of [1, -1]) {
      const item = { original: await Tensor.of(original), current: await Tensor.of(original), step: 3, epsilon: 8 };
      const gradient = await Tensor.of(new Float32Array(256).fill(sign));
      for (let step = 0; step < 5; step++) await signStep([{ ...item, gradient }]);
      t.deepEqual(
        await item.current.levels(),
        original.map((level) => clamp(level - 8 * sign, 0, 255)),
      );
      t.is(await largestDifference(item.original, item.current), 8);
    }
  });

  test.serial(`a zero or NaN gradient moves nothing, and shows in the sum (${instructionSet})`, async (t) => {
    useMachine(t, { instructionSet });
    const grey = new Uint8Array(67).fill(100);
    const ones = new Float32Array(67).fill(1);
    const gradients = [
      [ones.map(() => 0), 0],
      [ones.map(() => -0), 0],
      [ones.map(() => Number.NaN), Number.NaN],
      [ones.with(3, Number.NaN), Number.NaN],
      [ones.with(66, Number.NaN), Number.NaN],
      [ones.with(3, -Infinity), Infinity],
      [ones, 67],
    ];
    const items = gradients.map(([gradient]) => ({ original: grey, current: grey, gradient, step: 2, epsilon: 8 }));
    const results = await stepped(items);
    t.deepEqual(
      results.map(({ sum }) => sum),
      gradients.map(([, sum]) => sum),
    );
    t.deepEqual(
      results.map(({ levels }) => levels),
      items.map(expectedStep),
    );
  });

  test.serial(
    `accumulate keeps a share of the sum, and can scale the term to a mean of 1 (${instructionSet})`,
    async (t) => {
      useMachine(t, { instructionSet });
      const [before, term] = [randomFloats(70_001, 1), randomFloats(70_001, 2)];
      for (const unit of [false, true]) {
        const sum = await Tensor.of(before);
        await accumulate([{ sum, term: await Tensor.of(term), keep: 0.9, unit }]);
        const scale = unit ? term.length / magnitude(term) : 1;
        t.true(
          relativeError(
            await sum.floats(),
            before.map((value, i) => 0.9 * value + scale * term[i]),
          ) < 1e-4,
        );
      }
    },
  );
}

const noisy = async (levels, epsilon, seed) => (await addNoise(await Tensor.of(levels), epsilon, seed)).levels();

test.serial('noise is spread evenly from -ε to ε', async (t) => {
  const counts = new Map();
  for (const level of await noisy(new Uint8Array(170_000).fill(100), 8, 1))
    counts.set(level, (counts.get(level) ?? 0) + 1);
  t.deepEqual(
    [...counts.keys()].sort((a, b) => a - b),
    range(17).map((index) => 92 + index),
  );
  // Each count has a deviation of about 100.
  for (const count of counts.values()) t.true(Math.abs(count - 10_000) < 500);
});

test.serial('noise is clipped to the range, and does not wrap', async (t) => {
  const original = new Uint8Array(1000).map((_, i) => (i % 2) * 255);
  const changes = Array.from(await noisy(original, 8, 1), (level, i) => Math.abs(level - original[i]));
  t.is(Math.max(...changes), 8);
  t.deepEqual(await noisy(original, 0, 1), original);
});

test.serial('noise depends on the seed, and not on the threads', async (t) => {
  const original = randomLevels(200_000, 1);
  useMachine(t, { threads: 1 });
  const first = bytesOf(await noisy(original, 8, 5));
  useMachine(t, { threads: 3 });
  t.true(first.equals(await noisy(original, 8, 5)));
  t.false(first.equals(await noisy(original, 8, 6)));
  t.false(first.equals(await noisy(original, 8, 5 + 2 ** 32)));
});

test('a real-valued step adds up fractions of a level, and its image is the rounded change within ε and 0..255', async (t) => {
  const original = await Tensor.of(Uint8Array.of(100, 100, 100, 0, 255, 7), [1, 2, 3]);
  const gradient = await Tensor.of(Float32Array.of(-1, 2, 0, 1, -1, Number.NaN), [1, 2, 3]);
  const [current] = await Tensor.copies([original]);
  const change = await startChange(original, current, 0, 0);
  const stepped = async (step, inertia = 0) => {
    await realStep([{ original, gradient, change, current, step, epsilon: 2, inertia }]);
    return [...(await current.levels())];
  };
  t.deepEqual(await stepped(0.375), [100, 100, 100, 0, 255, 7]);
  t.deepEqual(await stepped(0.375), [101, 99, 100, 0, 255, 7]);
  await stepped(1, 0.25);
  t.is((await change.floats())[0], 0.75 + 0.75 + 0.375 / 4);
  t.deepEqual(await stepped(9), [102, 98, 100, 0, 255, 7]);
  t.deepEqual([...(await change.floats()).subarray(0, 6)], [2.5, -2.5, 0, -0.5, 0.5, 0]);

  const grey = await Tensor.of(new Uint8Array(3000).fill(128), [10, 100, 3]);
  const noise = (await (await startChange(grey, grey, 4, 1)).floats()).subarray(0, 3000);
  t.true(Math.min(...noise) >= -4 && Math.max(...noise) <= 4 && Math.abs(magnitude(noise) / 3000 - 2) < 0.1);
});

test('a change of a given size moves the steepest values first, breaks ties, and stays within 0..255', async (t) => {
  const sized = async (levels, slopes, squares, epsilon = 255) => {
    const shape = [1, levels.length / 3, 3];
    const original = await Tensor.of(Uint8Array.from(levels), shape);
    const [current] = await Tensor.copies([original]);
    const size = Math.sqrt((squares + 0.01) / levels.length);
    const reached = await sizedChange(
      original,
      await Tensor.of(Float32Array.from(slopes), shape),
      size,
      epsilon,
      current,
    );
    t.is(await rmsDifference(original, current), reached);
    t.true(reached <= size);
    return [...(await current.levels())].map((level, place) => level - levels[place]);
  };
  const [levels, slopes] = [
    [100, 100, 100, 0, 255, 7],
    [-5, 3, 2, 9, -9, 0],
  ];
  t.deepEqual(await sized(levels, slopes, 0), [0, 0, 0, 0, 0, 0]);
  t.deepEqual(await sized(levels, slopes, 1), [1, 0, 0, 0, 0, 0]);
  t.deepEqual(await sized(levels, slopes, 3), [1, -1, -1, 0, 0, 0]);
  t.deepEqual(await sized(levels, slopes, 38), [5, -3, -2, 0, 0, 0]);
  t.deepEqual(await sized(levels, slopes, 1e6), [155, -100, -100, 0, 0, 0]);
  t.deepEqual(await sized(levels, slopes, 38, 2), [2, -2, -2, 0, 0, 0]);
  t.deepEqual(await sized([9, 9, 9], [1, 1, 1], 2), [-1, -1, 0]);
  t.deepEqual(await sized([9, 9, 9], [0, Number.NaN, 0], 2), [0, 0, 0]);
});

test('a square moves each channel of its box by ε, and nothing else', async (t) => {
  const grey = await Tensor.of(new Uint8Array(3 * 4 * 20).fill(128), [4, 20, 3]);
  for (const striped of [false, true]) {
    const [drawn] = await drawSquare([
      { original: grey, current: grey, box: [2, 1, 16, 2], epsilon: 5, seed: 3, striped },
    ]);
    const levels = await drawn.levels();
    const pixels = range(80).map((at) => [...levels.subarray(3 * at, 3 * at + 3)]);
    const isInside = (at) => at % 20 >= 2 && at % 20 < 18 && at >= 20 && at < 60;
    t.true(pixels.every((pixel, at) => pixel.every((level) => Math.abs(level - 128) === (isInside(at) ? 5 : 0))));
    t.is(new Set(pixels.filter((_, at) => isInside(at)).map(String)).size > 1, striped);
    t.deepEqual(pixels.slice(20, 40), pixels.slice(40, 60));
  }
});
