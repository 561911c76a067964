import { copyFileSync, existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { range } from '../../dist/base/arrays.js';
import { encodePng } from '../../dist/image/encode.js';
import { calibrateScreen } from '../../dist/screen/calibrate.js';
import { BUILT_IN } from '../../dist/screen/database/format.js';
import { listPatches } from '../../dist/screen/database/open.js';
import { ragproof } from '../helpers/cli.js';
import { scratch } from '../helpers/files.js';
import { makePatch, makePhoto, patched, patchWorld, writePhotos } from '../helpers/patch-world.js';
import { copyOf } from '../helpers/world.js';

const world = await patchWorld();
const images = await writePhotos(range(19).map((index) => 100 + index));

test.serial('scan then flags the very images that calibration said it would, with the same scores', async (t) => {
  const [db, uploads] = [copyOf(world.db), copyOf(images)];
  // A wide one, with a stored patch over exactly one cell that framing would cut off.
  const wide = await patched(makePhoto(200, 480, 240), makePatch(0), [0, 48, 96, 48]);
  writeFileSync(join(uploads, 'wide.png'), await encodePng(wide));
  const { thresholds, cleanImages, asked } = await calibrateScreen({ db, images: uploads, falsePositives: '20%' });
  const [{ threshold, falsePositives, highest }] = thresholds;
  t.deepEqual([cleanImages, asked, falsePositives.count], [20, { rate: 0.2, imagesNeeded: 14 }, 3]);
  t.is(highest[0].file, join(uploads, 'wide.png'));

  const { stdout } = await ragproof(['scan', uploads, '--db', db, '--json']);
  const verdicts = stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  t.true(verdicts.every((verdict) => verdict.threshold === threshold));
  const flagged = verdicts.filter(({ verdict }) => verdict === 'attacked').sort((a, b) => b.score - a.score);
  t.deepEqual(
    flagged.map(({ file, score }) => ({ file, score })),
    highest.slice(0, 3),
  );
});

test.serial('duplicates, building photos and unreadable files change nothing, and are counted', async (t) => {
  const messy = copyOf(images);
  copyFileSync(join(images, 'photo-100.png'), join(messy, 'again.png'));
  writeFileSync(join(messy, 'broken.jpg'), 'no image');
  const notices = [];
  const onNotice = (notice) => notices.push(notice);
  const result = await calibrateScreen({
    db: copyOf(world.db),
    images: [messy, world.images],
    falsePositives: 0.1,
    onNotice,
  });
  const tidy = await calibrateScreen({ db: copyOf(world.db), images, falsePositives: '10%' });
  // The build held three of its twelve photos out.
  t.deepEqual(result.leftOut, { built: 9, duplicates: 1, unreadable: 1 });
  t.is(result.cleanImages, tidy.cleanImages + 3);
  t.regex(
    notices.join('\n'),
    /broken\.jpg: not an image.*Images left out: 9 that built the database, 1 duplicate, 1 unreadable/s,
  );
});

test.serial("the ROC's best point is stored for each distance", async (t) => {
  const db = copyOf(world.db);
  // The photos differ in one level of one pixel, so only a patch can move a score.
  const [images, photo] = [scratch(), makePhoto(100)];
  for (const index of range(19)) {
    const data = photo.data.with(3 * index, photo.data[3 * index] + 1);
    writeFileSync(join(images, `${index}.png`), await encodePng({ ...photo, data }));
  }
  const result = await calibrateScreen({ db, images, roc: true, distance: ['cosine', 'l1'] });
  t.like(result, { cleanImages: 10, patchedImages: 9, asked: null });
  const stored = JSON.stringify(await listPatches({ db }));
  for (const { threshold, previous, auc, detection, falsePositives } of result.thresholds) {
    t.not(threshold, previous);
    t.true(stored.includes(String(threshold)) && !stored.includes(String(previous)));
    t.is(falsePositives.count, 0);
    t.true(detection.count > 0 && auc >= detection.value);
  }
  t.deepEqual(
    result.thresholds.map(({ distance, threshold }) => [distance, threshold > 0]),
    [
      ['cosine', true],
      ['l1', false],
    ],
  );
});

test.serial('the command says when there are too few images, and what the rate means', async (t) => {
  const { code, stdout } = await ragproof(['patches', 'calibrate', '--db', copyOf(world.db), '--images', images]);
  t.is(code, 0);
  const text = stdout.replaceAll('\n', ' ');
  t.regex(text, /Too few images: 1% needs about 300, and 19 can vouch only for 14\.6%/);
  t.regex(
    text,
    /expect 0\.13% to 17\.6% false positives \(95% interval\): 130 to 18,000 false alarms in 100,000 uploads/,
  );
});

test.serial('bad input gets one line, and makes no folder', async (t) => {
  const db = join(scratch(), 'new');
  const cases = [
    [{ falsePositives: 1 }, /such as 1% or 0.01/],
    [{ falsePositives: '0%' }, /such as 1% or 0.01/],
    [{ falsePositives: 'few' }, /such as 1% or 0.01/],
    [{ roc: true, falsePositives: 0.01 }, /two ways to set the threshold/],
    [{ patches: world.patches }, /Add --roc/],
    [{ images: scratch() }, /no images found/],
    [{ db: BUILT_IN }, /built-in patch database is never changed/],
    [{ db: undefined }, /built-in patch database is never changed/],
  ];
  for (const [options, message] of cases) {
    await t.throwsAsync(calibrateScreen({ db, images, ...options }), { name: 'InputError', message });
  }
  t.false(existsSync(db));
});
