import { truncateSync, writeFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import test from 'ava';
import { DEFAULT_LIMITS, setLimits } from '../../dist/base/limits.js';
import { checkImage, decodeImage } from '../../dist/image/decode.js';
import { pngChunk } from '../../dist/image/formats/png.js';
import { ragproof } from '../helpers/cli.js';
import { fixture } from '../helpers/files.js';
import { bytesOf, EXPECTED, NAMES, refuses, sample, written } from './samples.js';

async function bothRefuse(t, file, message, label) {
  for (const read of [checkImage, decodeImage]) await refuses(t, read(file), message, file, `${read.name}: ${label}`);
}

test.afterEach.always(() => setLimits(DEFAULT_LIMITS));

test.serial('SVG is refused by name, however it starts', async (t) => {
  const svg = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>';
  const drawings = [
    svg,
    `\ufeff<?xml version="1.0"?>\n${svg}`,
    `<!-- <html> ${'A long licence. '.repeat(1000)} -->${svg}`,
    `<!DOCTYPE svg [<!ENTITY a "b">]>${svg}`,
    '<s:svg xmlns:s="http://www.w3.org/2000/svg"/>',
    Buffer.from(`\ufeff${svg}`, 'utf16le'),
  ];
  for (const [index, bytes] of [...drawings, ...drawings.map((each) => gzipSync(each))].entries()) {
    await bothRefuse(t, written('a.png', bytes), /SVG is a drawing/, index);
  }
  for (const other of [`<html><body>${svg}`, gzipSync('words'), Buffer.of(0x1f, 0x8b, 1, 2, 3)]) {
    await bothRefuse(t, written('a.png', other), /not an image/);
  }
});

test.serial('a file of each kind that is cut short is refused, before it is decoded too', async (t) => {
  const file = written('photo', '');
  for (const name of NAMES.filter((each) => !/^(exif|xmp)-[2-8]/.test(each))) {
    const whole = bytesOf(name);
    // Only the first image or page need be whole, and padding may follow it.
    const length = /^(two-pictures|pages)/.test(name) ? whole.length >> 1 : whole.length;
    for (const kept of [30, Math.floor(length * 0.5), Math.floor(length * 0.9)]) {
      writeFileSync(file, whole.subarray(0, kept));
      await bothRefuse(t, file, /cut short/, `${name} at ${kept}`);
    }
  }
});

test.serial('a JPEG that is cut short is refused though its thumbnail has an end', async (t) => {
  const photo = bytesOf('exif-1.jpg');
  const segment = Buffer.concat([Buffer.from('ffe9ffff', 'hex'), Buffer.alloc(65533, photo)]);
  const cut = Buffer.concat([photo.subarray(0, 2), segment, photo.subarray(2, -50)]);
  await bothRefuse(t, written('a.jpg', cut), /cut short/);
});

test.serial('the limit on pixels holds for every kind, to the pixel', async (t) => {
  // HEVC codes an image of at least 64×64, and crops it.
  for (const name of NAMES.filter((each) => each !== 'one-pixel.png')) {
    const pixels = name.endsWith('.heic') ? 64 * 64 : EXPECTED[name].width * EXPECTED[name].height;
    setLimits({ maxPixels: pixels });
    await t.notThrowsAsync(decodeImage(sample(name)), name);
    setLimits({ maxPixels: pixels - 1 });
    await bothRefuse(t, sample(name), /is \d+×\d+, or [\d,]+ pixels, and the limit is [\d,]+\..*--max-pixels/, name);
  }
});

/** For each file, where its header has the sides, and how to write 60,000 there. */
const CLAIMS = {
  'exif-1.jpg': (bytes) => [[5, 7].map((at) => bytes.indexOf('ffc0', 0, 'hex') + at), 'UInt16BE'],
  'plain.png': () => [[16, 20], 'UInt32BE'],
  'plain.gif': () => [[6, 8], 'UInt16LE'],
  'alpha.gif': (bytes) => [[5, 7].map((at) => bytes.indexOf('2c00000000', 0, 'hex') + at), 'UInt16LE'],
  'plain.tif': () => [[18, 30], 'UInt32LE'],
  'big.tif': () => [[36, 56], 'UInt32LE'],
  'animated.webp': () => [[24, 27], 'UInt16LE', 59_999],
  'plain.avif': (bytes) => [[8, 12].map((at) => bytes.indexOf('ispe') + at), 'UInt32BE'],
  'plain.heic': (bytes) => [[8, 12].map((at) => bytes.indexOf('ispe') + at), 'UInt32BE'],
  'plain.bmp': () => [[18, 22], 'UInt32LE'],
  'runs-8.bmp': () => [[18, 22], 'UInt32LE'],
};

test.serial('a header that claims too many pixels is refused with no more of the file read', async (t) => {
  for (const [name, claim] of Object.entries(CLAIMS)) {
    const bytes = bytesOf(name);
    const [places, type, side = 60_000] = claim(bytes);
    for (const place of places) bytes[`write${type}`](side, place);
    if (name === 'plain.png') pngChunk('IHDR', bytes.subarray(16, 29)).copy(bytes, 8);
    const message = /60000×60000, or 3,600,000,000 pixels, and the limit is 268,435,456/;
    await refuses(t, decodeImage(bytes), message, 'image data', name);
    // Node cannot read a file this long whole. It is sparse, and takes no space.
    const file = written(name, bytes);
    truncateSync(file, 2 ** 31 + 1);
    await bothRefuse(t, file, message, name);
  }
});

test.serial('a HEIC whose header understates its size is held to the limit by its decoder', async (t) => {
  const bytes = bytesOf('plain.heic');
  for (const at of [8, 12]) bytes.writeUInt32BE(40, bytes.indexOf('ispe') + at);
  setLimits({ maxPixels: 40 * 40 });
  await refuses(t, decodeImage(bytes), /exceeds the maximum/, 'image data');
});

test.serial('a huge file is refused unread', async (t) => {
  const [film, padded] = [written('film.jpg', 'no image'), written('a.gif', bytesOf('plain.gif'))];
  for (const file of [film, padded]) truncateSync(file, 2 ** 31 + 1);
  await bothRefuse(t, film, /not an image/);
  await refuses(t, decodeImage(padded), /over 2 GB/, padded);
});

test.serial('--max-pixels reaches the decoder', async (t) => {
  const flags = ['--retriever', fixture('models', 'tiny-siglip'), '--max-pixels', '900'];
  const { code, stderr } = await ragproof(['embed', '--image', sample('plain.bmp'), ...flags]);
  t.is(code, 2);
  t.regex(stderr, /plain\.bmp: the image is 37×26, or 962 pixels, and the limit is 900\./);
});
