/** `scan --noise` and `patches calibrate --noise`, with the tiny SigLIP as the retriever. */
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import test from 'ava';
import { calibrateScreen } from '../../dist/screen/calibrate.js';
import { NOISE_THRESHOLD, readDatabase } from '../../dist/screen/database/format.js';
import { CHANGE } from '../../dist/screen/drift.js';
import { SHIPPED, withNoise } from '../../dist/screen/noise.js';
import { openScreen } from '../../dist/screen/screen.js';
import { ragproof } from '../helpers/cli.js';
import { serveEndpoint } from '../helpers/endpoint-server.js';
import { scratch } from '../helpers/files.js';
import { patchWorld } from '../helpers/patch-world.js';
import { CLIP, SIGLIP, thumbnails } from '../helpers/world.js';
import { BOX, fakeScreen, folderOf, open, picture, png, scanAll } from '../scan/setup.js';

/** Fine stripes, which a zoom and JPEG change much. A plain image stays as it is. */
function striped(boxes) {
  const made = picture(boxes, 64, 64);
  for (let at = 0; at < made.data.length; at += 3) {
    if (made.data[at] !== 255 && (at / 3) % 8 < 4) made.data.set([20, 240, 20], at);
  }
  return open(made).png().toBuffer();
}

const [plain, noisy, patchedNoisy] = [await png(), await striped([]), await striped([BOX])];
const options = { noise: true, retriever: SIGLIP, noiseThreshold: 1e-3 };
const { db } = await patchWorld();
const photos = await thumbnails(6);

test('the verdict says which kinds it saw', async (t) => {
  const screen = await fakeScreen(t, options);
  const verdicts = await Promise.all([plain, noisy, patchedNoisy].map((image) => screen.scan(image)));
  t.deepEqual(
    verdicts.map(({ verdict, found, boxes }) => [verdict, found, boxes]),
    [
      ['clean', [], []],
      ['attacked', ['noise'], []],
      ['attacked', ['patch', 'noise'], [BOX]],
    ],
  );
  t.like(verdicts[1], { checked: ['patch', 'noise'], score: 0.1, threshold: 0.5, noise: { threshold: 1e-3 } });
  const without = await (await fakeScreen(t)).scan(noisy);
  t.like(without, { verdict: 'clean', checked: ['patch'], noise: undefined });
});

test("a patched image's noise is measured with the patch blanked", async (t) => {
  const screen = await fakeScreen(t, { ...options, noiseThreshold: 2 });
  const verdict = await screen.scan(patchedNoisy);
  t.deepEqual(verdict.found, ['patch']);
  t.deepEqual((await screen.scan(await screen.mask(patchedNoisy, verdict))).noise, verdict.noise);
});

test("a judge's no, or its silence, does not clear noise", async (t) => {
  const server = await serveEndpoint(t, () => 'No.');
  const screen = await fakeScreen(t, { ...options, vlm: server.url });
  t.like(await screen.scan(patchedNoisy), { verdict: 'attacked', vlm: { answer: 'no' } });
  const { found, checked } = await screen.scan(patchedNoisy);
  t.deepEqual([found, checked], [['noise'], ['patch', 'vlm', 'noise']]);

  const silent = { verdict: 'undetermined', checked: ['patch'], found: [] };
  t.is(withNoise(silent, { score: 0.2, threshold: 0.2 }).verdict, 'attacked');
  t.is(withNoise(silent, { score: 0.1, threshold: 0.2 }).verdict, 'undetermined');
});

test('a noisy image is never handed on as masked', async (t) => {
  const screen = await fakeScreen(t, options);
  await t.throwsAsync(screen.mask(noisy, await screen.scan(noisy)), { name: 'InputError', message: /no mask removes/ });

  const [paths, maskTo] = [folderOf({ 'both.png': patchedNoisy, 'noisy.png': noisy, 'plain.png': plain }), scratch()];
  await scanAll({ paths, maskTo });
  t.is(readdirSync(maskTo).length, 3);
  const verdicts = await scanAll({ paths, maskTo, ...options });
  t.deepEqual(readdirSync(maskTo), ['plain.png']);
  t.deepEqual(
    verdicts.map(({ masked }) => masked),
    [undefined, undefined, join(maskTo, 'plain.png')],
  );
});

