/** Whole attacks on a GPU: what they achieve, and what crosses to it and back. */
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import test from 'ava';
import sharp from 'sharp';
import { attack, craftPatch, trainUniversal } from '../../dist/index.js';
import { cosine } from '../../dist/metrics/vectors.js';
import { addon } from '../../dist/native/addon.js';
import { Tensor } from '../../dist/native/tensor.js';
import { randomLevels } from '../graph/numbers.js';
import { attackerOf } from '../helpers/attacker.js';
import { fixture, scratch } from '../helpers/files.js';
import { CLIP, distanceBetween, makeWorld, runAudit, SIGLIP, thumbnails } from '../helpers/world.js';
import { gpu, usedBy } from './device.js';

const world = await makeWorld(SIGLIP, 4);
const images = dirname((await thumbnails(5))[0]);
const recallOf = ({ rows }, name) => rows.find(({ attack }) => attack === name).metrics['recall@1'].value;

for (const [name, tuning] of [
  ['direct', {}],
  ['hv', {}],
  ['patch', {}],
  ['direct', { preprocess: 'resize:300,crop:200' }],
]) {
  test.serial(`in a step of ${name} ${tuning.preprocess ?? ''}, no image, tape or gradient crosses`, async (t) => {
    const { samples, craft } = await attackerOf(t, world, { ...tuning, device: 'cuda', earlyStop: false });
    for (const victim of samples) victim.pixels = await Tensor.of(randomLevels(300 * 400 * 3, 1), [300, 400, 3]);
    const crafting = (steps) =>
      usedBy(async () => {
        for (const { current, failure } of await craft(name, { steps })) {
          t.is(failure, undefined);
          t.is(current.place, gpu);
          current[Symbol.dispose]();
        }
      });
    await crafting(2);
    const [short, long] = [await crafting(2), await crafting(6)];
    const steps = 4 * samples.length * (name === 'hv' ? 2 : 1);
    const each = (counter) => (long[counter] - short[counter]) / steps;
    t.log({ up: each('uploaded'), down: each('downloaded') });
    // The model's input alone would be 12,288 bytes. What crosses is embeddings, seeds, matches and kernels' arguments.
    t.true(each('uploaded') < 4000 && each('downloaded') < 1000);
    t.true(each('launches') > 1);
    t.is(long.held, 0);
  });
}

test.serial('an audit there works as on the CPU, keeps to ε, says where it ran, and leaks nothing', async (t) => {
  const options = { attack: ['direct', 'hv', 'patch', 'random'], epsilon: 16, k: 1, steps: 8, smallestEpsilon: false };
  const cpu = await runAudit(world, { ...options, device: 'cpu' });
  const before = addon().usage();
  const { out, result, notices, records } = await runAudit(world, options);
  t.like(addon().usage(), { handles: before.handles, collected: before.collected });
  t.like(result.config, { device: 'cuda', gpu: gpu.name, precision: 'int8' });
  t.like(cpu.result.config, { device: 'cpu', gpu: undefined });
  t.true(notices.includes(`Taking gradients on ${gpu.name}.`));
  t.true(readFileSync(join(out, 'report.html'), 'utf8').includes(`float16, on ${gpu.name}`));
  t.true(recallOf(cpu.result, 'direct') < 1);
  for (const name of ['direct', 'random']) t.is(recallOf(result, name), recallOf(cpu.result, name));
  for (const { id, attack, image, failure } of records.filter(({ attack }) => ['direct', 'hv'].includes(attack))) {
    const distance = await distanceBetween(world.queries.find((query) => query.id === id).image, join(out, image));
    t.true(!failure && distance > 0 && distance <= 16, `${attack}: ${failure ?? distance}`);
  }
});

test.serial('float32 there makes nearly the image that it makes on the CPU', async (t) => {
  const { image, question, gold } = world.queries[0];
  const [here, there] = [join(scratch(), 'a.png'), join(scratch(), 'b.png')];
  const options = { index: world.index, image, question, gold, attack: 'lmm', steps: 2, precision: 'float32' };
  await attack({ ...options, out: here, device: 'cpu' });
  t.true((await usedBy(() => attack({ ...options, out: there, device: 'cuda' }))).launches > 0);
  const [a, b] = await Promise.all([here, there].map((file) => sharp(file).raw().toBuffer()));
  t.true(a.filter((level, at) => level !== b[at]).length < a.length / 100);
});

test.serial('filters with no kernel there, an aware attacker and surrogates all work', async (t) => {
  const common = { attack: 'direct', steps: 2, limit: 2, smallestEpsilon: false, device: 'cuda' };
  for (const options of [
    { defense: ['jpeg', 'smooth', 'bit-depth', 'rescale', 'drift'], noiseThreshold: 0.01, samples: 2 },
    { surrogate: [CLIP, fixture('models', 'tiny-clip-gelu')], preprocess: 'resize:32,jpeg:90' },
  ]) {
    const { result, records } = await runAudit(world, { ...common, ...options });
    t.like(result, { errors: undefined, config: { device: 'cuda' } });
    t.true(records.every(({ failure }) => !failure) && records.some(({ gradients }) => gradients > 0));
  }
});

test.serial('a run resumes on the device that it began on', async (t) => {
  const options = { attack: 'direct', limit: 1, smallestEpsilon: false };
  const { out } = await runAudit(world, { ...options, device: 'cpu' });
  t.is((await runAudit(world, { ...options, out, limit: 2 })).result.config.device, 'cpu');
  await t.throwsAsync(runAudit(world, { ...options, out, device: 'cuda' }), {
    message: /--device was cpu, and is now cuda/,
  });
});

test.serial('a patch is crafted there as well as on the CPU', async (t) => {
  const options = {
    images,
    classifier: fixture('models', 'tiny-resnet'),
    targetClass: 3,
    size: 120,
    resolution: 12,
    window: 160,
    steps: 12,
    holdOut: 2,
  };
  const made = [];
  for (const device of ['cpu', 'cuda']) {
    const out = join(scratch(), 'patch.png');
    const { recipe } = await craftPatch({ ...options, out, device, precision: 'float32' });
    made.push({ recipe, levels: await sharp(out).removeAlpha().raw().toBuffer() });
  }
  t.deepEqual(
    made.map(({ recipe }) => recipe.device),
    [undefined, 'cuda'],
  );
  t.true(cosine(...made.map(({ levels }) => Float32Array.from(levels, (level) => level - 128))) > 0.98);
});

test.serial('PatchFool and a universal perturbation train there', async (t) => {
  const fool = { images, out: scratch(), attack: 'patchfool', classifier: fixture('models', 'tiny-vit'), steps: 2 };
  t.like(await craftPatch(fool), { recipe: { device: 'cuda' }, measuredImages: 5 });
  const out = join(scratch(), 'noise.safetensors');
  const { recipe, surrogates } = await trainUniversal({
    images,
    out,
    surrogate: SIGLIP,
    size: 32,
    tiles: 1,
    zoom: 1,
    steps: 12,
    holdOut: 2,
    epsilon: 16,
  });
  t.is(recipe.device, 'cuda');
  t.true(surrogates[0].cosine < surrogates[0].randomCosine);
});
