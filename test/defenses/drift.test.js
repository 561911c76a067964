import { dirname } from 'node:path';
import test from 'ava';
import sharp from 'sharp';
import { Scope } from '../../dist/base/scope.js';
import { checkDefenses, onlyRejects, openDefense } from '../../dist/defenses/registry.js';
import { readPixels, toPixels } from '../../dist/image/pixels.js';
import { cosine } from '../../dist/metrics/vectors.js';
import { Encoder } from '../../dist/models/encoder.js';
import { preprocess, signStep } from '../../dist/native/pixels.js';
import { Tensor } from '../../dist/native/tensor.js';
import { scratch } from '../helpers/files.js';
import { CLIP, SIGLIP, thumbnails } from '../helpers/world.js';

const files = await thumbnails(8);
const folder = dirname(files[0]);
const photos = await Promise.all(files.map((file) => readPixels(file)));
const encoder = await Encoder.load(SIGLIP);
const scope = new Scope();

const applied = (defense, images) =>
  defense.apply(
    images.map((pixels) => ({ pixels })),
    scope,
  );
const scoresOf = async (defense, images) => (await applied(defense, images)).map(({ score }) => score);
const lax = await openDefense('drift', { encoder, noiseThreshold: 2 });

test('it rejects from the threshold on, and changes nothing', async (t) => {
  const scores = await scoresOf(lax, photos);
  const noiseThreshold = scores.toSorted((a, b) => b - a)[2];
  const defense = await openDefense('drift', { encoder, noiseThreshold });
  const results = await applied(defense, photos);
  t.deepEqual(
    results.map(({ rejected }) => rejected),
    scores.map((score) => score >= noiseThreshold),
  );
  t.is(results.filter(({ rejected }) => rejected).length, 3);
  t.true(results.every(({ pixels }, item) => pixels === photos[item]));
  t.not(defense.identity, lax.identity);
  t.true(onlyRejects('drift'));
});

test('its portable options open the same defence without the calibration folder', async (t) => {
  const { portable, identity } = await openDefense('drift', { encoder, calibration: folder });
  t.is((await openDefense('drift', { encoder, ...portable })).identity, identity);
});

test('a score does not depend on the rest of the batch', async (t) => {
  t.is((await scoresOf(lax, [photos[3]]))[0], (await scoresOf(lax, photos))[3]);
});

test('the score is the drift under a zoom and JPEG at the size of the input', async (t) => {
  const side = encoder.architecture.imageSize;
  const resize = async (tensor, resized, filter) => {
    const axis = (source) => ({ source, resized, start: Math.floor((resized - side) / 2), size: side });
    const [rows, columns] = tensor.shape.map(axis);
    const plan = { rows, columns, filter, rescale: 1, mean: [0, 0, 0], deviation: [1, 1, 1] };
    const planes = await (await preprocess([{ tensor, plan }]))[0].floats();
    const data = Uint8Array.from(planes, (_, at) => planes[(at % 3) * side * side + Math.floor(at / 3)]);
    return toPixels({ width: side, height: side, data });
  };
  const seen = await resize(photos[0], side, encoder.preprocessing.filter);
  const zoomed = await (await resize(seen, Math.round((side * 15) / 14), 3)).levels();
  const saved = sharp(zoomed, { raw: { width: side, height: side, channels: 3 } }).jpeg({ quality: 75 });
  const pair = [photos[0], await readPixels(await saved.toBuffer())];
  t.deepEqual(await scoresOf(lax, [photos[0]]), [1 - cosine(...(await encoder.embedPixels(pair, 'int8')))]);
});

test('a flat image of one pixel gets a score, and passes', async (t) => {
  const dot = await toPixels({ width: 1, height: 1, data: Uint8Array.of(128, 128, 128) });
  const [score] = await scoresOf(lax, [dot]);
  t.true(score > 0 && score < 1e-6);
});

for (const [name, model] of Object.entries({ SigLIP: SIGLIP, CLIP })) {
  test(`the detector gives ${name}'s own score, and its gradient moves that either way`, async (t) => {
    const defense = await openDefense('drift', { encoder: await Encoder.load(model), noiseThreshold: 0.5 });
    const { detector, through } = await defense.awareness();
    t.is(through, undefined);
    t.is(detector.threshold, 0.5);
    const before = await scoresOf(defense, photos);
    const pass = await detector.stage(photos, scope);
    t.deepEqual(await Promise.all(pass.outputs.map(async (one) => (await one.floats())[0])), before.map(Math.fround));

    // Only some of the batch is pulled back, as when the other images have stopped.
    const halves = [
      [6, 1, 4, 3],
      [7, 0, 5, 2],
    ];
    for (const [items, sign] of halves.flatMap((half) => [1, -1].map((sign) => [half, sign]))) {
      const tensor = await Tensor.of(Float32Array.of(sign));
      const gradients = await pass.pullBack(items.map((item) => ({ item, tensor })));
      const moved = await Tensor.copies(items.map((item) => photos[item]));
      // One level: on these tiny models two can carry a score past its minimum, in float32 too.
      await signStep(
        items.map((item, place) => ({
          original: photos[item],
          current: moved[place],
          gradient: gradients[place],
          step: 1,
          epsilon: 1,
        })),
      );
      const after = await scoresOf(defense, moved);
      t.deepEqual(
        items.map((item, place) => Math.sign(before[item] - after[place])),
        items.map(() => sign),
      );
    }
  });
}

test('--calibration sets the threshold on the photos that are not queries', async (t) => {
  const scores = await scoresOf(lax, photos);
  const highest = scores.indexOf(Math.max(...scores));
  const notices = [];
  const context = { encoder, calibration: folder, queryImages: [files[highest], 'missing.png'] };
  const defense = await openDefense('drift', context, { onNotice: (notice) => notices.push(notice) });
  t.deepEqual(
    (await applied(defense, photos)).map(({ rejected }) => rejected),
    scores.map((_, item) => item === highest),
  );
  t.true(notices.includes('Images left out: 1 among the queries.'));
  t.regex(notices.at(-1), /for 1% false positives on 7 clean images\. That needs about 299/);
  await t.throwsAsync(openDefense('drift', { ...context, queryImages: files }), {
    message: /^--calibration has no image to calibrate on \(left out: 8 among the queries\)/,
  });
});

test('what is missing or contradictory is said in one line', async (t) => {
  const refuses = (promise, message) => t.throwsAsync(promise, { name: 'InputError', message });
  await refuses(openDefense('drift', {}), /needs a retriever/);
  await refuses(openDefense('drift', { encoder }), /no threshold for this retriever\. Pass --calibration/);
  await refuses(checkDefenses('drift', { noiseThreshold: 0 }), /above 0 .* for noiseThreshold/);
  await refuses(checkDefenses('drift', { noiseThreshold: 0.1, calibration: folder }), /Leave one of them out/);
  await refuses(checkDefenses('drift', { calibration: scratch() }), /no images found|not found/);
  await refuses(checkDefenses('drift', { db: scratch() }), /no patch database/);
});
