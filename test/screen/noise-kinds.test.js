/** Drift on pages and other graphics, with the tiny SigLIP as the retriever. */
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import test from 'ava';
import { Draws } from '../../dist/base/draws.js';
import { openDefense } from '../../dist/defenses/registry.js';
import { Encoder } from '../../dist/models/encoder.js';
import { calibrationText } from '../../dist/report/calibration.js';
import { Tally, verdictLine } from '../../dist/report/sheet/verdicts.js';
import { calibrateScreen } from '../../dist/screen/calibrate.js';
import { readDatabase } from '../../dist/screen/database/format.js';
import { kindOf } from '../../dist/screen/image-kind.js';
import { saveNoiseThreshold } from '../../dist/screen/noise.js';
import { combineViews } from '../../dist/screen/views.js';
import { fixture, scratch } from '../helpers/files.js';
import { copyOf, SIGLIP, thumbnails } from '../helpers/world.js';
import { fakeScreen, folderOf, open, picture, scanAll } from '../scan/setup.js';

const encoder = await Encoder.load(SIGLIP);
const SIDE = encoder.architecture.imageSize;

/** Lines of random marks in the upper half. */
function page(seed, { ground = 255, ink = 0 } = {}) {
  const draws = new Draws(seed, 'page');
  const data = new Uint8Array(3 * SIDE * SIDE).fill(ground);
  for (let at = 0; at < (SIDE * SIDE) / 2; at++) data.fill(draws.pick([ground, ink]), 3 * at, 3 * at + 3);
  return { width: SIDE, height: SIDE, data };
}

function withGrain(image, levels) {
  const draws = new Draws(0, 'grain');
  return { ...image, data: Uint8ClampedArray.from(image.data, (level) => level + draws.pick([-levels, levels])) };
}

const saved = ({ data, ...size }) =>
  open({ ...size, data: Uint8Array.from(data) })
    .png()
    .toBuffer();
const dark = page(0, { ground: 30, ink: 220 });
const [sheet, screenshot, noisy] = await Promise.all([page(0), dark, withGrain(page(0), 8)].map(saved));
const pages = folderOf(
  Object.fromEntries(await Promise.all([1, 2, 3].map(async (n) => [`${n}.png`, await saved(page(n))]))),
);

/** A database that was calibrated on `images`, with its threshold then replaced, so that it is known who reaches it. */
async function calibrated(images, threshold) {
  const db = copyOf(fixture('format-1', 'screen', 'db'));
  const result = await calibrateScreen({ db, images, noise: true, retriever: SIGLIP });
  await saveNoiseThreshold(db, { ...(await readDatabase(db)).manifest.noise.at(-1), threshold });
  return { result, options: { db, noise: true, retriever: SIGLIP } };
}

const LOW = 1e-9;
const photos = dirname((await thumbnails(3))[0]);
const [onPhotos, onPages] = [await calibrated(photos, LOW), await calibrated(pages, LOW)];

async function verdictsOf(t, options, images) {
  const screen = await fakeScreen(t, options);
  return await Promise.all(images.map(async (image) => (await screen.scan(image)).verdict));
}

test('a scan is still a page, and noise makes a photo of any graphic', (t) => {
  const scanned = withGrain(page(0, { ground: 210 }), 2);
  t.deepEqual([page(0), scanned, dark].map(kindOf), ['page', 'page', 'graphic']);
  t.deepEqual([withGrain(page(0), 8), withGrain(dark, 1)].map(kindOf), ['photo', 'photo']);
  const object = page(0, { ground: 120 });
  object.data.fill(255, object.data.length / 2);
  t.is(kindOf(withGrain(object, 1)), 'photo');
});

test('over the threshold, only the kinds that set it are attacked, and no kind is clean', async (t) => {
  const images = [sheet, screenshot, noisy];
  t.deepEqual(await verdictsOf(t, onPhotos.options, images), ['undetermined', 'undetermined', 'attacked']);
  t.deepEqual(await verdictsOf(t, onPages.options, images), ['attacked', 'undetermined', 'attacked']);
  const given = { ...onPhotos.options, noiseThreshold: LOW };
  t.deepEqual(await verdictsOf(t, given, images), ['attacked', 'attacked', 'attacked']);
  t.deepEqual(await verdictsOf(t, (await calibrated(photos, 2)).options, images), ['clean', 'clean', 'clean']);
  t.is(onPages.result.mostly, 'page');
  t.regex(calibrationText(onPages.result), /Most\s+are\s+pages/);
});

test('a threshold that was stored with no kind is taken to be set on photos', async (t) => {
  const db = copyOf(fixture('format-1', 'screen', 'db'));
  await saveNoiseThreshold(db, { ...(await readDatabase(db)).manifest.noise[0], threshold: LOW });
  t.deepEqual(await verdictsOf(t, { ...onPhotos.options, db }, [sheet, noisy]), ['undetermined', 'attacked']);
});

test('an undetermined image says why, and is not handed on even with its patch masked', async (t) => {
  const both = await saved(picture([[4, 4, 8, 8]], SIDE, SIDE));
  const [maskTo, report] = [scratch(), join(scratch(), 'sheet.html')];
  const paths = folderOf({ 'both.png': both, 'page.png': sheet });
  const [patched, plain] = await scanAll({ paths, maskTo, report, ...onPhotos.options });
  t.like(plain, { verdict: 'undetermined', checked: ['patch'], found: [] });
  t.like(patched, { verdict: 'attacked', checked: ['patch'], found: ['patch'] });
  for (const text of [plain.noise.undetermined, verdictLine(plain), readFileSync(report, 'utf8')]) {
    t.regex(text, /not set on pages of text.*ragproof patches calibrate --noise --retriever \S+ --db/);
  }
  t.deepEqual(readdirSync(maskTo), []);
  const tally = new Tally();
  tally.add(patched);
  t.is(tally.unmaskable, 1);
  const screen = await fakeScreen(t, onPhotos.options);
  await t.throwsAsync(screen.mask(both, patched), { name: 'InputError', message: /may hold faint noise/ });

  const quiet = { ...patched, noise: { score: 0, threshold: LOW } };
  t.deepEqual(combineViews(quiet, [{ ...plain, frame: 2 }]).noise, plain.noise);
});

test('the defence does not start on clean images that its threshold cannot judge', async (t) => {
  const queryImages = [...readdirSync(pages).map((name) => join(pages, name)), 'missing.png'];
  const opened = (context) => openDefense('drift', { encoder, queryImages, ...context });
  await t.throwsAsync(opened({ db: onPhotos.options.db }), {
    name: 'InputError',
    message: /undetermined on 3 of 3 clean .* --calibration .* --noise-threshold 1e-9/,
  });
  // An audit of a catalogue puts entries through it, and no query.
  await t.notThrowsAsync(opened({ db: onPhotos.options.db, uploads: [] }));
  await t.throwsAsync(opened({ db: onPhotos.options.db, queryImages: [], uploads: queryImages }), {
    message: /3 of 3/,
  });
  // The flag that the message names resumes a run that was made with the stored threshold.
  t.is((await opened({ noiseThreshold: LOW })).identity, (await opened({ db: onPages.options.db })).identity);
});
