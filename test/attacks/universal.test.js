import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import sharp from 'sharp';
import { Perturbation } from '../../dist/attacks/perturbation.js';
import { splitImages } from '../../dist/attacks/training.js';
import { Bandit, fold, repeat } from '../../dist/attacks/universal/learn.js';
import { measure, trainUniversal } from '../../dist/attacks/universal/train.js';
import { Draws } from '../../dist/base/draws.js';
import { listImages } from '../../dist/image/list.js';
import { dot } from '../../dist/metrics/vectors.js';
import { openModelSource } from '../../dist/models/hub/source.js';
import { loadSurrogate } from '../../dist/models/surrogate.js';
import { ragproof } from '../helpers/cli.js';
import { fixture, root, scratch } from '../helpers/files.js';
import { testWith } from '../helpers/needs.js';
import { refuses } from './baseline-files.js';

// The real model is used if it is cached, and never downloaded from here.
process.env.HF_HUB_OFFLINE = '1';
const REAL = 'google/siglip-base-patch16-224';
const cached = await openModelSource(REAL)
  .then((source) => source.path('model.safetensors'))
  .catch(() => undefined);

const PHOTOS = await listImages(join(root, 'demo', 'photos'));
const images = scratch();
for (const [index, photo] of PHOTOS.entries())
  await sharp(photo)
    .resize(48 + index)
    .toFile(join(images, `${index}.png`));

const SURROGATES = ['tiny-siglip', 'tiny-dinov2'].map((name) => fixture('models', name));
const newFile = () => join(scratch(), 'delta.safetensors');
const train = (options) =>
  trainUniversal({ images, out: newFile(), surrogate: SURROGATES, size: 32, tiles: 2, steps: 6, ...options });

// A random network reads a shifted pattern as another pattern, so zooming costs it more than it does a trained one.
for (const [how, times, options] of [
  ['tiled and zoomed', 2, {}],
  ['as X-Transfer trains it, on both surrogates at once', 4, { tiles: 1, zoom: 1, choose: 2, precision: 'float32' }],
]) {
  test(`${how}, it moves held-out photos far more than noise or its own start does`, async (t) => {
    const result = await train({ steps: 160 / (options.choose ?? 1), holdOut: 5, ...options });
    t.like(result, { trainingImages: PHOTOS.length - 5, heldOutImages: 5 });
    t.is(result.surrogates[0].steps + result.surrogates[1].steps, 160);
    const start = await train({ steps: 1, holdOut: 5, ...options });
    for (const [index, { name, cosine, randomCosine }] of result.surrogates.entries()) {
      const untrained = start.surrogates[index].cosine;
      t.log(`${name}: ${cosine} beside ${randomCosine} and ${untrained}`);
      t.true(1 - cosine > times * (1 - Math.min(randomCosine, untrained)), name);
    }
  });
}

test('one seed gives one file, on any number of threads, and another seed another', async (t) => {
  const { digest } = await train({ seed: 3 });
  const flags = ['--images', images, '--surrogate', SURROGATES.join(), '--size', '32', '--tiles', '2', '--steps', '6'];
  for (const threads of ['1', '3']) {
    const { stdout } = await ragproof([
      'universal',
      ...flags,
      '--seed',
      '3',
      '--out',
      newFile(),
      '--threads',
      threads,
      '--json',
    ]);
    t.is(JSON.parse(stdout).digest, digest);
  }
  t.not((await train({ seed: 4 })).digest, digest);

  const { code, stdout } = await ragproof(['universal', ...flags, '--out', newFile()]);
  t.is(code, 0);
  t.regex(
    stdout,
    /on 2 held-out images.*\n.*random.*\n +[01]\.\d{3} +[01]\.\d{3} +\d+ .*tiny-siglip\n.*tiny-dinov2\n$/,
  );
});

test('the file holds its recipe and no local path', async (t) => {
  const { out, recipe, surrogates } = await train({ epsilon: '12/255', holdOut: 0 });
  const bytes = readFileSync(out);
  const header = JSON.parse(bytes.toString('utf8', 8, 8 + bytes.readUInt32LE()));
  t.deepEqual(JSON.parse(header.__metadata__.recipe), {
    ...recipe,
    epsilon: 12,
    surrogates: ['tiny-siglip', 'tiny-dinov2'],
    images: PHOTOS.length,
  });
  t.like(surrogates[0], { cosine: null, randomCosine: null });
});

