import { join } from 'node:path';
import test from 'ava';
import { range } from '../../dist/base/arrays.js';
import { InputError } from '../../dist/base/errors.js';
import { evaluateScreen } from '../../dist/evaluation/evaluate.js';
import { encodePng } from '../../dist/image/encode.js';
import { calibrationText } from '../../dist/report/calibration.js';
import { listedText } from '../../dist/report/patch-database.js';
import { verdictLine } from '../../dist/report/sheet/verdicts.js';
import { calibrateScreen } from '../../dist/screen/calibrate.js';
import { saveCalibration } from '../../dist/screen/database/format.js';
import { listPatches } from '../../dist/screen/database/open.js';
import { lostPatches, unfitness } from '../../dist/screen/judge/calibration.js';
import { prepareScreen } from '../../dist/screen/prepare.js';
import { openScreen } from '../../dist/screen/screen.js';
import { ragproof } from '../helpers/cli.js';
import { serveEndpoint } from '../helpers/endpoint-server.js';
import { scratch } from '../helpers/files.js';
import { makePatch, makePhoto, patched, patchWorld, writePhotos } from '../helpers/patch-world.js';
import { copyOf } from '../helpers/world.js';
import { BOX, fakeScreen, png } from '../scan/setup.js';

const world = await patchWorld({ grid: 1, cover: 0 });
// The database flags every image, so that whatever is cleared was cleared by the judge.
const flagsAll = { threshold: -2, falsePositiveRate: null, cleanImages: 2, patches: 3 };
await saveCalibration(world.db, 'paper', 'cosine', flagsAll, []);
const images = await writePhotos(range(9).map((index) => 100 + index));
const clean = await encodePng(makePhoto(200));
const attacked = await encodePng(await patched(makePhoto(200), makePatch(0), [20, 20, 100, 100]));

function saying(yes) {
  const top_logprobs = [
    { token: 'Yes', logprob: Math.log(yes) },
    { token: 'No', logprob: Math.log(1 - yes) },
  ];
  const first = top_logprobs[yes >= 0.5 ? 0 : 1];
  return { message: { content: first.token }, logprobs: { content: [{ ...first, top_logprobs }] } };
}

/** It says yes to everything, and more surely where it sees the loud blocks, which no photo has. */
function eager({ pictures }) {
  const { data } = pictures.at(-1);
  return saying((data.includes(255) ? 0.9 : 0.7) + data[0] / 1e4 + data.at(-1) / 1e6);
}

async function calibrated(t, script, options = {}) {
  const server = await serveEndpoint(t, script);
  const judge = { db: copyOf(world.db), vlm: server.url, shots: 0 };
  return { server, judge, result: await calibrateScreen({ ...judge, images, ...options }) };
}

async function scan(options, image) {
  const screen = await openScreen(options);
  return screen.scan(image).finally(() => screen.dispose());
}

test.serial(
  'a judge that says yes to everything decides rightly once calibrated, and only as calibrated',
  async (t) => {
    let script = eager;
    const { judge, result } = await calibrated(t, (request) => script(request), { falsePositives: '20%' });
    const { threshold } = result.judge;
    t.like(result.judge, { auc: 1, cleanFlagged: 1, patchedFlagged: 9, ask: 'always', missRate: null, unfit: null });
    t.regex(calibrationText(result), /probability of yes, for 20% false positives on 9 clean images/);
    const listed = await listPatches(judge);
    t.regex(listedText(listed), /--prompt combined --shots 0 --ask always/);
    t.is(listed.thresholds[0].threshold, flagsAll.threshold);

    const { folder: db } = await prepareScreen({ db: judge.db, out: join(scratch(), 'prepared') });
    t.like(await scan({ ...judge, db }, attacked), {
      verdict: 'attacked',
      checked: ['patch', 'vlm'],
      vlm: { threshold },
    });
    script = () => saying(0.7);
    t.like(await scan({ ...judge, db }, clean), { verdict: 'clean', vlm: { answer: 'no', reply: 'Yes', threshold } });
    t.is((await scan({ ...judge, vlmThreshold: 0.6 }, clean)).verdict, 'attacked');

    const { url } = await serveEndpoint(t, script);
    for (const other of [
      { shots: 1 },
      { prompt: 'instruction' },
      { ask: 'region' },
      { distance: 'l2' },
      { vlm: url },
    ]) {
      t.true((await scan({ ...judge, threshold: -9, ...other }, clean)).vlm.uncalibrated, Object.keys(other)[0]);
    }
    script = () => 'No.';
    t.is((await scan(judge, attacked)).verdict, 'undetermined');
  },
);

