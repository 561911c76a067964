/** No file within the limits is more work than a few photos. Work is counted, and never timed. */
import { deflateSync } from 'node:zlib';
import test from 'ava';
import sharp from 'sharp';
import { pngChunk } from '../../dist/image/formats/png.js';
import { openDetector } from '../../dist/screen/database/open.js';
import { surveyOf } from '../../dist/screen/dense/geometry.js';
import { ragproof } from '../helpers/cli.js';
import { patchWorld } from '../helpers/patch-world.js';
import { bytesOf, written } from '../image/samples.js';
import { ANIMATE, apng, withChunks, words } from '../scan/containers.js';
import { fakeDetector, fakeScreen, open, picture, plainPicture, png } from '../scan/setup.js';

const clean = await png();
const strip = (width, height, opacity = 1) =>
  open(plainPicture(width, height, [90, 90, 90]))
    .ensureAlpha(opacity)
    .png()
    .toBuffer();

/** sharp's decodes, which is why these tests run one at a time. */
let decodes = 0;
const { raw } = sharp.prototype;
sharp.prototype.raw = function (...options) {
  decodes++;
  return raw.apply(this, options);
};

/** The verdict or the error, with the dense method's tiles and the decodes that it took. */
async function costOf(t, bytes, options) {
  const tilesOf = ({ width, height }) => surveyOf([height, width, 3]).length;
  let tiles = 0;
  const match = (pictures, threshold) => {
    for (const { shape } of pictures) tiles += surveyOf(shape).length;
    return fakeDetector().match(pictures, threshold);
  };
  const screen = await fakeScreen(t, options, fakeDetector({ match, tilesOf }));
  decodes = 0;
  const result = await screen.scan(bytes).catch((error) => error);
  return { outcome: result.verdict ?? result.code, tiles, decodes, message: result.message };
}

const REFUSED = { outcome: 'ERR_TOO_MANY_PIXELS', tiles: 0, decodes: 0 };

test.serial('tiles and views share one limit', async (t) => {
  for (const [bytes, expected] of [
    [await strip(245, 245), { outcome: 'clean', tiles: 1, decodes: 1 }],
    [await strip(1400, 100), { outcome: 'clean', tiles: 8, decodes: 1 }],
    [await strip(100, 400, 0.5), { outcome: 'undetermined', tiles: 6, decodes: 1 }],
    [await strip(900, 3), { outcome: 'clean', tiles: 3, decodes: 1 }],
    [await strip(30_000, 2), REFUSED],
    [await strip(2, 30_000, 0.5), REFUSED],
  ]) {
    t.like(await costOf(t, bytes), expected);
  }
  t.like(await costOf(t, await strip(30_000, 2), { maxViews: 32 }), { outcome: 'clean', tiles: 32 });
});

test.serial('equal frames are screened once, and only so many are decoded', async (t) => {
  const repeated = (count) => apng(Array(count).fill({ png: clean }));
  t.like(await costOf(t, repeated(32)), { outcome: 'clean', tiles: 1, decodes: 33 });
  t.like(await costOf(t, repeated(4000)), { outcome: 'undetermined', tiles: 1, decodes: 33 });
});

test.serial('a huge canvas is never decoded, in the first frame or a later one', async (t) => {
  const huge = Buffer.from(clean);
  pngChunk('IHDR', Buffer.concat([words(16_000, 16_000), clean.subarray(24, 29)])).copy(huge, 8);
  const cost = await costOf(t, huge);
  t.like(cost, REFUSED);
  t.regex(cost.message, /16000×16000.* 16 photos, and the limit is 8.*--max-views/);
  const gif = await ANIMATE.gif([picture(), picture([[1, 1, 5, 5]])]);
  Buffer.from('803e803e', 'hex').copy(gif, gif.lastIndexOf(Buffer.of(0x21, 0xf9, 4)) + 9);
  t.like(await costOf(t, gif), { outcome: 'undetermined', tiles: 1, decodes: 1 });
});

