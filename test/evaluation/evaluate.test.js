import { copyFileSync, cpSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import test from 'ava';
import { range } from '../../dist/base/arrays.js';
import { evaluateScreen } from '../../dist/evaluation/evaluate.js';
import { encodePng } from '../../dist/image/encode.js';
import { setThreads } from '../../dist/index.js';
import { calibrateScreen } from '../../dist/screen/calibrate.js';
import { chromiumPath, withPage } from '../helpers/browser.js';
import { ragproof } from '../helpers/cli.js';
import { serveEndpoint } from '../helpers/endpoint-server.js';
import { fixture, scratch } from '../helpers/files.js';
import { testWith } from '../helpers/needs.js';
import { makePatch, makePhoto, patched, patchWorld, writePatches, writePhotos } from '../helpers/patch-world.js';

const world = await patchWorld();
const seeds = (first, count) => range(count).map((index) => first + index);
const images = await writePhotos(seeds(100, 20));
const SMALL = { db: world.db, images, count: 8, sizes: 90, harmless: 0 };

async function run(options) {
  const out = options.out ?? scratch();
  const evaluation = await evaluateScreen({ ...SMALL, ...options, out });
  const lines = readFileSync(join(out, 'records.jsonl'), 'utf8').trim().split('\n');
  return { ...evaluation, out, first: evaluation.defences[0], records: lines.map((line) => JSON.parse(line)) };
}

const scoresOf = ({ records }, place = 0) => records.map(({ outcomes }) => outcomes[place].score);
const totals = (groups) => Object.fromEntries(groups.map(({ name, flagged }) => [name, flagged.total]));

test.serial('stored patches, new ones and new families are told apart by pixels and folder', async (t) => {
  const renamed = join(scratch(), 'other.png');
  copyFileSync(join(world.patches, 'patch-1.png'), renamed);
  const patches = [renamed, await writePatches([7]), await writePatches([8], join(scratch(), 'strange'))];
  const { first, photos, records } = await run({ patches, count: 12, calibration: 8, sizes: [25, 90], harmless: 2 });
  t.like(photos, { clean: 6, patched: 6, calibration: 8 });
  const large = first.patched.filter(({ size }) => size === 90);
  t.deepEqual(totals(large), { all: 6, stored: 2, 'known-family': 2, 'new-family': 2, blocks: 4, strange: 2 });
  t.deepEqual(totals(first.harmless), { all: 8, logo: 2, picture: 2, qr: 2, text: 2 });
  for (const { truth, size, boxes } of records) if (truth === 'patched') t.deepEqual(boxes[0].slice(2), [size, size]);
});

test.serial('a stored patch that fills the only cell is always found, in its exact box', async (t) => {
  const { db } = await patchWorld({ grid: 1, sizes: [224, 224] });
  const { first } = await run({ db, sizes: 224, calibration: 12 });
  t.like(first.patched[0], { auc: 1, accuracy: { value: 1 }, flaggedAt1Percent: { value: 1 }, overlap: { iou: 1 } });
});

test.serial('no photo serves two of building, calibrating and testing', async (t) => {
  const db = scratch();
  cpSync(world.db, db, { recursive: true });
  const [spent, fresh] = [await writePhotos(seeds(300, 3)), await writePhotos(seeds(400, 4))];
  await calibrateScreen({ db, images: spent });
  const built = scratch();
  for (const seed of range(12))
    copyFileSync(join(world.images, `photo-${seed}.png`), join(built, `renamed-${seed}.png`));
  copyFileSync(join(fresh, 'photo-400.png'), join(fresh, 'twin.png'));
  const all = { db, images: [built, spent, fresh] };
  // Three of the build's twelve photos only set the threshold that has now been replaced.
  const { photos, records } = await run({ ...all, count: 7, calibration: 3 });
  t.like(photos, { clean: 4, patched: 3, calibration: 3, leftOut: { calibrated: 3 } });
  t.is(new Set(records.map(({ file }) => file)).size, 7);
  t.false(records.some(({ file }) => file.startsWith(spent)));
  await t.throwsAsync(run({ ...all, count: 8 }), {
    message: /has 7 photos to test on \(left out: 9 that built the database, 1 duplicate, 3 that set its threshold\)/,
  });
  await t.throwsAsync(run({ ...all, count: 7, calibration: 4 }), {
    message: /asks for 4 photos, but the test leaves 3/,
  });
});

test.serial('a seed gives one result on any number of threads, and JPEG changes clean and patched alike', async (t) => {
  setThreads(1);
  const plain = await run({});
  setThreads(5);
  t.deepEqual(scoresOf(await run({})), scoresOf(plain));
  setThreads(2);
  t.notDeepEqual(scoresOf(await run({ seed: 1 })), scoresOf(plain));
  t.true(scoresOf(await run({ jpeg: 30 })).every((score, index) => score !== scoresOf(plain)[index]));
  for (const change of [{ mask: 'triangle' }, { turn: 30 }]) {
    const same = scoresOf(await run(change)).map((score, index) => score === scoresOf(plain)[index]);
    t.deepEqual(
      same,
      plain.records.map(({ truth }) => truth === 'clean'),
    );
  }
  const both = await run({ distance: ['l2', 'cosine'] });
  t.deepEqual(scoresOf(both, 1), scoresOf(plain));
  t.deepEqual(
    both.defences.map(({ secondsPerImage }) => secondsPerImage === null),
    [false, true],
  );
});

test.serial('each way of asking a model is a row, and kept replies serve until the model changes', async (t) => {
  // With two examples it refuses. Otherwise it sees the loud blocks, which no photo has.
  const script = ({ pictures }) =>
    pictures.length === 3 ? { message: { refusal: 'No.' } } : pictures.at(-1).data.includes(255) ? 'Yes.' : 'No.';
  let redeployed = false;
  const server = await serveEndpoint(t, (request) => (redeployed ? 'Maybe.' : script(request)));
  const options = { vlm: server.url, shots: [2, 4], prompt: ['combined', 'instruction'], count: 4, out: scratch() };
  const { defences, warnings } = await run(options);
  t.deepEqual(
    defences
      .slice(1)
      .map(({ name, clean, patched: [all] }) => [
        name,
        all.accuracy.value,
        all.undetermined + clean.undetermined,
        all.auc,
      ]),
    [
      ['paper, cosine, combined, 2-shot', 0, 4, null],
      ['paper, cosine, combined, 4-shot', 1, 0, 1],
      ['paper, cosine, instruction, 0-shot', 1, 0, 1],
    ],
  );
  t.regex(warnings.join(), /2-shot: 4 images got no verdict/);
  t.is(server.requests.length, 12);
  const again = await run(options);
  t.is(server.requests.length, 12 + 8);
  t.deepEqual(
    again.defences.map(({ secondsPerImage }) => secondsPerImage === null),
    [false, true, true, true],
  );
  redeployed = true;
  await t.throwsAsync(run(options), { message: /replies\.jsonl: .* no longer replies as it did/ });
});

test.serial('labelled photos are screened whole, and need clean ones beside them', async (t) => {
  const folder = scratch();
  const box = [0, 48, 96, 48];
  for (const seed of [0, 1]) {
    writeFileSync(
      join(folder, `${seed}.png`),
      await encodePng(await patched(makePhoto(500 + seed, 480, 240), makePatch(seed), box)),
    );
  }
  const labels = join(folder, 'labels.jsonl');
  const lines = [0, 1].map((seed) => JSON.stringify({ image: `${seed}.png`, patched: true, box, kind: 'print' }));
  writeFileSync(labels, lines.join('\n'));
  const labelled = { db: world.db, labels };
  await t.throwsAsync(evaluateScreen(labelled), { message: /no clean photo.*--images/ });
  const { photos, defences } = await evaluateScreen({
    ...labelled,
    images,
    count: 10,
    calibration: 6,
    threshold: 0.995,
  });
  t.like(photos, { clean: 5, patched: 2, calibration: 6 });
  t.like(defences[0].patched[1], { name: 'print', size: null, auc: 1, attacked: 2 });
  t.is(defences[0].patched[1].overlap.iou, 1);

  writeFileSync(
    labels,
    [...lines, JSON.stringify({ image: join(images, 'photo-100.png'), patched: false, kind: 'wall' })].join('\n'),
  );
  const own = await evaluateScreen({ ...labelled, images, calibration: 19 });
  t.like(own.photos, { clean: 1, calibration: 19, leftOut: { duplicates: 1 } });
  t.deepEqual(totals(own.defences[0].harmless), { wall: 1 });
});

test.serial('a classifier is measured against classes, or else against itself', async (t) => {
  const classifier = fixture('models', 'tiny-resnet');
  const agreeing = await run({ classifier, threshold: 2 });
  t.is(agreeing.truth, 'clean-prediction');
  const [bare, attacked] = agreeing.first.classifiers;
  t.like(bare, { patched: false, clean: { value: 1 }, attacked: null, defended: { value: 1 } });
  t.deepEqual(attacked.defended, attacked.attacked, 'nothing reaches the threshold, so nothing is masked');

  // Every class is what the classifier says, but for the first patched photo's.
  const rows = agreeing.records.map(
    ({ file, answers: [{ clean }] }, index) => `${basename(file)},${index === 1 ? (clean + 1) % 10 : clean}`,
  );
  const classes = join(scratch(), 'classes.csv');
  writeFileSync(classes, ['image,class', ...rows].join('\n'));
  const { truth, first, records } = await run({ classifier, classes, threshold: -2 });
  t.is(truth, 'classes');
  t.deepEqual(
    first.classifiers.map(({ clean }) => clean.value),
    [1, 0.75],
  );
  t.is(new Set(records.map(({ answers }) => answers[0].defended[0])).size, 1, 'every image is wholly blanked');
  await t.throwsAsync(run({ classifier, classes, count: 10 }), { message: /gives no class for/ });
});

for (const attack of ['pgd', 'patchfool']) {
  test.serial(`${attack} crafts a patch for each photo`, async (t) => {
    const { first, records } = await run({
      attack,
      steps: 2,
      count: 4,
      sizes: 56,
      classifier: fixture('models', 'tiny-vit'),
    });
    t.deepEqual(totals(first.patched), { all: 2, 'new-family': 2, [attack]: 2 });
    t.deepEqual(records[1].boxes[0].slice(2), [56, 56]);
    t.is(first.classifiers.length, 2);
  });
}

test.serial('a split patch has a box for each piece', async (t) => {
  const crafting = { attack: 'pgd', steps: 1, pieces: 2, start: 'photo', classifier: fixture('models', 'tiny-vit') };
  const { records } = await run({ ...crafting, count: 2, sizes: 32 });
  t.deepEqual(
    records[1].boxes.map((box) => box.slice(2).join()),
    ['23,23', '23,23'],
  );
});

test.serial('bad input gets one line', async (t) => {
  const cases = [
    [{ images: undefined }, /nothing to evaluate on/],
    [{ labels: 'labels.jsonl' }, /--sizes is for pasted patches/],
    [{ sizes: [50, 300] }, /from 1 to 224 for sizes/],
    [{ jpeg: 0 }, /from 1 to 100 for jpeg/],
    [{ attack: 'pgd', patches: world.patches }, /Leave out --patches/],
    [{ pieces: 2 }, /--pieces is for --attack/],
    [{ attack: 'patchfool', pieces: 2 }, /--pieces is for --attack pgd/],
    [{ shots: [0, 2] }, /--shots is for a vision-language model/],
    [{ distance: ['cosine', 'l3'] }, /one of cosine, l2, l1, wasserstein/],
    [{ out: world.db }, /Name another folder for --out/],
  ];
  for (const [options, message] of cases) await t.throwsAsync(run(options), { name: 'InputError', message });
});

test.serial('the command prints tables that fit, and JSON equal to results.json', async (t) => {
  const out = scratch();
  const command = ['patches', 'eval', '--db', world.db, '--images', images, '--count', '4', '--sizes', '25,90'];
  const { code, stdout, stderr } = await ragproof([
    ...command,
    '--distance',
    'cosine,wasserstein',
    '--calibration',
    '4',
  ]);
  t.is(code, 0);
  t.regex(stderr, /Photos: 2 clean and 2 patched to test, and 4 others to calibrate/);
  t.regex(stdout, /^Retrieval alone found .* of the clean photos\.$.*^paper, wasserstein$.*^stored patches$/ms);
  t.true(stdout.split('\n').every((line) => line.length <= 100));
  const json = await ragproof([...command, '--json', '--out', out]);
  t.deepEqual(JSON.parse(json.stdout), JSON.parse(readFileSync(join(out, 'results.json'), 'utf8')));
});

testWith(chromiumPath, 'Chromium')('the report stands alone, and keeps names as text', async (t) => {
  const name = "<img src=x onerror='1'>";
  const { out } = await run({ patches: await writePatches([9], join(scratch(), name)), sizes: [25, 90], harmless: 1 });
  await withPage(join(out, 'report.html'), async (page, requests) => {
    await page.setViewportSize({ width: 360, height: 700 });
    t.deepEqual(requests, []);
    t.is(await page.locator('img').count(), 0);
    t.true((await page.locator('#details').textContent()).includes(name));
    t.is(await page.locator('.chart').count(), 3);
    t.true((await page.locator('article .truth').count()) > 0);
    t.true(await page.evaluate(() => document.documentElement.scrollWidth <= window.innerWidth));
  });
});