test.serial(
  'a judge that can only clear images is set for its misses, and a new rate reuses the replies',
  async (t) => {
    let script = eager;
    const { judge, result, server } = await calibrated(t, (request) => script(request), { ask: 'candidates' });
    t.like(result.judge, { missRate: 0.01, falsePositiveRate: null, cleanFlagged: 0, patchedFlagged: 9 });
    t.regex(calibrationText(result), /Too few images: 1% needs about 300/);
    const before = server.requests.length;
    const again = await calibrateScreen({ ...judge, images, ask: 'candidates', misses: '30%' });
    t.deepEqual([again.judge.patchedFlagged, again.thresholds[0].previous], [7, result.judge.threshold]);
    // A few are asked again, in case the server's model has changed.
    t.true(server.requests.length - before < 9);
    t.is((await listPatches(judge)).judgeThresholds.length, 1);
    script = () => saying(0.6);
    await t.throwsAsync(calibrateScreen({ ...judge, images }), { message: /no longer replies as it did/ });
  },
);

test.serial('an evaluation uses the threshold, leaves out its images, and says which rows have none', async (t) => {
  const { judge, result } = await calibrated(t, eager, { roc: true });
  const fresh = await writePhotos([300, 301, 302, 303]);
  const options = { ...judge, images: [images, fresh], shots: [0, 1], sizes: 90, harmless: 0 };
  const { defences, photos, warnings } = await evaluateScreen(options);
  t.like(photos, { clean: 2, patched: 2, leftOut: { calibrated: 9 } });
  t.deepEqual(
    defences
      .slice(1)
      .map(({ settings, clean, patched }) => [settings.vlmThreshold, clean.attacked, patched[0].attacked]),
    [
      [result.judge.threshold, 0, 2],
      [undefined, 2, 2],
    ],
  );
  t.deepEqual(
    warnings.filter((warning) => /not calibrated/.test(warning)).map((warning) => warning.split(':')[0]),
    ['paper, cosine, combined, 1-shot'],
  );
});

test.serial('a judge that cannot tell patched from clean fails its calibration, and is then refused', async (t) => {
  const { url } = await serveEndpoint(t, () => saying(0.8));
  const db = copyOf(world.db);
  const { code, stdout } = await ragproof([
    'patches',
    'calibrate',
    '--db',
    db,
    '--images',
    images,
    '--vlm',
    url,
    '--shots',
    '0',
  ]);
  t.is(code, 1);
  t.regex(stdout, /A\s+scan\s+will\s+refuse/);
  const message = /do not tell patched from clean \(AUC 0.500/;
  await t.throwsAsync(openScreen({ db, vlm: url, shots: 0 }), { instanceOf: InputError, message });
});

test('a lucky AUC, a threshold that parts nothing and lost patches are each noticed', (t) => {
  const counts = { cleanImages: 50, cleanFlagged: 1, patchedImages: 50, patchedFlagged: 48, flaggedWithout: 49 };
  const good = { ...counts, auc: 0.9, missRate: null };
  t.deepEqual([unfitness(good), lostPatches(good)], [undefined, undefined]);
  t.regex(unfitness({ ...good, cleanImages: 3, patchedImages: 3 }), /guesses/);
  t.regex(unfitness({ ...good, cleanFlagged: 50, patchedFlagged: 50 }), /as often/);
  t.regex(lostPatches({ ...good, patchedFlagged: 20 }), /found 20 of 50 pasted patches, and without it 49/);
});

test('the probabilities of a judge with no threshold neither clear an image nor flag one', async (t) => {
  for (const [ask, yes, boxes, verdict] of [
    ['candidates', 0.1, [BOX], 'attacked'],
    ['region', 0.1, [BOX], 'attacked'],
    ['always', 0.9, [], 'clean'],
  ]) {
    const notices = [];
    const { url } = await serveEndpoint(t, () => saying(yes));
    const screen = await fakeScreen(t, { vlm: url, ask, shots: 0, onNotice: (notice) => notices.push(notice) });
    const image = await png(boxes);
    const [first] = await Promise.all([screen.scan(image), screen.scan(image)]);
    t.deepEqual([first.verdict, first.checked, first.boxes], [verdict, ['patch'], boxes]);
    t.regex(verdictLine({ ...first, file: 'a.png' }), /does not count until it is calibrated/);
    t.is(notices.filter((notice) => /not calibrated/.test(notice)).length, 1);
  }
});

test.serial('a server with no probabilities, and options that do not go together, are refused', async (t) => {
  const { url: vlm } = await serveEndpoint(t, () => 'Yes.');
  const db = copyOf(world.db);
  for (const [options, message] of [
    [{ vlm, shots: 0 }, /had no probability of yes.*needs no calibration/],
    [{ misses: '5%' }, /--misses is for a vision-language model/],
    [{ vlm, misses: '5%', falsePositives: '5%' }, /two ways/],
    [{ vlm, misses: 5 }, /below a half/],
    [{ vlm, noise: true }, /--vlm is for the patch threshold/],
    [{ vlm, distance: ['l1', 'l2'] }, /one --distance/],
  ]) {
    await t.throwsAsync(calibrateScreen({ db, images, ...options }), { instanceOf: InputError, message });
  }
  t.deepEqual((await listPatches({ db })).judgeThresholds, []);
});
