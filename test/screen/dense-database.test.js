import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { range } from '../../dist/base/arrays.js';
import { InputError } from '../../dist/base/errors.js';
import { toPixels } from '../../dist/image/pixels.js';
import { addWithBuiltIn, buildWithBuiltIn } from '../../dist/screen/database/build.js';
import { saveCalibration } from '../../dist/screen/database/format.js';
import { openDetector } from '../../dist/screen/database/open.js';
import { photoDigest } from '../../dist/screen/placement.js';
import { fixture, scratch } from '../helpers/files.js';
import { ENCODER, makePhoto, patchWorld, writePatches, writePhotos } from '../helpers/patch-world.js';

const CALIBRATION = { threshold: 0.25, falsePositiveRate: 0.01, cleanImages: 300, patches: 3 };
const background = await writePhotos(range(4).map((seed) => 100 + seed));
const world = await patchWorld({ method: ['paper', 'dense'], background, cover: undefined, grid: 2 });
await saveCalibration(world.db, 'dense', 'cosine', CALIBRATION, ['abc']);

const manifestOf = (db) => JSON.parse(readFileSync(join(db, 'manifest.json')));
const statisticsOf = (db) => manifestOf(db).statistics;
const uses = (detector, seeds) => seeds.map((seed) => detector.usedPhoto(photoDigest(makePhoto(seed))));

async function open(t, options) {
  const detector = await openDetector(options);
  t.teardown(() => detector[Symbol.dispose]());
  return detector;
}

async function build(options) {
  const images = await writePhotos([20, 21, 22, 23]);
  return buildWithBuiltIn(world.db, { out: scratch(), images, encoder: ENCODER, ...options });
}

test.serial('dense is the default method, under the cosine alone', async (t) => {
  t.like(world.summary, { photos: 9, thresholds: [{ method: 'dense', cleanImages: 3, provisional: true }] });
  const detector = await open(t, { db: world.db });
  t.like(detector, { method: 'dense', calibration: CALIBRATION });
  t.deepEqual(uses(detector, [100, 103, 104]), ['build', 'build', undefined]);
  const [{ best }] = await detector.match([await toPixels(await detector.exampleImage(0, 3))], Infinity);
  t.true(Number.isFinite(best.score) && best.neighbours.length > 0);
  await t.throwsAsync(detector.withDistance('l2'), { instanceOf: InputError, message: /add --method paper/ });
});

test.serial('on the built-in encoder, a build inherits the statistics, their threshold and their photos', async (t) => {
  const made = await build({});
  t.deepEqual(statisticsOf(made.folder), statisticsOf(world.db));
  t.true(manifestOf(made.folder).tightLooks);
  t.deepEqual([made.photos, made.thresholds], [4, [{ method: 'dense', distance: 'cosine', ...CALIBRATION }]]);
  const detector = await open(t, { db: made.folder });
  t.deepEqual([...uses(detector, [100, 20]), detector.usedPhoto('abc')], ['build', 'build', 'calibrate']);
});

test.serial('with a background or another encoder it measures its own, but not on held-out photos', async (t) => {
  const overlapping = await writePhotos([20, 21, 22, 23]);
  for (const options of [{ background: overlapping }, { encoder: fixture('models', 'tiny-dinov2-swiglu') }]) {
    const made = await build(options);
    t.notDeepEqual(statisticsOf(made.folder), statisticsOf(world.db));
    t.like(made.thresholds, [{ method: 'dense', cleanImages: 1, provisional: true }]);
    const found = uses(await open(t, { db: made.folder }), [20, 21, 22, 23, 100]);
    t.deepEqual(found.sort(), ['build', 'build', 'build', 'calibrate', undefined]);
  }
});

test.serial('adding grows both methods, and leaves the statistics', async (t) => {
  const grown = await addWithBuiltIn(world.db, { db: scratch(), patches: await writePatches([9]) });
  for (const [index, { entries }] of world.summary.methods.entries()) t.true(grown.methods[index].entries > entries);
  t.deepEqual(statisticsOf(grown.folder), statisticsOf(world.db));
});
