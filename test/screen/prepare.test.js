import { cpSync, existsSync, lstatSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import ava from 'ava';
import { sum } from '../../dist/base/arrays.js';
import { addPatches, openScreen, prepareScreen } from '../../dist/index.js';
import { BUILT_IN } from '../../dist/screen/database/format.js';
import { ragproof } from '../helpers/cli.js';
import { fixture, scratch } from '../helpers/files.js';
import { serveHub } from '../helpers/hub-server.js';
import { ENCODER, patchWorld, writePatches } from '../helpers/patch-world.js';
import { exportOf } from '../models/exports.js';

const test = ava.serial;
const name = 'InputError';

const world = await patchWorld();
const photo = join(world.images, 'photo-0.png');

async function verdictWith(db) {
  const screen = await openScreen({ db });
  return await screen.scan(photo).finally(() => screen.dispose());
}
const expected = await verdictWith(world.db);

const entries = (folder) =>
  readdirSync(folder, { recursive: true }).map((path) => [path, lstatSync(join(folder, path))]);
const stamps = (folder) => entries(folder).map(([path, { size, ctimeMs }]) => [path, size, ctimeMs]);
const encoders = (folder) => readdirSync(folder).filter((each) => each.includes('encoder'));
const prepared = async (db = world.db) => (await prepareScreen({ out: scratch(), db })).folder;

test('once prepared and moved, a scan gives the same verdict, and fetches and writes nothing', async (t) => {
  const files = Object.fromEntries(readdirSync(ENCODER).map((file) => [file, readFileSync(join(ENCODER, file))]));
  const hub = await serveHub(t, 'acme/dino', { ...files, 'pytorch_model.bin': 'the same weights again' });
  const [out, home] = [scratch(), scratch()];
  const env = { HF_ENDPOINT: hub.url, HF_HUB_OFFLINE: '0' };
  const made = await ragproof(['prepare', '--out', out, '--db', world.db, '--encoder', 'acme/dino', '--json'], env);
  const bytes = sum(entries(out).map(([, found]) => (found.isFile() ? found.size : 0)));
  t.deepEqual(JSON.parse(made.stdout), { folder: out, encoder: ENCODER, patches: 3, bytes });
  t.deepEqual(readdirSync(join(out, encoders(out)[0])), Object.keys(files));
  t.false(entries(out).some(([, found]) => found.isSymbolicLink()));

  const moved = join(home, 'moved');
  renameSync(out, moved);
  const [before, asked] = [stamps(home), hub.requests.length];
  const places = { HOME: home, HF_HOME: home, XDG_CACHE_HOME: home, TMPDIR: home };
  const scanned = await ragproof(['scan', photo, '--db', moved, '--json'], { ...env, ...places });
  t.deepEqual(JSON.parse(scanned.stdout), expected);
  t.deepEqual([stamps(home), hub.requests.length], [before, asked]);
});

test('it needs nothing of the original, with a retriever or its export as the encoder', async (t) => {
  for (const model of [fixture('models', 'tiny-siglip'), exportOf('clip-dynamo-23')]) {
    const encoder = scratch();
    cpSync(model, encoder, { recursive: true });
    const { db } = await patchWorld({ encoder, photosPerPatch: 1, grid: 2 });
    const [verdict, out] = [await verdictWith(db), await prepared(db)];
    for (const folder of [db, encoder]) rmSync(folder, { recursive: true });
    t.deepEqual(await verdictWith(await prepared(out)), verdict);

    await prepareScreen({ out, db: world.db });
    t.is(encoders(out).length, 1);
    t.deepEqual(await verdictWith(out), expected);
  }
});

test('a damaged encoder is named, and preparing again mends it', async (t) => {
  const out = await prepared();
  const weights = join(out, encoders(out)[0], 'model.safetensors');
  const bytes = readFileSync(weights);
  for (const damage of [() => writeFileSync(weights, bytes.with(-9, ~bytes.at(-9))), () => rmSync(weights)]) {
    damage();
    await t.throwsAsync(verdictWith(out), { name, message: /the prepared encoder is damaged \(.+\)\. Copy the whole/ });
    await prepareScreen({ out, db: out });
    t.deepEqual(await verdictWith(out), expected);
  }
});

test('no database, and no other file, is written over', async (t) => {
  const grown = await prepared();
  await addPatches({ db: grown, patches: await writePatches([7]) });
  const other = scratch();
  writeFileSync(join(other, 'notes.txt'), 'mine');
  for (const [out, message] of [
    [grown, /holds a patch database of its own/],
    [other, /not empty/],
    [BUILT_IN, /never changed/],
  ]) {
    const before = stamps(out);
    await t.throwsAsync(prepareScreen({ out, db: world.db }), { name, message });
    t.deepEqual(stamps(out), before);
  }
});

test('a wrong encoder or an interruption leaves the prepared folder whole', async (t) => {
  const out = await prepared();
  const before = stamps(out);
  const encoder = fixture('models', 'tiny-dinov2-swiglu');
  await t.throwsAsync(prepareScreen({ out, db: world.db, encoder }), { name, message: /is another model/ });
  const stop = new AbortController();
  const stopped = prepareScreen({ out, db: world.db, signal: stop.signal, onProgress: () => stop.abort() });
  await t.throwsAsync(stopped, { name: 'AbortError', any: true });
  t.deepEqual(stamps(out), before);
});

test('bad options are refused before a folder is made', async (t) => {
  const out = join(scratch(), 'new');
  await t.throwsAsync(prepareScreen(), { name, message: /an object for the options/ });
  await t.throwsAsync(prepareScreen({}), { name, message: /for out,/ });
  await t.throwsAsync(prepareScreen({ out, db: scratch() }), { name, message: /no patch database found/ });
  t.false(existsSync(out));
});
