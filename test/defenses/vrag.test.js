import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { range } from '../../dist/base/arrays.js';
import { Draws } from '../../dist/base/draws.js';
import { InputError } from '../../dist/base/errors.js';
import { Scope } from '../../dist/base/scope.js';
import { checkDefenses, openDefense } from '../../dist/defenses/catalogue.js';
import { openFilter } from '../../dist/defenses/open-filter.js';
import { encodePng } from '../../dist/image/encode.js';
import { toPixels } from '../../dist/image/pixels.js';
import { loadSurrogate } from '../../dist/models/surrogate.js';
import { Tensor } from '../../dist/native/tensor.js';
import { saveCalibration } from '../../dist/screen/database/calibration.js';
import { readDatabase, readPart } from '../../dist/screen/database/format.js';
import { openDetector } from '../../dist/screen/database/open.js';
import { scoreStage } from '../../dist/screen/dense/gradient.js';
import { Network } from '../../dist/screen/dense/network.js';
import { decodeStatistics } from '../../dist/screen/dense/statistics.js';
import { closeLookAt, surveyOf } from '../../dist/screen/dense/views.js';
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
const bestOf = async (picture) => (await detector.match([await toPixels(picture)], Infinity))[0].best;
const threshold = ((await bestOf(clean)).score + (await bestOf(attacked)).score) / 2;
const db = await withThreshold(threshold);
const defense = await openDefense('vrag', { db });

test.serial('it blanks what the screen finds, rejects nothing, and leaves a clean upload alone', async (t) => {
  const uploads = [];
  for (const picture of [clean, attacked]) uploads.push({ pixels: await toPixels(picture), draws: new Draws(0) });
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
function grainy(picture) {
  const draws = new Draws('grain');
  return { ...picture, data: picture.data.map((level) => draws.between(35, 45) + 0.7 * level) };
}

/** The stage's score, and how much it rises along the stage's gradient, as a share of what that predicts. */
async function stepped(stage, picture, best) {
  const pass = await stage([await toPixels(makePhoto(0, 224, 290)), await toPixels(picture)], scope);
  const [tensor] = await pass.pullBack([{ item: 1, tensor: await Tensor.of(Float32Array.of(-2)) }]);
  const gradient = (await tensor.floats()).map((value) => value / -2);
  const step = gradient.map((value, at) => (at % 7 === 0 ? Math.sign(value) : 0));
  const moved = (way) => best({ ...picture, data: picture.data.map((level, at) => level + way * step[at]) });
  const [up, down] = [await moved(1), await moved(-1)];
  return {
    score: (await pass.outputs[1].floats())[0],
    ratio: (up.score - down.score) / 2 / dot(gradient, step),
  };
}

const stickered = async (seed) =>
  grainy(await patched(makePhoto(seed, 224, 290), makePatch(20 + seed), [30, 120, 70, 70]));

test.serial("the tripwire gives the screen's score, and a gradient that finite differences bear out", async (t) => {
  const { tripwire } = await defense.awareness();
  t.is(tripwire.threshold, threshold);
  const ratios = [];
  for (const seed of range(9)) {
    const picture = await stickered(seed);
    const { score, ratio } = await stepped(tripwire.stage, picture, bestOf);
    t.is(score, Math.fround((await bestOf(picture)).score));
    ratios.push(ratio);
  }
  // The score jumps where a step moves the close look, or changes which spot is best.
  assertClose(t, ratios.sort((a, b) => a - b)[4], 1, 0.25);
});

test.serial("each of a score's three parts has its own gradient right", async (t) => {
  const { folder, manifest } = await readDatabase(db);
  const encoder = await loadSurrogate(ENCODER, {});
  const statistics = decodeStatistics(await readPart(folder, manifest.statistics), encoder.model);
  const network = new Network(encoder);
  const [far, near] = [
    await network.reader('survey', statistics.survey),
    await network.reader('close', statistics.close),
  ];
  const picture = await stickered(0);
  const [survey] = surveyOf([290, 224]);
  const [window, close] = [[3, 10, 2, 2], closeLookAt([30, 120, 70, 70], [290, 224])];
  const entry = Float32Array.from(range(encoder.model.width), (index) => 3 * Math.sin(index));
  for (const part of ['peak', 'close', 'likeness']) {
    const slopes = { peak: 0, close: 0, likeness: 0, [part]: 0.5 };
    const regionOf = async (pixels) => {
      const [[heat], [look]] = [
        await far([{ picture: pixels, view: survey }]),
        await near([{ picture: pixels, view: close }]),
      ];
      const peak = mean([10, 11].flatMap((row) => [3, 4].map((column) => heat.scores[row * survey.columns + column])));
      const parts = { peak, close: look.scores[0], likeness: cosine(look.codes[0], entry) };
      return { score: parts[part] / 2, grounds: { survey, window, close, code: look.codes[0], slopes } };
    };
    const stage = scoreStage(network, statistics, { nearestVector: async () => entry }, (all) =>
      Promise.all(all.map(regionOf)),
    );
    const { ratio } = await stepped(stage, picture, async (moved) => regionOf(await toPixels(moved)));
    assertClose(t, ratio, 1, 0.15);
  }
});

test.serial('a database that cannot serve is refused', async (t) => {
  await t.throwsAsync(checkDefenses('vrag', { db: scratch() }), { instanceOf: InputError });
  const bare = await withThreshold(0);
  const manifest = JSON.parse(readFileSync(join(bare, 'manifest.json')));
  manifest.methods.dense.thresholds = {};
  writeFileSync(join(bare, 'manifest.json'), JSON.stringify(manifest));
  await t.throwsAsync(checkDefenses('vrag', { db: bare }), { instanceOf: InputError, message: /no threshold/ });
  const paper = await openDefense('vrag', { db: (await patchWorld({ grid: 1 })).db });
  await t.throwsAsync(paper.awareness(), { instanceOf: InputError, message: /needs the dense method/ });
});
