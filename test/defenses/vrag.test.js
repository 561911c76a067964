import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { range } from '../../dist/base/arrays.js';
import { Draws } from '../../dist/base/draws.js';
import { InputError } from '../../dist/base/errors.js';
import { Scope } from '../../dist/base/scope.js';
import { openFilter } from '../../dist/defenses/open-filter.js';
import { checkDefenses, openDefense } from '../../dist/defenses/registry.js';
import { encodePng } from '../../dist/image/encode.js';
import { toPixels } from '../../dist/image/pixels.js';
import { loadSurrogate } from '../../dist/models/surrogate.js';
import { Tensor } from '../../dist/native/tensor.js';
import { StoredEntries } from '../../dist/screen/database/entries.js';
import { readDatabase, readPart, saveCalibration, storeOf } from '../../dist/screen/database/format.js';
import { openDetector } from '../../dist/screen/database/open.js';
import { closeLookAt, surveyOf } from '../../dist/screen/dense/geometry.js';
import { scoreStage } from '../../dist/screen/dense/gradient.js';
import { decodeStatistics, Network } from '../../dist/screen/dense/network.js';
import { openScreen } from '../../dist/screen/screen.js';
import { assertClose, cosine, dot, mean } from '../helpers/algebra.js';
import { scratch } from '../helpers/files.js';
import { ENCODER, makePatch, makePhoto, patched, patchWorld, writePhotos } from '../helpers/patch-world.js';

const background = await writePhotos(range(4).map((seed) => 100 + seed));
const world = await patchWorld({ method: 'dense', background, cover: undefined });
const scope = new Scope();
const BOX = [150, 40, 64, 64];
const clean = makePhoto(50, 290, 224);
const attacked = await patched(clean, makePatch(0), BOX);

async function withThreshold(threshold) {
  const db = scratch();
  cpSync(world.db, db, { recursive: true });
  await saveCalibration(
    db,
    'dense',
    'cosine',
    { threshold, falsePositiveRate: 0.01, cleanImages: 300, patches: 3 },
    [],
  );
  return db;
}

const detector = await openDetector({ db: world.db });
const bestOf = async (image) => (await detector.match([await toPixels(image)], Infinity))[0].best;
const threshold = ((await bestOf(clean)).score + (await bestOf(attacked)).score) / 2;
const db = await withThreshold(threshold);
const defense = await openDefense('vrag', { db });

const database = await readDatabase(db);
const encoder = await loadSurrogate(ENCODER, {});
const statistics = decodeStatistics(await readPart(db, database.manifest.statistics), encoder.model);
const network = new Network(encoder);
const [far, near] = [
  await network.reader('survey', statistics.survey),
  await network.reader('close', statistics.close),
];

test.serial('it blanks what the screen finds, rejects nothing, and leaves a clean upload alone', async (t) => {
  const uploads = [];
  for (const image of [clean, attacked]) uploads.push({ pixels: await toPixels(image), draws: new Draws(0) });
  const [passed, masked] = await defense.apply(uploads, scope);
  t.is(passed.pixels, uploads[0].pixels);
  t.deepEqual([passed.boxes, passed.rejected, masked.rejected], [[], false, false]);
  t.deepEqual(await uploads[1].pixels.levels(), attacked.data);

  const [screen, filter, image] = [
    await openScreen({ db }),
    await openFilter('vrag', { db }),
    await encodePng(attacked),
  ];
  const verdict = await screen.scan(image);
  t.like(verdict, { verdict: 'attacked', score: masked.score, boxes: masked.boxes });
  t.deepEqual(await filter.apply(image), await screen.mask(image, verdict));
});

test.serial('its identity follows the threshold, and not the folder', async (t) => {
  const identityAt = async (value) => (await openDefense('vrag', { db: await withThreshold(value) })).identity;
  t.is(await identityAt(threshold), defense.identity);
  t.not(await identityAt(threshold + 0.01), defense.identity);
});

/** A resize clamps what is near 0 or 255, and rounds a small step on a flat colour away. */
function grainy(image) {
  const draws = new Draws('grain');
  return { ...image, data: image.data.map((level) => draws.between(35, 45) + 0.7 * level) };
}

const stickered = async (seed) =>
  grainy(await patched(makePhoto(seed, 224, 290), makePatch(20 + seed), [30, 120, 70, 70]));

/** The stage's score and gradient, for a batch's second item and a seed other than 1. */
async function differentiated(stage, image) {
  const pass = await stage([await toPixels(makePhoto(0, 224, 290)), await toPixels(image)], scope);
  const [tensor] = await pass.pullBack([{ item: 1, tensor: await Tensor.of(Float32Array.of(-2)) }]);
  return { score: (await pass.outputs[1].floats())[0], gradient: (await tensor.floats()).map((value) => value / -2) };
}

