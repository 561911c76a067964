import test from 'ava';
import fc from 'fast-check';
import { range } from '../../dist/base/arrays.js';
import { mergedRegions } from '../../dist/screen/dense/dense.js';
import {
  closeLookAt,
  enclosing,
  inPixels,
  likenessHeat,
  peakWithin,
  spotsOf,
  surveyOf,
} from '../../dist/screen/dense/geometry.js';

const side = fc.oneof(fc.integer({ min: 1, max: 40 }), fc.integer({ min: 1, max: 30_000 }));
const holds = (t, ...property) => t.notThrows(() => fc.assert(fc.property(...property), { seed: 1, numRuns: 1000 }));
const inside = ([x, y, wide, high], width, height) =>
  [x, y, wide, high].every(Number.isInteger) &&
  Math.min(x, y) >= 0 &&
  Math.min(wide, high) >= 1 &&
  x + wide <= width &&
  y + high <= height;

test('a survey covers every pixel of any image, in a bounded number of views', (t) => {
  holds(t, side, side, (width, height) => {
    const boxes = surveyOf([height, width, 3]).map(({ box }) => box);
    const axis = width >= height ? 0 : 1;
    const ends = [0, ...boxes.map((box) => box[axis] + box[axis + 2])];
    return (
      boxes.length <= 32 &&
      boxes.every((box, i) => inside(box, width, height) && box[axis] <= ends[i]) &&
      boxes.every((box) => box[3 - axis] === Math.min(width, height)) &&
      ends.at(-1) === Math.max(width, height)
    );
  });
});

test('a photo is one view of its own shape, and tiles overlap by more than a patch of 65 px', (t) => {
  t.deepEqual(surveyOf([480, 640]), [{ box: [0, 0, 640, 480], rows: 16, columns: 21 }]);
  t.deepEqual(surveyOf([1920, 1080]), [{ box: [0, 0, 1080, 1920], rows: 28, columns: 16 }]);
  const tiles = surveyOf([224, 2000]).map(({ box }) => box);
  t.is(tiles.length, 5);
  for (const [i, [x]] of tiles.slice(1).entries()) t.true(tiles[i][0] + tiles[i][2] - x > 65);
});

test('a close look and a box lie inside the image, wherever the area is', (t) => {
  const place = fc.double({ min: -0.5, max: 1.5, noNaN: true });
  holds(t, side, side, place, place, place, (width, height, x, y, size) => {
    const area = [x * width, y * height, Math.abs(size) * width, Math.abs(size) * height];
    const boxes = [closeLookAt(area, [height, width]).box, enclosing(area, [height, width])];
    return boxes.every((box) => inside(box, width, height));
  });
});

test("a tile's tokens map to the image's pixels", (t) => {
  t.deepEqual(inPixels([1, 2, 3, 4], { box: [100, 0, 320, 80], rows: 16, columns: 32 }), [110, 10, 30, 20]);
});

/** Each token's heat is the share of it that a rectangle hides, times that rectangle's level. */
function heatOf(...rectangles) {
  const share = (token, start, length) => Math.max(0, Math.min(token + 1, start + length) - Math.max(token, start));
  const values = Float32Array.from(range(16 * 21), (i) =>
    rectangles.reduce(
      (sum, [x, y, wide, high, level = 1]) => sum + level * share(i % 21, x, wide) * share(Math.floor(i / 21), y, high),
      0,
    ),
  );
  return { rows: 16, columns: 21, values, base: 0, spill: 0 };
}

const near = (actual, expected, by) => actual.every((value, i) => Math.abs(value - expected[i]) <= by);

test('an outline follows a patch to within a third of a token, at an edge and at any size', (t) => {
  for (const patch of [
    [3.3, 4.6, 4.2, 4.2],
    [0, 0, 2, 2],
    [17.5, 12.5, 3.5, 3.5],
    [2.2, 1.7, 12, 9],
  ]) {
    const spots = spotsOf(heatOf(patch), 1);
    const corners = ([x, y, wide, high]) => [x, y, x + wide, y + high];
    t.true(near(corners(spots[0].outline), corners(patch), 1 / 3), `${patch}: ${spots[0].outline}`);
  }
});

test('the focus is centred on a small patch, and stays small on a large one', (t) => {
  const [x, y, size] = spotsOf(heatOf([5.4, 7.7, 1.8, 1.8]), 1)[0].focus;
  t.true(near([x + size / 2, y + size / 2], [6.3, 8.6], 0.1));
  t.true(spotsOf(heatOf([1, 1, 14, 14]), 1)[0].focus[2] <= 8);
});

test('spots come hottest first, down to the least peak, and there is always one', (t) => {
  const heat = heatOf([1, 1, 3, 3, 0.5], [10, 10, 3, 3, 1], [16, 2, 3, 3, 0.25]);
  const peaks = (...limits) => spotsOf(heat, ...limits).map(({ peak }) => peak);
  t.deepEqual([peaks(9, 0.2), peaks(9, 0.4), peaks(1, 0.2), peaks(9, 2)], [[1, 0.5, 0.25], [1, 0.5], [1], [1]]);
  t.deepEqual(peakWithin(heat, [0, 0, 5, 5]), { peak: 0.5, window: [1, 1, 2, 2] });
  t.true(spotsOf(heatOf(), 3, 0.1)[0].outline.every(Number.isFinite));
});

test('likeness is measured from its usual level', (t) => {
  const cosines = heatOf([4, 4, 3, 3, 0.2]).values.map((value) => value + 0.25);
  t.deepEqual(spotsOf(likenessHeat({ rows: 16, columns: 21 }, cosines), 1)[0].square, [4, 4, 3, 3]);
});

test('regions that overlap, even by way of a third, become the best of them', (t) => {
  const regions = [
    [0, 0, 10, 10],
    [50, 50, 5, 5],
    [15, 0, 10, 10],
    [8, 2, 9, 20],
  ].map((box, i) => ({ box, score: 9 - i }));
  t.deepEqual(mergedRegions(regions), [
    { box: [0, 0, 25, 22], score: 9 },
    { box: [50, 50, 5, 5], score: 8 },
  ]);
});
