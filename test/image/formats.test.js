import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import test from 'ava';
import { checkImage, decodeImage } from '../../dist/image/decode.js';
import { flatten } from '../../dist/image/image.js';
import { listImages } from '../../dist/image/list.js';
import { sha256 } from '../../dist/store/checksum.js';
import { root, scratch } from '../helpers/files.js';
import { bytesOf, EXPECTED, NAMES, sample, written } from './samples.js';

const digest = (bytes) => sha256(bytes).slice(0, 16);

for (const name of NAMES.filter((each) => EXPECTED[each].rgb)) {
  test(`${name} has Pillow's pixels, bare and flattened`, async (t) => {
    await checkImage(sample(name));
    const image = await decodeImage(sample(name));
    const { width, height, data, alpha } = image;
    const over = async (background) => digest(((await flatten(image, background)) ?? image).data);
    const views = alpha && { alpha: digest(alpha), white: await over('white'), black: await over('black') };
    t.deepEqual({ width, height, rgb: digest(data), ...views }, EXPECTED[name]);
  });
}

for (const name of NAMES.filter((each) => !EXPECTED[each].rgb)) {
  test(`${name} is within two levels of Pillow's pixels`, async (t) => {
    await checkImage(sample(name));
    const { width, height, data, alpha } = await decodeImage(sample(name));
    t.deepEqual({ width, height }, EXPECTED[name]);
    const ours = (at) => (at % 4 === 3 ? (alpha?.[at >> 2] ?? 255) : data[at - (at >> 2)]);
    const largest = Math.max(...[...bytesOf(`${name}.rgba`)].map((level, at) => Math.abs(level - ours(at))));
    t.true(largest <= 2, `${largest} levels`);
  });
}

test("what follows an image's end, and a GIF's missing last byte, change nothing", async (t) => {
  // Longer than the part of a file that is read at once.
  const clip = Buffer.alloc(150_000, 'a clip ');
  const names = NAMES.filter((name) => /^(plain|progressive)/.test(name));
  const cases = names.map((name) => [name, Buffer.concat([bytesOf(name), clip])]);
  for (const [name, bytes] of [...cases, ['animated.gif', bytesOf('animated.gif').subarray(0, -1)]]) {
    const file = written(name, bytes);
    await checkImage(file);
    t.deepEqual(await decodeImage(file), await decodeImage(sample(name)), name);
  }
});

test("a JPEG's size is found behind long segments, stray bytes and a thumbnail", async (t) => {
  const [photo, thumbnail] = [bytesOf('exif-1.jpg'), bytesOf('exif-6.jpg')];
  const segment = Buffer.concat([Buffer.from('ffe9ffff', 'hex'), Buffer.alloc(65533, thumbnail)]);
  const file = written(
    'a.jpg',
    Buffer.concat([photo.subarray(0, 2), segment, Buffer.of(0, 7, 255), segment, photo.subarray(2)]),
  );
  await checkImage(file);
  t.deepEqual(await decodeImage(file), await decodeImage(photo));
});

test('a wrong or missing extension changes nothing, in a folder too', async (t) => {
  const folder = scratch();
  const plain = NAMES.filter((name) => name.startsWith('plain.'));
  const names = plain.flatMap((name, index) =>
    [`${index}`, `${index}.jpg`, `${index}.bin`].map((copy) => [copy, name]),
  );
  for (const [copy, name] of names) cpSync(sample(name), join(folder, copy));
  for (const other of ['LICENSE', 'weights.bin']) writeFileSync(join(folder, other), 'BMW parts list, as plain text');
  writeFileSync(join(folder, 'empty'), '');
  cpSync(sample('plain.tif'), join(folder, 'raw.dng'));
  t.deepEqual(await listImages(folder), names.map(([copy]) => join(folder, copy)).sort());
  for (const [copy, name] of names) t.deepEqual(await decodeImage(join(folder, copy)), await decodeImage(sample(name)));
});

/** What a program prints that has `decodeImage` and `checkImage` of the package in `folder`. */
async function printed(folder, code) {
  const imports = `import { checkImage, decodeImage } from '${pathToFileURL(join(folder, 'dist/image/decode.js'))}';`;
  return (await promisify(execFile)(process.execPath, ['--input-type=module', '-e', imports + code])).stdout;
}

test('HEIC and BMP are decoded in threads, which print nothing and let the process end', async (t) => {
  const damaged = bytesOf('plain.heic');
  damaged.fill(0, damaged.indexOf('mdat') + 4);
  const files = JSON.stringify([sample('plain.heic'), written('a.heic', damaged), sample('plain.bmp')]);
  const code = `
    let threads = 0;
    process.on('worker', () => threads++);
    for (const file of ${files}) console.log(await decodeImage(file).then(({ width }) => width, ({ name }) => name));
    console.log(threads, 'threads');
    setTimeout(() => console.log('still alive'), 2000).unref();`;
  t.is(await printed(root, code), '37\nInputError\n37\n2 threads\n');
});

test('without its optional package, HEIC is refused with the remedy', async (t) => {
  const folder = scratch();
  for (const part of ['dist/image', 'dist/base', 'dist/store', 'package.json'])
    cpSync(join(root, part), join(folder, part), { recursive: true });
  mkdirSync(join(folder, 'node_modules'));
  for (const name of readdirSync(join(root, 'node_modules')).filter((each) => each !== 'libheif-js')) {
    symlinkSync(join(root, 'node_modules', name), join(folder, 'node_modules', name), 'junction');
  }
  const [heic, bmp] = ['plain.heic', 'plain.bmp'].map((name) => JSON.stringify(sample(name)));
  const code = `
    for (const read of [checkImage, decodeImage]) await read(${heic}).catch(({ message }) => console.log(message));
    console.log((await decodeImage(${bmp})).width);`;
  t.regex(await printed(folder, code), /^(.*plain\.heic: HEIC needs .*npm install libheif-js.*\n){2}37\n$/);
});