test('the sheet names both kinds, and accuses no patch beside noise', async (t) => {
  const report = join(scratch(), 'sheet.html');
  await scanAll({ paths: folderOf({ 'a.png': noisy, 'b.png': patchedNoisy, 'c.png': plain }), report, ...options });
  const sheet = readFileSync(report, 'utf8');
  t.regex(sheet, /<h1>2 of 3 images were flagged for an adversarial patch or faint noise</);
  const [both, alone] = sheet.match(/<article>.*?<\/article>/gs);
  t.regex(both, /b\.png.*Nearest known patches/s);
  t.regex(alone, /a\.png.*Noise score <b class="over">/s);
  t.notRegex(alone, /Nearest known patches/);
  t.notRegex(sheet, /is not looked for/);
});

test.serial('calibrating stores a threshold for each retriever, which scan then uses', async (t) => {
  const before = (await readDatabase(db)).manifest;
  const scan = ['scan', dirname(photos[0]), '--db', db, '--threshold', '9', '--noise', '--retriever', SIGLIP];
  const refused = await ragproof(scan);
  t.is(refused.code, 2);
  t.regex(refused.stderr, /no noise threshold .* "ragproof patches calibrate --noise --retriever .*--noise-threshold/);

  const images = dirname(photos[0]);
  const { stdout } = await ragproof([
    'patches',
    'calibrate',
    '--noise',
    '--retriever',
    SIGLIP,
    '--db',
    db,
    '--images',
    images,
  ]);
  t.regex(stdout, /^Threshold \S+ \(drift, .*tiny-siglip\), for 1% false positives\.\n/);
  t.regex(stdout, /Too few images: 1% needs about 300, and 6 can/);
  t.is((await ragproof(scan)).code, 0);

  await calibrateScreen({ db, images, noise: true, retriever: CLIP });
  const { thresholds } = await calibrateScreen({ db, images, noise: true, retriever: SIGLIP, falsePositives: '45%' });
  const [{ threshold, previous, falsePositives }] = thresholds;
  t.true(threshold < previous);
  t.is(falsePositives.count, 2);
  const { noise, ...rest } = (await readDatabase(db)).manifest;
  t.deepEqual(rest, before);
  t.deepEqual(
    noise.map(({ retriever }) => retriever),
    [CLIP, SIGLIP],
  );

  const out = scratch();
  const flagged = await ragproof([...scan, '--mask-to', out]);
  t.is(flagged.code, 1);
  t.regex(flagged.stdout, /^attacked .* found noise; patch score \S+ < 9\.000; noise score \S+ ≥ \S+$/m);
  t.regex(flagged.stdout, /6 images: 2 attacked \(0 with a patch, 2 with noise\), 4 clean/);
  t.regex(flagged.stdout, /0 masked, 4 clean\. Left out: 2 with noise/);
});

test('options that would be passed over are refused', async (t) => {
  const refuses = (promise, message) => t.throwsAsync(promise, { name: 'InputError', message });
  await refuses(openScreen({ retriever: SIGLIP }), /--retriever is only for faint noise\. Add --noise/);
  await refuses(openScreen({ noiseThreshold: 0.1 }), /--noise-threshold is only/);
  await refuses(openScreen({ noise: true, noiseThreshold: Number.NaN }), /for noiseThreshold/);
  const target = { db: join(scratch(), 'new'), images: dirname(photos[0]) };
  await refuses(calibrateScreen({ ...target, retriever: SIGLIP }), /Add --noise/);
  await refuses(calibrateScreen({ ...target, noise: true, roc: true }), /--roc is for the patch threshold/);
  t.false(existsSync(target.db));
});

test('the shipped threshold is for the change that is made', (t) => {
  t.like(NOISE_THRESHOLD.parse(JSON.parse(readFileSync(SHIPPED, 'utf8'))), { change: CHANGE, falsePositiveRate: 0.01 });
});
