import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { range } from '../../../dist/base/arrays.js';
import { addPatches, buildPatchDatabase, InputError, listPatches, setThreads } from '../../../dist/index.js';
import { copyBuiltIn } from '../../../dist/screen/database/format.js';
import { openWithBuiltIn } from '../../../dist/screen/database/open.js';
import { scratch } from '../../helpers/files.js';
import { ENCODER, writePatches, writePhotos } from '../../helpers/patch-world.js';
import { CLIP, copyOf } from '../../helpers/world.js';
import { contentsOf } from './jobs.js';
import { flip, watch } from './stopping.js';

const [patches, images] = [await writePatches(range(2)), await writePhotos(range(3))];
const OPTIONS = { patches, images, encoder: ENCODER, method: 'paper', photosPerPatch: 2, grid: 1 };
const [PHOTOS, PATCHES, THRESHOLD] = ['Storing photos', 'Embedding patches', "Setting paper's threshold"];
const build = (out, more, stopAt) => watch(buildPatchDatabase, { ...OPTIONS, out, ...more }, stopAt);
const work = ({ from }) => Object.fromEntries(Object.entries(from).filter(([label]) => !label.startsWith('Reading')));

const [whole, half] = [scratch(), scratch()];
await build(whole);
await build(half, {}, [PATCHES, 1]);

test.serial('a build resumes in each of its phases, to the same bytes', async (t) => {
  const out = scratch();
  await build(out, {}, [PHOTOS, 1]);
  t.deepEqual(work(await build(out, {}, [PATCHES, 1])), { [PHOTOS]: 1, [PATCHES]: 0 });
  t.deepEqual(work(await build(out, {}, [THRESHOLD, 5])), { [PATCHES]: 1, [THRESHOLD]: 0 });
  flip(join(out, 'photos', readdirSync(join(out, 'photos'))[0]));
  const last = await build(out);
  t.deepEqual([work(last), last.notices], [{ [THRESHOLD]: 5 }, [`Resuming the unfinished patch database in ${out}.`]]);
  t.deepEqual(contentsOf(out), contentsOf(whole));
});

test.serial('the statistics resume within each pass, on other threads too, to the same bytes', async (t) => {
  // Twelve scenes fill a block of the moments before the second stop, and begin another.
  const dense = { method: 'dense', background: await writePhotos([10, 11, 12, 13, 14]) };
  const [FIRST, SECOND] = ['Measuring patches', 'Measuring photos'];
  const [out, unbroken] = [scratch(), scratch()];
  await build(unbroken, dense);
  setThreads(1);
  await build(out, dense, [FIRST, 2]);
  t.deepEqual(work(await build(out, dense, [FIRST, 12])), { [FIRST]: 2 });
  setThreads(2);
  t.deepEqual(work(await build(out, dense, [SECOND, 4])), { [FIRST]: 12, [SECOND]: 0 });
  t.deepEqual(work(await build(out, dense, [PATCHES, 0])), { [SECOND]: 4, [PATCHES]: 0 });
  t.deepEqual(Object.keys(work(await build(out, dense))), [PATCHES, "Setting dense's threshold"]);
  t.deepEqual(contentsOf(out), contentsOf(unbroken));
});

test.serial('an unfinished database says how to finish it, and is not taken for an empty folder', async (t) => {
  const db = copyOf(half);
  const refusal = { instanceOf: InputError, message: /unfinished.*same "ragproof patches build" command/ };
  await t.throwsAsync(listPatches({ db }), refusal);
  await t.throwsAsync(addPatches({ db, patches }), refusal);
  await t.throwsAsync(copyBuiltIn(db, whole), refusal);
  t.deepEqual(contentsOf(db), contentsOf(half));
});

test.serial('a changed setting or input is named, and the build starts afresh', async (t) => {
  for (const [name, change] of [
    ['--encoder', { encoder: CLIP }],
    ['--method', { method: 'dense' }],
    ['--photos-per-patch', { photosPerPatch: 3 }],
    ['--placements', { placements: 2 }],
    ['--sizes', { sizes: 30 }],
    ['--grid', { grid: 2 }],
    ['--cover', { cover: 0.5 }],
    ['--seed', { seed: 1 }],
    ['--mask', { mask: 'round' }],
    ['--patches', { patches: join(patches, 'patch-0.png') }],
    ['--images', { images: await writePhotos([0, 1, 7]) }],
  ]) {
    const { notices, from } = await build(copyOf(half), change, [PHOTOS, 0]);
    t.regex(notices.at(-1), new RegExp(`other settings \\([^;]*${name}.* was .*starts afresh`));
    t.is(from[PHOTOS], 0);
  }
});

test.serial('a rebuild resumes though the old database was grown meanwhile', async (t) => {
  const db = scratch();
  await build(db, { seed: 1 });
  await build(db, {}, [THRESHOLD, 1]);
  t.is((await addPatches({ db, patches: await writePatches([9]) })).patches.length, 3);
  t.deepEqual(work(await build(db)), { [THRESHOLD]: 1 });
  t.deepEqual(contentsOf(db), contentsOf(whole));
});

test.serial('the cached database for another encoder mends itself', async (t) => {
  process.env.XDG_CACHE_HOME = scratch();
  const builtIn = scratch();
  await build(builtIn, { patches: join(patches, 'patch-0.png') });
  async function open() {
    const notices = [];
    const detector = await openWithBuiltIn(builtIn, { encoder: CLIP }, { onNotice: (line) => notices.push(line) });
    detector[Symbol.dispose]();
    return { folder: detector.folder, mended: notices.some((line) => /cache is damaged/.test(line)) };
  }
  const { folder, mended } = await open();
  const before = contentsOf(folder);
  t.deepEqual([mended, (await open()).mended], [false, false]);
  for (const harm of [
    () => flip(join(folder, 'vectors', readdirSync(join(folder, 'vectors'))[0])),
    () => writeFileSync(join(folder, 'manifest.json'), '{"format'),
    () => rmSync(join(folder, 'manifest.json')),
  ]) {
    harm();
    t.true((await open()).mended);
    t.deepEqual(contentsOf(folder), before);
  }
});
