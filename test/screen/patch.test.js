import test from 'ava';
import sharp from 'sharp';
import { range } from '../../dist/base/arrays.js';
import { Draws } from '../../dist/base/draws.js';
import { InputError } from '../../dist/base/errors.js';
import { Scope } from '../../dist/base/scope.js';
import { decodeImage } from '../../dist/image/decode.js';
import { encodePng } from '../../dist/image/encode.js';
import {
  decodePatch,
  encodePatch,
  onWhite,
  patchDigest,
  readPatch,
  shapeMask,
  toSticker,
  withMask,
} from '../../dist/screen/patch.js';
import { boxOf, framed, photoDigest, printedLook, randomPlacement } from '../../dist/screen/placement.js';
import { makePatch, makePhoto } from '../helpers/patch-world.js';

/** 12×8, with few colours, a hole and a half-clear corner. No turn or flip leaves it the same. */
const SAMPLE = {
  width: 12,
  height: 8,
  data: new Uint8Array(12 * 8 * 3).map((_, at) => (Math.floor(at / 3) % 5 === at % 3 ? 200 : 40)),
  mask: new Uint8Array(12 * 8).fill(255).fill(0, 27, 30).fill(128, 0, 2),
};
const PNG = await encodePatch(SAMPLE);

const FILES = {
  'a palette PNG': () => sharp(PNG).png({ palette: true, dither: 0 }),
  'a 16-bit PNG': () => sharp(PNG).toColourspace('rgb16').png(),
  'an interlaced PNG': () => sharp(PNG).png({ progressive: true }),
  'a lossless WebP': () => sharp(PNG).webp({ lossless: true }),
  'a TIFF': () => sharp(PNG).tiff({ compression: 'lzw' }),
  'a PNG that EXIF turns': () => sharp(PNG).rotate(270).withMetadata({ orientation: 6 }).png(),
  'a WebP that EXIF mirrors': () => sharp(PNG).flop().withMetadata({ orientation: 2 }).webp({ lossless: true }),
};

for (const [kind, save] of Object.entries(FILES)) {
  test(`${kind} gives the same opacity and the same patch`, async (t) => {
    const bytes = await save().toBuffer();
    t.deepEqual((await decodeImage(bytes)).alpha, SAMPLE.mask);
    t.is(patchDigest(await readPatch(bytes)), patchDigest(SAMPLE));
  });
}

for (const [space, bits] of [
  ['b-w', 8],
  ['grey16', 16],
]) {
  test(`grey with alpha, of ${bits} bits, keeps both`, async (t) => {
    const bytes = await sharp(PNG).toColourspace(space).png().toBuffer();
    t.like(await sharp(bytes).metadata(), { channels: 2, bitsPerSample: bits });
    const { data, mask } = await readPatch(bytes);
    t.deepEqual(mask, SAMPLE.mask);
    t.deepEqual(data, (await decodeImage(bytes)).data);
  });
}

test('a file with no alpha is an opaque patch', async (t) => {
  for (const format of ['jpeg', 'png']) {
    const bytes = await sharp(PNG).removeAlpha().toFormat(format).toBuffer();
    t.is((await decodeImage(bytes)).alpha, undefined);
    t.deepEqual((await readPatch(bytes)).mask, new Uint8Array(96).fill(255));
  }
  await t.throwsAsync(readPatch(PNG.subarray(0, 70)), { instanceOf: InputError, message: /damaged/ });
});

test('a patch survives its own file, and transparent margins are cut off', async (t) => {
  t.deepEqual(await readPatch(PNG), SAMPLE);
  const padded = await sharp(PNG).extend({ top: 3, left: 1, right: 5, bottom: 2, background: '#ff000000' }).toBuffer();
  t.is(patchDigest(await readPatch(padded)), patchDigest(SAMPLE));
  t.like(await decodePatch(padded), { width: 18, height: 13 });
});

test('a huge patch is scaled down, however thin', async (t) => {
  const plain = (width, height) => encodePng({ width, height, data: new Uint8Array(3 * width * height).fill(9) });
  t.like(await readPatch(await plain(1024, 600)), { width: 512, height: 300 });
  t.like(await readPatch(await plain(3000, 1)), { width: 512, height: 1 });
});

test('a patch with nothing to show is refused', async (t) => {
  const clear = await encodePatch({ ...SAMPLE, mask: new Uint8Array(96) });
  await t.throwsAsync(readPatch(clear), { instanceOf: InputError, message: /wholly transparent/ });
});