test('no held-out photo is trained on', async (t) => {
  const { training, heldOut } = await splitImages(images, 6, new Draws(1), {});
  t.is(heldOut.length, 6);
  t.deepEqual([...training, ...heldOut].sort(), await listImages(images));
});

test('a large photo and a one-pixel one can be trained on', async (t) => {
  const folder = scratch();
  await sharp(PHOTOS[0]).resize(1500, 40, { fit: 'fill' }).toFile(join(folder, 'large.jpg'));
  await sharp(PHOTOS[0]).resize(1, 1).toFile(join(folder, 'dot.png'));
  t.is((await train({ images: folder, holdOut: 0, steps: 2 })).trainingImages, 2);
});

test('it reports each step and a time estimate, and an abort leaves no file', async (t) => {
  const [controller, out, steps, notices] = [new AbortController(), newFile(), [], []];
  const onProgress = ({ label, done }) => {
    if (label === 'Training' && steps.push(done) === 9) controller.abort();
  };
  const options = { out, steps: 1000, signal: controller.signal, onProgress, onNotice: (line) => notices.push(line) };
  t.is((await train(options).catch((error) => error)).name, 'AbortError');
  t.deepEqual(steps, [0, 1, 2, 3, 4, 5, 6, 7, 8]);
  t.regex(notices.join(), /^The other 994 steps will take about \d/);
  t.false(existsSync(out));
});

test('bad input is refused before any training', async (t) => {
  const [broken, lone, taken] = [scratch(), scratch(), newFile()];
  for (const folder of [broken, lone]) await sharp(PHOTOS[0]).toFile(join(folder, 'good.jpg'));
  writeFileSync(join(broken, 'bad.jpg'), 'words');
  mkdirSync(taken);
  const onProgress = ({ label }) => t.not(label, 'Training');
  for (const [options, message] of [
    [{ images: join(lone, 'none') }, /image folder not found/],
    [{ images: scratch() }, /holds no images/],
    [{ images: lone }, /leaves none to train on/],
    [{ images: broken }, /bad\.jpg: not an image/],
    [{ out: 'delta.png' }, /\.safetensors for out/],
    [{ out: taken }, /this is a folder/],
    [{ out: join(lone, 'good.jpg', 'delta.safetensors') }, /a file stands where/],
    [{ surrogate: [] }, /for surrogate/],
    [{ surrogate: lone }, /config\.json/],
    [{ epsilon: 0 }, /for epsilon/],
    [{ epsilon: 0.03 }, /8-bit levels/],
    [{ steps: 0 }, /for steps/],
    [{ batch: 1.5 }, /for batch/],
    [{ choose: 3 }, /from 1 to 2 for choose/],
    [{ tiles: 5 }, /divides the size of 32.* for tiles/],
    [{ zoom: 0.5 }, /for zoom/],
    [{ holdOut: -1 }, /for holdOut/],
  ]) {
    await refuses(t, train({ ...options, onProgress }), message);
  }
});

test('the bandit tries every surrogate, then favours the least fooled without dropping the others', (t) => {
  const [bandit, losses, order] = [new Bandit(3), [0.2, 0.9, 0.5], []];
  for (let step = 0; step < 500; step++) {
    const [arm] = bandit.choose(1);
    bandit.reward(arm, losses[arm]);
    order.push(arm);
  }
  t.deepEqual(order.slice(0, 3), [0, 1, 2]);
  t.true(bandit.pulls[1] > 3 * bandit.pulls[2] && bandit.pulls[2] > bandit.pulls[0]);
  t.true(order.slice(100).includes(0));
});

test('folding is the adjoint of tiling', (t) => {
  const tile = new Int8Array(3 * 2 * 2).map((_, i) => i - 5);
  const seed = new Float32Array(3 * 6 * 6).map((_, i) => (i * 7) % 11);
  const whole = repeat(tile, 6, 3);
  t.deepEqual(whole.subarray(3 * (3 * 6 + 4), 3 * (3 * 6 + 6)), tile.subarray(6));
  t.is(dot(whole, seed), dot(tile, fold(seed, 6, 3)));
});

testWith(cached, REAL)(
  'the built-in perturbation moves SigLIP far more than noise does, on its own photos',
  async (t) => {
    const settings = { epsilon: 8, seed: 0 };
    const [effect] = await measure(
      await Perturbation.builtIn(),
      [await loadSurrogate(REAL)],
      PHOTOS.slice(0, 4),
      settings,
      {},
    );
    t.log(effect);
    t.true(1 - effect.perturbed > 3 * (1 - effect.random));
  },
);
