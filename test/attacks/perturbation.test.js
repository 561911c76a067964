import { readFileSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import sharp from 'sharp';
import { Perturbation } from '../../dist/attacks/perturbation.js';
import { readPixels } from '../../dist/image/pixels.js';
import { largestDifference, overlay } from '../../dist/native/pixels.js';
import { Tensor } from '../../dist/native/tensor.js';
import { fixture, scratch } from '../helpers/files.js';
import { agrees, refuses, saved, written } from './baseline-files.js';

const clean = () => readPixels(saved('clean.png'));
const grey = (height, width, level = 128) =>
  Tensor.of(new Uint8Array(height * width * 3).fill(level), [height, width, 3]);

function npy(values, shape, type = '<f4') {
  const header = `{'descr': '${type}', 'fortran_order': False, 'shape': (${shape}), }\n`;
  const head = Buffer.from(`\x93NUMPY\x01\x00${String.fromCharCode(header.length)}\x00${header}`, 'latin1');
  return Buffer.concat([head, Buffer.from(Float32Array.from(values).buffer)]);
}

function safetensors(header, bytes = 12) {
  const json = Buffer.from(typeof header === 'string' ? header : JSON.stringify(header));
  return Buffer.concat([Buffer.from(BigUint64Array.of(BigInt(json.length)).buffer), json, Buffer.alloc(bytes)]);
}

for (const name of [
  'published.safetensors',
  'bfloat16.safetensors',
  'int8.safetensors',
  'float32.npy',
  'float16-hwc.npy',
  'float64-big-endian.npy',
  'int16-fortran-big-endian.npy',
  'int64-batch-hwc-fortran.npy',
  'uint8.npy',
  'version-2.npy',
  'offset.png',
]) {
  test(`${name}, rescaled from 12 to 8, gives PyTorch's picture`, async (t) => {
    const perturbation = await Perturbation.read(saved(name));
    t.is(perturbation.name, name);
    await agrees(t, await perturbation.apply(await clean(), 8), 'expected-enlarged.png');
  });
}

test('a PNG that spans 0..255, with alpha, is the same change up to its own rounding', async (t) => {
  const perturbation = await Perturbation.read(saved('stretched.png'));
  await agrees(t, await perturbation.apply(await clean(), 8), 'expected-enlarged.png', 0.03);
});

test('an image smaller than the perturbation gets it without antialiasing, as in PyTorch', async (t) => {
  const corner = await sharp(saved('clean.png')).extract({ left: 0, top: 0, width: 9, height: 7 }).toBuffer();
  const perturbation = await Perturbation.read(saved('published.safetensors'));
  await agrees(t, await perturbation.apply(await readPixels(corner), 8), 'expected-shrunk.png', 0.03);
});

test('the change reaches ε and no further, and the image itself is left alone', async (t) => {
  const perturbation = await Perturbation.read(saved('float32.npy'));
  const pixels = await grey(10, 14);
  for (const epsilon of [0, 1, 8, 64]) {
    t.is(await largestDifference(await perturbation.apply(pixels, epsilon), pixels), epsilon);
  }
  t.is(await largestDifference(pixels, await grey(10, 14)), 0);
  for (const extreme of [await grey(1, 1, 0), await grey(1, 300, 255), await grey(200, 3, 0)]) {
    t.true((await largestDifference(await perturbation.apply(extreme, 8), extreme)) <= 8);
  }
});

test('the digest follows the content, and the format is told from it too', async (t) => {
  const renamed = written('é 猫.bin', readFileSync(saved('float32.npy')));
  const [a, b, c] = await Promise.all([saved('float32.npy'), renamed, saved('uint8.npy')].map(Perturbation.read));
  t.is(a.digest, b.digest);
  t.not(a.digest, c.digest);
});

test('a file that cannot be used gets one line', async (t) => {
  const tensor = { dtype: 'F32', shape: [3, 1, 1], data_offsets: [0, 12] };
  const huge = written('huge.safetensors', '');
  truncateSync(huge, 2 ** 28);
  const whole = readFileSync(saved('published.safetensors'));
  const png = (level) =>
    sharp({ create: { width: 4, height: 4, channels: 3, background: level } })
      .png()
      .toBuffer();
  const cases = [
    [join(scratch(), 'none.npy'), /perturbation not found/],
    [scratch(), /this is a folder/],
    [huge, /too large/],
    [saved('delta.pth'), /\.pth files .* numpy\.save/],
    [fixture('images', 'wide.jpg'), /not a PNG/],
    [fixture('models', 'tiny-clip', 'model.safetensors'), /none named "delta"/],
    ...[
      ['', /empty/],
      ['some words', /known format/],
      ['version https://git-lfs.github.com/spec/v1\n', /Git LFS/],
      [npy([1, -1, Number.NaN], [3, 1, 1]), /NaN/],
      [npy([1, -1, Number.POSITIVE_INFINITY], [3, 1, 1]), /infinite/],
      [npy([0, 0, 0], [3, 1, 1]), /0 everywhere/],
      [npy([0.1, 0.5, 0.9], [3, 1, 1]), /one side of 0/],
      [npy([1, -1, 1, -1], [2, 2]), /shape \[2,2\]/],
      [npy([1, -1, 1, -1, 1, -1], [2, 3, 1, 1]), /shape \[2,3,1,1\]/],
      [npy([], [3, 0, 5]), /shape \[3,0,5\]/],
      [npy([1, -1, 1], [3, 99999, 99999]), /does not fit/],
      [npy([1, -1, 1], [3, 1, 1], '|O'), /not plain numbers/],
      [npy([1, -1, 1], [3, 1, 1]).subarray(0, 30), /header is longer/],
      [npy([1, -1, 1], 'x'), /header cannot be read/],
      [whole.subarray(0, 20), /header is longer/],
      [whole.subarray(0, -1), /ends before/],
      [safetensors('{"delta":'), /header cannot be read/],
      [safetensors({ delta: { ...tensor, shape: [3, 2, 2] } }), /does not fit/],
      [safetensors({ delta: { ...tensor, dtype: 'BOOL' } }), /stored as BOOL/],
      [safetensors({ delta_param: tensor }), /L2/],
      [await png('#808080'), /128 everywhere/],
      [await png('#101010'), /one side of 128/],
      [readFileSync(saved('offset.png')).subarray(0, 100), /cut short or damaged/],
    ].map(([bytes, message]) => [written('bad', bytes), message]),
  ];
  for (const [file, message] of cases) await refuses(t, Perturbation.read(file), message, file);
});

test('the addon refuses tensors and windows that do not fit', async (t) => {
  const [tensor, pattern] = [await grey(2, 2), await Tensor.of(new Float32Array(12), [2, 2, 3])];
  const window = { top: 0, left: 0, height: 1, width: 1 };
  for (const item of [
    { tensor: pattern, pattern },
    { tensor, pattern: tensor },
    { tensor, pattern: await Tensor.of(new Float32Array(12)) },
    { tensor, pattern, window: { ...window, top: -1 } },
    { tensor, pattern, window: { ...window, width: 0 } },
  ]) {
    await t.throwsAsync(overlay([item], 1, 8), { message: /^Expected/ });
  }
});