test("each shape has its area, and is cut from the patch's own outline", (t) => {
  for (const [shape, area] of Object.entries({ square: 1, round: Math.PI / 4, triangle: 0.5 })) {
    const mask = shapeMask(shape, 100, 60);
    t.true(Math.abs(mask.filter(Boolean).length / mask.length - area) < 0.01, shape);
  }
  const { mask } = withMask(SAMPLE, 'round');
  t.deepEqual([mask[0], mask[28], mask[54]], [0, 0, 255]);
  t.is(withMask(SAMPLE, 'alpha'), SAMPLE);
});

test('a digest sees what shows, and nothing else', (t) => {
  const changed = (at) => patchDigest({ ...SAMPLE, data: SAMPLE.data.with(3 * at, 1) });
  t.is(changed(28), patchDigest(SAMPLE));
  t.not(changed(31), patchDigest(SAMPLE));
  t.not(patchDigest({ ...SAMPLE, width: 8, height: 12 }), patchDigest(SAMPLE));
});

test('on white, a hole is white and the rest is as it was', async (t) => {
  const scope = new Scope();
  t.teardown(() => scope[Symbol.dispose]());
  const levels = await scope.own(await onWhite(await toSticker(SAMPLE, scope))).levels();
  t.deepEqual(levels.slice(3 * 27, 3 * 30), new Uint8Array(9).fill(255));
  t.deepEqual(levels.slice(3 * 30), SAMPLE.data.slice(3 * 30));
});

test('a size is the longer side on a photo of 224 px, on whole pixels', (t) => {
  const draws = new Draws(1);
  const [photo, patch] = [
    { width: 900, height: 448 },
    { width: 30, height: 90 },
  ];
  for (const _ of range(50)) {
    const placement = randomPlacement(draws, photo, patch, 51);
    t.like(placement, { width: 34, height: 102, angle: 0 });
    t.deepEqual(boxOf(placement, photo), [placement.x - 17, placement.y - 51, 34, 102]);
  }
});

test('placements reach every edge, and a turned patch stays inside', (t) => {
  const [draws, photo, patch] = [new Draws(2), { width: 56, height: 56 }, makePatch(0, 6)];
  const lefts = range(200).map(() => boxOf(randomPlacement(draws, photo, patch, 200), photo)[0]);
  t.deepEqual([...new Set(lefts)].sort(), range(7));
  for (const _ of range(100)) {
    const { x, y, width, angle } = randomPlacement(draws, photo, patch, 120, 45);
    const reach = (width / 2) * (Math.abs(Math.cos(angle)) + Math.abs(Math.sin(angle)));
    t.true(Math.abs(angle) <= Math.PI / 4 && Math.min(x, y, 56 - x, 56 - y) >= reach - 1e-9);
  }
});

test('a box is cut to the photo, and is never empty', (t) => {
  const box = (x, y) => boxOf({ x, y, width: 20, height: 10, angle: 0 }, { width: 50, height: 40 });
  t.deepEqual(box(0, 38), [0, 33, 10, 7]);
  t.deepEqual(box(500, -500), [49, 0, 1, 1]);
});

test('a printed look of no strength changes nothing, and a full one stays within the levels', (t) => {
  const draws = new Draws(3);
  t.like(printedLook(draws, 0), { colours: [1, 0, 0, 0, 1, 0, 0, 0, 1], offset: [0, 0, 0], blur: 0, noise: 0 });
  for (const _ of range(50)) {
    const { colours, offset } = printedLook(draws);
    const white = colours[0] + colours[1] + colours[2] + offset[0] / 255;
    t.true(Math.min(...colours, ...offset) >= 0 && white > 0.5 && white <= 1.08);
  }
});

test('a photo is framed by its centre', async (t) => {
  const wide = makePhoto(0, 424, 224);
  const centre = await sharp(await encodePng(wide))
    .extract({ left: 100, top: 0, width: 224, height: 224 })
    .raw()
    .toBuffer();
  t.deepEqual(await framed(wide), { width: 224, height: 224, data: new Uint8Array(centre) });
  t.like(await framed(makePhoto(0, 3, 50), 32), { width: 32, height: 32 });
});

test("a photo's digest outlives a lossless conversion, and not a change", async (t) => {
  const photo = makePhoto(1, 30, 20);
  const webp = await sharp(await encodePng(photo))
    .webp({ lossless: true })
    .toBuffer();
  t.is(photoDigest(await decodeImage(webp)), photoDigest(photo));
  t.not(photoDigest({ ...photo, data: photo.data.with(7, 0) }), photoDigest(photo));
  t.not(photoDigest({ ...photo, width: 20, height: 30 }), photoDigest(photo));
});