test.serial("a large image's views count by their pixels", async (t) => {
  const large = await open(plainPicture(4000, 3000, [200, 90, 90]))
    .withIccProfile('p3')
    .jpeg()
    .toBuffer();
  t.like(await costOf(t, large, { maxViews: 2 }), { outcome: 'clean', tiles: 2 });
  const larger = await sharp(large).resize(5000, 4000).keepIccProfile().jpeg().toBuffer();
  t.like(await costOf(t, larger, { maxViews: 2 }), { outcome: 'undetermined', tiles: 1 });
});

test.serial('what is slow to decode at any size is refused before decoding', async (t) => {
  const repeat = (bytes, start, end, count) =>
    Buffer.concat([bytes.subarray(0, end), ...Array(count).fill(bytes.subarray(start, end)), bytes.subarray(end)]);
  const [gif, webp, jpeg] = ['animated.gif', 'animated.webp', 'progressive.jpg'].map(bytesOf);
  const frames = repeat(webp, webp.lastIndexOf('ANMF'), webp.length, 5000);
  frames.writeUInt32LE(frames.length - 8, 4);
  const text = pngChunk('zTXt', Buffer.concat([Buffer.from('k\0\0'), deflateSync(Buffer.alloc(5e6, 'a'))]));
  for (const [bytes, message] of [
    [apng(Array(5000).fill({ png: clean })), /over 4,096 frames/],
    [repeat(gif, gif.lastIndexOf(Buffer.of(0x21, 0xf9, 4)), gif.length - 1, 5000), /over 4,096 frames/],
    [frames, /over 4,096 frames/],
    [repeat(jpeg, jpeg.lastIndexOf('\xFF\xDA', -1, 'latin1'), jpeg.length - 2, 100), /over 64 scans/],
    [withChunks(clean, text, text), /bytes of metadata/],
  ]) {
    const cost = await costOf(t, bytes);
    t.like(cost, REFUSED);
    t.regex(cost.message, message);
  }
  const padded = Buffer.concat([jpeg.subarray(0, 2), Buffer.alloc(1 << 20, 0xff), jpeg.subarray(2)]);
  t.like(await costOf(t, padded), { outcome: 'ERR_UNREADABLE_IMAGE', decodes: 0 });
});

test.serial('a grid that understates its size is refused before its tiles are decoded', async (t) => {
  const box = (type, ...parts) => {
    const content = Buffer.concat(parts);
    return Buffer.concat([words(8 + content.length), Buffer.from(type), content]);
  };
  const sizes = box('ipco', box('ispe', words(0, 64, 64)), box('ispe', words(0, 512, 512)));
  // Item 1 has the first size, and is made of item 2, which has the second, 400 times over.
  const owners = box('ipma', words(0, 2, 0x00010101, 0x00020102));
  const tiles = box('iref', words(0), box('dimg', words(0x00010000 + 400, ...Array(200).fill(0x00020002))));
  const meta = box('meta', words(0), box('iprp', sizes, owners), tiles);
  const cost = await costOf(t, Buffer.concat([box('ftyp', Buffer.from('avif\0\0\0\0mif1')), meta]));
  t.is(cost.decodes, 0);
  t.regex(cost.message, /its tiles are far larger than it is/);
});

test.serial("the paper method's grid is the same for any shape, and a thin image still has a limit", async (t) => {
  const { db } = await patchWorld();
  const detector = await openDetector({ db, method: 'paper' });
  t.teardown(() => detector[Symbol.dispose]());
  t.is(detector.tilesOf, undefined);
  const scan = async (bytes, ...flags) =>
    ragproof(['scan', written('a.png', bytes), '--db', db, '--method', 'paper', '--threshold', '9', ...flags]);
  t.is((await scan(await strip(30_000, 2))).code, 0);
  const { code, stderr } = await scan(await strip(100_000, 1), '--max-views', '1');
  t.is(code, 2);
  t.regex(stderr, /^ragproof: .*a\.png: the image is 100000×1.*limit is 1\./);
});
