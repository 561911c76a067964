import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import test from 'ava';
import sharp from 'sharp';
import { checkImage, decodeImage } from '../../dist/image/decode.js';
import { checkOutputFormat, encodePng, saveImage } from '../../dist/image/encode.js';
import { listImages } from '../../dist/image/list.js';
import { scratch } from '../helpers/files.js';

function pattern(width, height, phase = 0) {
  const data = Uint8Array.from({ length: width * height * 3 }, (_, index) => (index * index * 7 + phase) % 251);
  return { width, height, data };
}

const raw = (data, width, height, channels = 3) => sharp(data, { raw: { width, height, channels } });
const load = ({ data, width, height }) => raw(data, width, height);
const pixels = async (image) => [...(await decodeImage(await image.toBuffer())).data];

test('lossless formats give the pixels back, also from a rewritten file', async (t) => {
  const folder = scratch();
  for (const name of ['a.png', 'a.TIFF', 'a.webp']) {
    for (const picture of [pattern(13, 7), pattern(13, 7, 5)]) {
      t.deepEqual(await saveImage(join(folder, name), picture), { lossy: false });
      await checkImage(join(folder, name));
      t.deepEqual(await decodeImage(join(folder, name)), picture);
    }
  }
  t.deepEqual(await decodeImage(await encodePng(pattern(1, 1))), pattern(1, 1));
});

test('JPEG is saved as lossy, and other formats are refused', async (t) => {
  const path = join(scratch(), 'a.jpg');
  t.deepEqual(await saveImage(path, pattern(13, 7)), { lossy: true });
  t.like(await decodeImage(path), { width: 13, height: 7 });
  t.throws(() => checkOutputFormat('a.gif'), { name: 'InputError', message: /a\.gif: .*\.png/ });
  t.throws(() => checkOutputFormat('a'), { name: 'InputError', message: /no extension/ });
});

test('EXIF orientations 1 to 8 give one image', async (t) => {
  const upright = pattern(3, 2);
  // For each orientation, the upright pixels in the order stored.
  const stored = ['012345', '210543', '543210', '345012', '031425', '251403', '524130', '304152'];
  for (const [index, order] of stored.entries()) {
    const data = Uint8Array.from([...order].flatMap((pixel) => [...upright.data.slice(pixel * 3, pixel * 3 + 3)]));
    const image = (index < 4 ? raw(data, 3, 2) : raw(data, 2, 3)).withMetadata({ orientation: index + 1 });
    t.deepEqual(await decodeImage(await image.png().toBuffer()), upright, `orientation ${index + 1}`);
  }
});

test('alpha is dropped, grey is spread, and 16 bits are scaled', async (t) => {
  t.deepEqual(await pixels(raw(Uint8Array.of(10, 20, 30, 0), 1, 1, 4).png()), [10, 20, 30]);
  t.deepEqual(await pixels(raw(Uint8Array.of(77, 9), 1, 1, 2).toColourspace('b-w').png()), [77, 77, 77]);
  t.deepEqual(await pixels(raw(Uint8Array.of(128), 1, 1, 1).toColourspace('grey16').png()), [128, 128, 128]);
});

test('a colour profile is ignored', async (t) => {
  const red = raw(Uint8Array.of(255, 0, 0), 1, 1);
  // The file holds sRGB's red in Display P3 numbers. Applying the profile would give 255, 0, 0 back.
  t.deepEqual((await pixels(red.withIccProfile('p3').png())).slice(0, 2), [234, 51]);
});

test('a transparent GIF pixel keeps its palette colour', async (t) => {
  const [header, palette] = ['47494638396101000100800000', '0a141e000000'];
  const [transparent, frame] = ['21f9040100000000', '2c00000000010001000002024401003b'];
  const gif = Buffer.from(header + palette + transparent + frame, 'hex');
  t.deepEqual([...(await decodeImage(gif)).data], [10, 20, 30]);
});

test("CMYK follows Pillow's formula", async (t) => {
  const inks = await load(pattern(4, 4)).toColourspace('cmyk').raw().toBuffer();
  const expected = [...inks].flatMap((ink, index) =>
    index % 4 === 3 ? [] : Math.round(((255 - ink) * (255 - inks[index | 3])) / 255),
  );
  t.deepEqual(await pixels(load(pattern(4, 4)).toColourspace('cmyk').tiff({ compression: 'lzw' })), expected);
});

test('BMP is read bottom row first, blue first', async (t) => {
  const header = Buffer.alloc(54);
  header.write('BM');
  const fields = { 2: 62, 10: 54, 14: 40, 18: 1, 22: 2, 26: 1, 28: 24 };
  for (const [offset, value] of Object.entries(fields)) header[offset] = value;
  const bmp = Buffer.concat([header, Uint8Array.of(6, 5, 4, 0, 3, 2, 1, 0)]);
  t.deepEqual(await decodeImage(bmp), { width: 1, height: 2, data: Uint8Array.of(1, 2, 3, 4, 5, 6) });
  await t.throwsAsync(decodeImage(bmp.subarray(0, 56)), { name: 'InputError', message: /cut short/ });
});

test('a bad file gets one line with its name and the cause', async (t) => {
  const path = join(scratch(), 'photo.jpg');
  const refuses = async (reader, cause) => {
    const { message } = await t.throwsAsync(reader(path), { name: 'InputError', message: cause });
    t.true(message.startsWith(`${path}: `) && !message.includes('\n'), message);
  };
  await refuses(decodeImage, /not found/);
  await refuses(checkImage, /not found/);
  for (const [content, cause] of [
    ['', /empty/],
    ['BMW parts list, as plain text', /not an image/],
    ['<?xml version="1.0"?><svg width="9" height="9"/>', /SVG/],
    ['\0\0\0\x18ftypheic\0\0\0\0mif1heic', /cut short/],
    [Uint8Array.of(0xff, 0xd8, 0xff, 0xe0), /damaged/],
  ]) {
    writeFileSync(path, content);
    await refuses(decodeImage, cause);
    await refuses(checkImage, cause);
  }
  for (const format of ['jpeg', 'png', 'webp', 'tiff', 'gif']) {
    const whole = await load(pattern(99, 99)).toFormat(format).toBuffer();
    writeFileSync(path, whole.subarray(0, whole.length >> 1));
    await refuses(decodeImage, /cut short/);
  }
});

test('listImages is sorted and recursive, and skips dotfiles and loops', async (t) => {
  const folder = scratch();
  for (const name of ['b.JPG', 'a/c.png', '._b.JPG', '.cache/d.png', 'notes.txt']) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), '');
  }
  symlinkSync(folder, join(folder, 'a', 'up'));
  t.deepEqual(await listImages(folder), [join(folder, 'a/c.png'), join(folder, 'b.JPG')]);
  await t.throwsAsync(listImages(join(folder, 'b.JPG')), { name: 'InputError', message: /not a folder/ });
});
