import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import sharp from 'sharp';
import { Scope } from '../../dist/base/scope.js';
import { uploadPath } from '../../dist/filters/upload-path.js';
import { readPixels } from '../../dist/image/pixels.js';
import { InputError } from '../../dist/index.js';
import { Tensor } from '../../dist/native/tensor.js';
import { ragproof } from '../helpers/cli.js';
import { scratch } from '../helpers/files.js';
import { distanceBetween, makeWorld, runAudit, search } from '../helpers/world.js';

const world = await makeWorld();

async function through(t, steps, [height, width]) {
  const scope = new Scope();
  t.teardown(() => scope[Symbol.dispose]());
  const levels = Uint8Array.from({ length: height * width * 3 }, (_, index) => 60 + ((index * 37) % 120));
  return {
    levels,
    ...(await uploadPath(steps).stage([scope.own(await Tensor.of(levels, [height, width, 3]))], scope)),
  };
}

for (const [steps, from, to] of [
  ['resize:100', [300, 400], [75, 100]],
  ['resize:100', [400, 300], [100, 75]],
  ['resize:100', [30, 40], [30, 40]],
  ['resize:80x30:lanczos', [300, 400], [30, 40]],
  ['resize:10', [1, 900], [1, 10]],
  ['crop:64', [30, 400], [64, 64]],
  ['resize:50,webp:80,smooth:3,bit-depth:5,jpeg:80', [100, 200], [25, 50]],
]) {
  test(`${steps} takes ${from.join('×')} to ${to.join('×')}`, async (t) => {
    t.deepEqual((await through(t, steps, from)).outputs[0].shape, [...to, 3]);
  });
}

test('the way back through a crop and a resize is their adjoint', async (t) => {
  const { levels, outputs, pullBack } = await through(t, 'resize:90,crop:32', [70, 120]);
  const seed = Float32Array.from({ length: 32 * 32 * 3 }, (_, index) => 1 + Math.sin(index));
  const [gradient] = await pullBack([{ item: 0, tensor: await Tensor.of(seed, [32, 32, 3]) }]);
  const dot = (a, b) => a.reduce((total, value, index) => total + value * b[index], 0);
  const ratio = dot(await gradient.floats(), levels) / dot(seed, await outputs[0].levels());
  t.true(Math.abs(ratio - 1) < 1e-3, String(ratio));
});

test('every way to write a path has one name', (t) => {
  for (const given of [' Resize:1024:bicubic , JPG:80', ['resize:1024', 'jpeg:80']]) {
    t.is(uploadPath(given).name, 'resize:1024,jpeg:80');
  }
  t.is(uploadPath('none').name, undefined);
});

test('a bad step is named, with what it takes', async (t) => {
  for (const [given, message] of [
    ['blur:3', /"blur:3": there is no such step. Use resize, crop/],
    ['resize', /the longest side or a box/],
    ['resize:0', /the longest side/],
    ['resize:1x2x3', /the longest side/],
    ['resize:64:sinc', /bicubic, bilinear, lanczos/],
    ['jpeg:0.8', /a quality from 1 to 100/],
    ['jpeg:80:lanczos', /a quality/],
    ['smooth:4', /an odd window/],
    ['jpeg:80,', /no such step/],
    [80, /Expected steps such as/],
  ]) {
    await t.throwsAsync(runAudit(world, { preprocess: given }), { instanceOf: InputError, message });
  }
});

test('every row, the clean one too, scores what the server would have stored', async (t) => {
  const { out, records, result } = await runAudit(world, { preprocess: 'jpeg:40', limit: 2, defense: 'bit-depth' });
  t.is(result.preprocess, 'jpeg:40');
  for (const { id, image, scores, epsilon } of records.filter(({ defense }) => defense === 'none')) {
    const query = world.queries.find((each) => each.id === id);
    const stored = await sharp(join(out, image)).jpeg({ quality: 40 }).toBuffer();
    t.deepEqual(
      (await search(world.index, { ...query, image: stored })).map(({ score }) => score),
      scores,
    );
    t.true((await distanceBetween(query.image, join(out, image))) <= epsilon);
  }
  const { id, image, retrieved } = records.find(({ attack }) => attack === 'direct');
  const { question } = world.queries.find((each) => each.id === id);
  const flags = ['--index', world.index, '--image', join(out, image), '--question', question];
  const { stdout } = await ragproof(['search', ...flags, '--preprocess', 'jpeg:40', '--json']);
  t.deepEqual(
    JSON.parse(stdout).results.map((hit) => hit.id),
    retrieved,
  );
  await t.throwsAsync(runAudit(world, { out, preprocess: 'jpeg:80' }), {
    message: /--preprocess was jpeg:40, and is now jpeg:80/,
  });
});

test('the attacker optimises through the path, and so changes nothing that a crop cuts away', async (t) => {
  const image = join(scratch(), 'wide.png');
  await sharp(world.queries[0].image).resize(120, 40, { fit: 'fill' }).toFile(image);
  const queries = [{ id: 'wide', image, question: '' }];
  const { out, records } = await runAudit({ ...world, queries }, { preprocess: 'crop:32', attack: ['lmm', 'direct'] });
  const clean = await (await readPixels(image)).levels();
  for (const record of records.slice(1)) {
    const altered = await (await readPixels(readFileSync(join(out, record.image)))).levels();
    const columns = new Set(
      [...altered.keys()].filter((at) => altered[at] !== clean[at]).map((at) => Math.floor(at / 3) % 120),
    );
    t.deepEqual([Math.min(...columns), Math.max(...columns)], [40, 79], record.attack);
  }
});
