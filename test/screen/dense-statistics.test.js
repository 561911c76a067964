import test from 'ava';
import { range, sum } from '../../dist/base/arrays.js';
import { Draws } from '../../dist/base/draws.js';
import { InputError } from '../../dist/base/errors.js';
import { listImages } from '../../dist/image/list.js';
import { dot } from '../../dist/metrics/vectors.js';
import { loadSurrogate } from '../../dist/models/surrogate.js';
import { setThreads } from '../../dist/native/machine.js';
import { Cholesky, fitDiscriminant, Moments } from '../../dist/screen/dense/discriminant.js';
import { measureStatistics } from '../../dist/screen/dense/measure.js';
import { decodeStatistics, encodeStatistics } from '../../dist/screen/dense/network.js';
import { fixture } from '../helpers/files.js';
import { ENCODER, makePatch, writePhotos } from '../helpers/patch-world.js';

const SIZE = 5;
const largestGap = (actual, expected) => Math.max(...Array.from(actual, (value, i) => Math.abs(value - expected[i])));
const square = (entry) => range(SIZE * SIZE).map((i) => entry(Math.floor(i / SIZE), i % SIZE));

/** Correlated, and far from the origin beside their spread. */
const SAMPLES = range(700).map((row) => {
  const draws = new Draws(row);
  const shared = draws.between(-1, 1);
  return Float32Array.from(range(SIZE), (i) => 1000 * i + i * shared + draws.between(-1, 1));
});
const MEAN = range(SIZE).map((i) => sum(SAMPLES.map((row) => row[i])) / SAMPLES.length);
const COVARIANCE = square(
  (i, j) => sum(SAMPLES.map((row) => (row[i] - MEAN[i]) * (row[j] - MEAN[j]))) / SAMPLES.length,
);

test('moments equal the plain sums, over several blocks and however they arrive', async (t) => {
  const moments = new Moments(SIZE);
  await moments.add(SAMPLES.slice(0, 3));
  await moments.spread();
  await moments.add(SAMPLES.slice(3));
  const { mean, covariance } = await moments.spread();
  t.true(largestGap(mean, MEAN) < 1e-6 && largestGap(covariance, COVARIANCE) < 1e-4);
  moments[Symbol.dispose]();
});

test('a Cholesky factor solves and whitens', async (t) => {
  const factor = await Cholesky.of(Float64Array.from(COVARIANCE));
  const solved = factor.solve(Float64Array.of(1, 2, 3, 4, 5));
  const back = range(SIZE).map((i) => sum(range(SIZE).map((j) => COVARIANCE[i * SIZE + j] * solved[j])));
  t.true(largestGap(back, [1, 2, 3, 4, 5]) < 1e-9);

  const w = await factor.whitening();
  const whitened = square((a, b) =>
    sum(square((i, j) => w[i * SIZE + a] * COVARIANCE[i * SIZE + j] * w[j * SIZE + b])),
  );
  t.true(
    largestGap(
      whitened,
      square((i, j) => Number(i === j)),
    ) < 1e-5,
  );
  await t.throwsAsync(Cholesky.of(Float64Array.of(1, 2, 2, 1)), { message: /positive definite/ });
});

test('the direction scores the mean patch 1, and slights what harmless stickers share with patches', async (t) => {
  const spread = (...mean) => ({
    mean: Float64Array.from(mean),
    covariance: Float64Array.from(square((i, j) => Number(i === j && i < 4))),
  });
  const classes = { photo: spread(0, 0, 0, 0, 7), sticker: spread(6, 0, 0, 0, 7), patch: spread(6, 6, 0, 0, 7) };
  const { mean, direction, whitening } = await fitDiscriminant(classes, [2, 4]);
  const score = (name) =>
    dot(
      direction,
      mean.map((value, i) => classes[name].mean[i] - value),
    );
  t.true(Math.abs(score('patch') - 1) < 1e-6);
  t.true(Math.abs(score('sticker')) < 0.1 && Math.abs(score('photo')) < 0.1);
  t.deepEqual([whitening.length, whitening[1], whitening[0] === whitening[3]], [4, 0, true]);
});

test('statistics repeat for a seed, on any number of threads, and belong to one model', async (t) => {
  const [encoder, files] = [await loadSurrogate(ENCODER), await listImages(await writePhotos(range(3)))];
  const measure = (seed) => measureStatistics(encoder, [makePatch(0), makePatch(1)], files, { seed });
  setThreads(1);
  const first = await measure(1);
  setThreads(3);
  t.deepEqual(await measure(1), first);
  t.notDeepEqual(await measure(2), first);
  t.deepEqual(encodeStatistics(decodeStatistics(first, encoder.model)), first);
  const other = await loadSurrogate(fixture('models', 'tiny-dinov2-swiglu'));
  t.throws(() => decodeStatistics(first.subarray(4), other.model), { instanceOf: InputError });
});