const moved = (image, step, way) => ({ ...image, data: image.data.map((level, at) => level + way * step[at]) });

/** The score that a spot's grounds give, with its views held still. */
async function regionOn(image, grounds, entry) {
  const { survey, window, close, slopes } = grounds;
  const [[heat], [look]] = [await far([{ image, view: survey }]), await near([{ image, view: close }])];
  const peak = mean(range(4).map((i) => heat.scores[(window[1] + (i >> 1)) * survey.columns + window[0] + (i % 2)]));
  const score = slopes.peak * peak + slopes.close * look.scores[0] + slopes.likeness * cosine(look.codes[0], entry);
  return { score: score - grounds.discount, grounds: { ...grounds, code: look.codes[0] } };
}

test.serial("the detector gives the screen's score, and steps down its gradient lower that", async (t) => {
  const { detector } = await defense.awareness();
  t.is(detector.threshold, threshold);
  const entries = (await StoredEntries.open(db, storeOf(database, 'dense'))).under('cosine');
  let image = await stickered(0);
  const scores = [];
  for (const _ of range(12)) {
    const { score, gradient } = await differentiated(detector.stage, image);
    const best = await bestOf(image);
    t.is(score, Math.fround(best.score));
    scores.push(score);
    image = moved(image, gradient.map(Math.sign), -2);
    const after = await regionOn(await toPixels(image), best.grounds, await entries.nearestVector(best.grounds.code));
    t.true(after.score < score, `the spot went from ${score} to ${after.score}`);
  }
  // The image's score may rise at any step, since on a random model every spot scores about the same.
  t.true(Math.min(...scores) < scores[0], `${scores}`);
});

test.serial("a region's grounds give its score, whether it is like patches at large or a stored one", async (t) => {
  const entries = (await StoredEntries.open(db, storeOf(database, 'dense'))).under('cosine');
  const stored = new Set();
  for (const image of [attacked, await detector.exampleImage(1, 0), ...(await Promise.all(range(5).map(stickered)))]) {
    const { score, grounds } = await bestOf(image);
    const again = await regionOn(await toPixels(image), grounds, await entries.nearestVector(grounds.code));
    assertClose(t, again.score, score, 1e-4);
    stored.add(grounds.slopes.likeness > 0);
  }
  t.is(stored.size, 2);
});

test.serial("finite differences bear out the gradient of each of a score's three parts", async (t) => {
  const image = await stickered(0);
  const views = {
    survey: surveyOf([290, 224])[0],
    window: [3, 10, 2, 2],
    discount: 0,
    close: closeLookAt([30, 120, 70, 70], [290, 224]),
  };
  const entry = Float32Array.from(range(encoder.model.width), (index) => 3 * Math.sin(index));
  for (const part of ['peak', 'close', 'likeness']) {
    const regionOf = (pixels) =>
      regionOn(pixels, { ...views, slopes: { peak: 0, close: 0, likeness: 0, [part]: 0.5 } }, entry);
    const stage = scoreStage(network, statistics, { nearestVector: async () => entry }, (all) =>
      Promise.all(all.map(regionOf)),
    );
    const { gradient } = await differentiated(stage, image);
    const step = gradient.map((value, at) => (at % 7 === 0 ? Math.sign(value) : 0));
    const scoreAt = async (way) => (await regionOf(await toPixels(moved(image, step, way)))).score;
    // Both passes are in int8, on whole levels.
    assertClose(t, ((await scoreAt(1)) - (await scoreAt(-1))) / 2 / dot(gradient, step), 1, 0.2);
  }
});

test.serial('a database that cannot serve is refused', async (t) => {
  await t.throwsAsync(checkDefenses('vrag', { db: scratch() }), { instanceOf: InputError });
  const bare = await withThreshold(0);
  const manifest = JSON.parse(readFileSync(join(bare, 'manifest.json')));
  manifest.methods.dense.thresholds = {};
  writeFileSync(join(bare, 'manifest.json'), JSON.stringify({ ...manifest, checksum: undefined }));
  await t.throwsAsync(checkDefenses('vrag', { db: bare }), { instanceOf: InputError, message: /no threshold/ });
  const paper = await openDefense('vrag', { db: (await patchWorld({ grid: 1 })).db });
  await t.throwsAsync(paper.awareness(), { instanceOf: InputError, message: /needs the dense method/ });
});
