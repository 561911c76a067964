import { copyFileSync, existsSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import test from 'ava';
import sharp from 'sharp';
import { rowNames } from '../../dist/attacks/own/files.js';
import { matcherOf } from '../../dist/attacks/own/matching.js';
import { InputError } from '../../dist/index.js';
import { ragproof } from '../helpers/cli.js';
import { scratch } from '../helpers/files.js';
import { copyOf, distanceBetween, makeWorld, runAudit, SIGLIP, writeLines } from '../helpers/world.js';

const world = await makeWorld(SIGLIP, 6);
const [first, second] = world.queries;

/** The upright image, with every level moved by `by`. */
async function altered(image, by) {
  const { data, info } = await sharp(image, { autoOrient: true }).raw().toBuffer({ resolveWithObject: true });
  return sharp(
    data.map((level) => (level < 128 ? level + by : level - by)),
    { raw: info },
  );
}

async function folderOf(by = 3, queries = world.queries, nameOf = ({ id }) => `${id}.png`, folder = scratch()) {
  for (const query of queries) {
    const file = join(folder, nameOf(query));
    mkdirSync(dirname(file), { recursive: true });
    await (await altered(query.image, by)).toFile(file);
  }
  return folder;
}

const audited = (folder, options, queries = world.queries) =>
  runAudit({ ...world, queries }, { attack: `files:${folder}`, ...options });
const refusal = async (t, ...args) => (await t.throwsAsync(audited(...args), { instanceOf: InputError })).message;

test("an attack's own images score as they did, through every defence, with no aware row", async (t) => {
  const options = { epsilon: [4, 32, 64], k: 1, defense: ['jpeg', 'rescale'] };
  const made = await runAudit(world, {
    ...options,
    epsilon: 32,
    attack: 'direct',
    adaptive: false,
    smallestEpsilon: false,
  });
  const direct = made.records.filter(({ attack }) => attack === 'direct');
  const folder = scratch();
  for (const { id, image } of direct) copyFileSync(join(made.out, image), join(folder, `${id}.png`));

  const { records, result } = await audited(folder, options);
  const outcomes = (all) =>
    all.map((r) => [r.id, r.defense, r.epsilon, r.distance, r.retrieved, r.scores, r.rank]).sort();
  t.deepEqual(outcomes(records.filter(({ attack }) => attack === 'files')), outcomes(direct));
  t.false(result.rows.some((row) => row.adaptive));
  t.true(result.rows.find((row) => row.attack === 'files').metrics['recall@1'].asr > 0);
  t.true(result.warnings.some((warning) => warning.includes('No attacker knew of jpeg')));
});

test('a file is found by id or by image, in any format, case or subfolder', (t) => {
  for (const [id, image, files, byId, byName] of [
    ['Q1', '/d/cat.jpg', ['q1.PNG', 'CAT.webp', 'cat2.png'], ['q1.PNG'], ['CAT.webp']],
    ['q', '/d/cat.jpg', ['cat.jpg.png'], [], ['cat.jpg.png']],
    ['a.jpg', '/d/x.jpg', ['a.png'], ['a.png'], []],
    ['v1.2', '/d/x.jpg', ['v1.png', 'v1.2.png'], ['v1.2.png'], []],
    ['a', '/d/x.jpg', ['a.png', 'A.png'], ['a.png'], []],
    [
      'shoe/1',
      '/d/bag/top.jpg',
      ['shoe/1.png', 'bag/1.png', 'shoe/top.png', 'bag/top.png'],
      ['shoe/1.png'],
      ['bag/top.png'],
    ],
    ['caf\u00e9', '/d/x.jpg', ['cafe\u0301.png'], ['cafe\u0301.png'], []],
    ['../../d/x', '/d/y.jpg', ['z.png'], [], []],
  ]) {
    const found = matcherOf(
      '/f',
      files.map((file) => join('/f', file)),
      [{ id, image }],
    )({ id, image });
    t.deepEqual(
      [found.byId, found.byName].map((list) => list.map((file) => relative('/f', file))),
      [byId, byName],
      id,
    );
  }
});

test("a file in another product's folder does not stand in for a missing one", (t) => {
  const queries = ['bag', 'shoe'].map((id) => ({ id, image: `/d/${id}/top.jpg` }));
  const found = queries.map(matcherOf('/f', ['/f/shoe/top.png'], queries));
  t.deepEqual(
    found.map(({ byName }) => byName),
    [[], ['/f/shoe/top.png']],
  );
});

test("an id that is another query's image's name does not take its file", async (t) => {
  const stem = ({ image }) => basename(image, '.png');
  const queries = [
    { ...first, id: stem(second) },
    { ...second, id: stem(first) },
  ];
  const { records } = await audited(await folderOf(3, queries, (query) => `${stem(query)}.png`), {}, queries);
  t.deepEqual(
    records.filter(({ attack }) => attack === 'files').map(({ distance }) => distance),
    [3, 3],
  );
});

test('one file for two images of one name is ambiguous', async (t) => {
  const queries = [first, second].map((query) => ({ ...query, image: join(scratch(), 'front.png') }));
  for (const [place, { image }] of queries.entries()) copyFileSync(world.queries[place].image, image);
  const folder = await folderOf(3, [first], () => 'front.png');
  t.regex(await refusal(t, folder, {}, queries), /Ambiguous \(1\): "front.png" could be "q1" or "q0"/);
});

test('every problem is listed at once, before the run is begun', async (t) => {
  const folder = await folderOf(3, world.queries.slice(1));
  const [, , third, , fifth] = world.queries;
  writeFileSync(join(folder, 'q1.png'), 'not an image');
  await sharp(third.image).resize(224, 224).toFile(join(folder, 'q2.png'));
  copyFileSync(join(folder, 'q3.png'), join(folder, 'q3.webp'));
  await (await altered(fifth.image, 11)).toFile(join(folder, 'q4.png'));
  const out = join(scratch(), 'run');
  const message = await refusal(t, folder, { out, epsilon: [4, 8] });
  for (const part of [
    /no usable image for 5 of 6 queries/,
    /Missing \(1\): "q0"/,
    /Unreadable \(1\): \S+q1.png: not an image/,
    /"q2.png" is 224×224, not 42×36\. The usual cause is a tool that worked on the model's own copy/,
    /"q3" could be "q3.png" or "q3.webp"/,
    /than ε = 8 \(1\): "q4.png" by 11\. --epsilon 11 would admit it/,
  ]) {
    t.regex(message, part);
  }
  t.false(existsSync(out));
});

test('the original is compared upright, and the file as it decodes', async (t) => {
  const queries = [{ ...first, image: join(scratch(), 'turned.jpg') }];
  await sharp(first.image).withMetadata({ orientation: 6 }).toFile(queries[0].image);
  t.is((await audited(await folderOf(2, queries), {}, queries)).records.at(-1).distance, 2);
  t.regex(await refusal(t, await folderOf(2, [first]), {}, queries), /is 40×36, not 36×40\. .*EXIF/);

  const lossy = await folderOf(2, [first], () => 'q0.jpg');
  const distance = await distanceBetween(join(lossy, 'q0.jpg'), first.image);
  t.regex(await refusal(t, lossy, { limit: 1 }), new RegExp(`--epsilon ${distance} would admit it. Saving in a lossy`));
  const { out, records } = await audited(lossy, { limit: 1, epsilon: distance });
  t.is(await distanceBetween(join(out, records.at(-1).image), join(lossy, 'q0.jpg')), 0);
});

test('the originals themselves are refused, and a few among altered ones are named', async (t) => {
  t.regex(await refusal(t, dirname(first.image)), /every image is the same as its original/);
  const folder = await folderOf();
  copyFileSync(first.image, join(folder, 'q0.png'));
  t.true((await audited(folder)).notices.some((notice) => notice.includes('unaltered image for 1 of 6')));
});

test('a run resumes with a higher limit or a moved folder, and not with other images', async (t) => {
  const [folder, out] = [await folderOf(), scratch()];
  await audited(folder, { out, limit: 2 });
  t.is((await audited(copyOf(folder), { out })).records.length, 12);
  await folderOf(4, world.queries.slice(5), undefined, folder);
  t.regex(await refusal(t, folder, { out, limit: 2 }), /of files was/);
});

test('a file that changes after the check is not scored', async (t) => {
  const folder = await folderOf();
  const onProgress = ({ label }) => label === 'Attacking' && copyFileSync(first.image, join(folder, 'q0.png'));
  t.regex(await refusal(t, folder, { onProgress, limit: 1 }), /q0.png: this image changed while the audit ran/);
});

test('folders get distinct names that are safe in a path, in any order', (t) => {
  const folders = ['/a/PGD 50', '/x/out', '/y/out', '/z/y/out', '/a/..é<b>', '/a/猫', '/a/犬', `/a/${'n'.repeat(99)}`];
  const names = folders.map((folder) => rowNames(folders).get(folder));
  t.deepEqual(names.slice(0, 5), ['files-pgd-50', 'files-x-out', 'files-y-out', 'files-y-out-2', 'files-e-b']);
  t.true(new Set(names).size === 8 && names.every((name) => /^[a-z0-9-]{5,40}$/.test(name)));
  t.deepEqual(rowNames(folders.toReversed()), rowNames(folders));
  t.deepEqual([...rowNames(['/a/b', '/a/b/']).values()], ['files']);
});

test('the command takes several folders, each at its own ε, and explains a wrong one', async (t) => {
  const [parent, out] = [scratch(), scratch()];
  for (const [name, by] of [
    ['soft', 2],
    ['loud', 6],
  ])
    await folderOf(by, world.queries, undefined, join(parent, name));
  const common = [
    'audit',
    '--index',
    world.index,
    '--queries',
    writeLines(world.queries),
    '--out',
    out,
    '--epsilon',
    '4,8,16',
  ];
  const run = (attack) => ragproof([...common, '--attack', attack], { HOME: parent });
  t.is((await run(`files:~/soft,files:${join(parent, 'loud')}`)).code, 0);
  t.deepEqual(
    readdirSync(join(out, 'images'))
      .filter((name) => name.startsWith('files'))
      .sort(),
    ['files-loud-e8', 'files-soft-e4'],
  );
  for (const [attack, message] of [
    ['files:', /names no folder/],
    ['files:absent', /absent: the folder of --attack files: was not found/],
    [`files:${scratch()}`, /no images found/],
    ['files:a,b', /a comma ends a path/],
  ]) {
    const { code, stderr } = await run(attack);
    t.is(code, 2);
    t.regex(stderr, message);
  }
});
