import { join } from 'node:path';
import test from 'ava';
import sharp from 'sharp';
import { decodeImage } from '../../dist/image/decode.js';
import { encodePng } from '../../dist/image/encode.js';
import { flatten } from '../../dist/image/image.js';
import { openScreen } from '../../dist/index.js';
import { combineViews } from '../../dist/screen/views.js';
import { scratch } from '../helpers/files.js';
import { makePatch, makePhoto, patched, patchWorld } from '../helpers/patch-world.js';
import { BOX, fakeDetector, fakeScreen, folderOf, picture, scanAll } from '../scan/setup.js';

const OTHER_BOX = [100, 60, 20, 25];

/** A PNG whose opacity at each pixel is `opacity(x, y)`. */
function withOpacity({ width, height, data }, opacity) {
  const rgba = Buffer.alloc(4 * width * height);
  for (let pixel = 0; pixel < width * height; pixel++) {
    rgba.set(
      [...data.subarray(3 * pixel, 3 * pixel + 3), opacity(pixel % width, Math.floor(pixel / width))],
      4 * pixel,
    );
  }
  return sharp(rgba, { raw: { width, height, channels: 4 } })
    .png()
    .toBuffer();
}

const clearIn =
  ([left, top, wide, high]) =>
  (x, y) =>
    x >= left && x < left + wide && y >= top && y < top + high ? 0 : 255;

/** Takes the rectangle of pure `level`, if there is one, for a patch as well. */
function detectorOf(level) {
  const detector = fakeDetector();
  const match = async (pictures, threshold) => {
    const findings = await fakeDetector().match(pictures, threshold);
    for (const [index, pixels] of pictures.entries()) {
      const [data, width] = [Buffer.from(await pixels.levels()), pixels.shape[1]];
      const [first, last] = [data.indexOf(Buffer.alloc(3, level)), data.lastIndexOf(Buffer.alloc(3, level))].map(
        (at) => at / 3,
      );
      if (first < 0) continue;
      const [x, y] = [first % width, Math.floor(first / width)];
      const box = [x, y, (last % width) - x + 1, Math.floor(last / width) - y + 1];
      const best = { ...findings[index].best, box, score: 0.9 };
      findings[index] = { best, regions: [best] };
    }
    return findings;
  };
  return { ...detector, match };
}

test('a patch under zero alpha is found', async (t) => {
  const verdict = await (await fakeScreen(t)).scan(await withOpacity(picture([BOX]), clearIn(BOX)));
  t.like(verdict, { verdict: 'attacked', boxes: [BOX], background: undefined });
});

for (const [background, level] of Object.entries({ white: 255, black: 0 })) {
  test(`a patch that the alpha draws on ${background} is found, and masked`, async (t) => {
    const folder = folderOf({ 'a.png': await withOpacity(picture(), clearIn(BOX)) });
    const maskTo = scratch();
    const [verdict] = await scanAll({ paths: folder, maskTo }, detectorOf(level));
    t.like(verdict, { verdict: 'attacked', found: ['patch'], score: 0.9, boxes: [BOX], background });
    const screen = await fakeScreen(t);
    const blanked = await screen.mask(await withOpacity(picture(), () => 255), [BOX]);
    t.deepEqual(await decodeImage(join(maskTo, 'a.png')), await decodeImage(blanked));
  });
}

test('with a patch in each hiding place, both are boxed', async (t) => {
  const both = (x, y) => Math.min(clearIn(BOX)(x, y), clearIn(OTHER_BOX)(x, y));
  const bytes = await withOpacity(picture([BOX]), both);
  const { boxes, background } = await (await fakeScreen(t, {}, detectorOf(255))).scan(bytes);
  t.deepEqual([boxes, background], [[BOX, [10, 20, 110, 65]], undefined]);
});

test('only views that differ are screened, and a clean image is passed on bare', async (t) => {
  const blackBelow = picture();
  blackBelow.data.fill(0, 0, 3);
  for (const [bytes, views] of [
    [await withOpacity(picture(), () => 255), 1],
    [await withOpacity(blackBelow, clearIn([0, 0, 1, 1])), 2],
    [await withOpacity(picture(), () => 128), 3],
  ]) {
    const [detector, maskTo] = [fakeDetector(), scratch()];
    const [verdict] = await scanAll({ paths: folderOf({ 'a.png': bytes }), maskTo }, detector);
    t.deepEqual([verdict.verdict, verdict.background, detector.batches.length], ['clean', undefined, views]);
    t.deepEqual((await decodeImage(verdict.masked)).data, (await decodeImage(bytes)).data);
  }
});

test('the gravest verdict wins, and noise in any view counts', (t) => {
  const clean = { verdict: 'clean', found: [], score: 0.4, boxes: [], noise: { score: 1, threshold: 5 } };
  const unsure = { ...clean, verdict: 'undetermined', score: 0.3, boxes: [BOX], background: 'white' };
  const noisy = {
    ...clean,
    verdict: 'attacked',
    found: ['noise'],
    noise: { score: 6, threshold: 5 },
    background: 'black',
  };
  const marked = { ...clean, verdict: 'attacked', found: ['patch'], score: 0.2, boxes: [OTHER_BOX] };
  t.like(combineViews(clean, [unsure]), { verdict: 'undetermined', background: 'white' });
  t.like(combineViews(clean, [unsure, noisy]), { verdict: 'attacked', found: ['noise'], background: 'black' });
  t.deepEqual(combineViews(marked, [unsure, noisy]), {
    ...marked,
    found: ['patch', 'noise'],
    boxes: [OTHER_BOX, BOX],
    noise: noisy.noise,
  });
  t.deepEqual(combineViews(clean, [{ ...clean, score: 0.45, background: 'white' }]), { ...clean, score: 0.45 });
});

test('a model scores a transparent image as it does the worst of its views', async (t) => {
  const screen = await openScreen({ db: (await patchWorld()).db, method: 'paper', threshold: 2 });
  t.teardown(screen.dispose);
  const { data } = await patched(makePhoto(20), makePatch(1), [60, 60, 100, 100]);
  const bytes = await withOpacity(makePhoto(20), (x, y) => data[3 * (224 * y + x)]);
  const bare = await decodeImage(bytes);
  const scores = [];
  for (const view of [bare, await flatten(bare, 'white'), await flatten(bare, 'black')]) {
    scores.push((await screen.scan(await encodePng(view))).score);
  }
  const { score } = await screen.scan(bytes);
  t.is(score, Math.max(...scores));
  t.true(score > scores[0]);
});
