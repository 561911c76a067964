/** What is stored can be written, resumed and replaced under Windows's rules for files, which a helper enforces here. */
import { appendFileSync, existsSync, readFileSync, utimesSync, writeFileSync } from 'node:fs';
import fs from 'node:fs/promises';
import { syncBuiltinESMExports } from 'node:module';
import { join } from 'node:path';
import ava from 'ava';
import { z } from 'zod';
import { Encoder } from '../../dist/models/encoder.js';
import { indexSettings } from '../../dist/rag/folder/options.js';
import { openKnowledgeBase } from '../../dist/rag/folder/read.js';
import { writeIndex } from '../../dist/rag/folder/write.js';
import { Journal } from '../../dist/store/checkpoints.js';
import { HOST, lockFolder } from '../../dist/store/lock.js';
import { openLog } from '../../dist/store/log.js';
import { writeWhole } from '../../dist/store/write.js';
import { ragproof } from '../helpers/cli.js';
import { scratch } from '../helpers/files.js';
import { ENCODER, writePatches, writePhotos } from '../helpers/patch-world.js';
import { PASSAGES, readLines, SIGLIP, thumbnails, writeLines } from '../helpers/world.js';

const RULES = new URL('../helpers/windows-fs.js', import.meta.url).href;
const test = process.platform === 'linux' ? ava.serial : ava.skip;
if (process.platform === 'linux') await import(RULES);

process.env.XDG_CACHE_HOME = scratch();

const NUMBERED = z.object({ n: z.number() });

async function succeeds(t, ...args) {
  const { code, stderr } = await ragproof(args, { NODE_OPTIONS: `--import ${RULES}` });
  t.is(code, 0, stderr);
}

/** Puts `wrap(real)` in place of one function of `node:fs/promises`, for one test. */
function wrapping(t, name, wrap) {
  const real = fs[name];
  const use = (chosen) => {
    fs[name] = chosen;
    syncBuiltinESMExports();
  };
  use(wrap(real));
  t.teardown(() => use(real));
}

test('the rules are in force', async (t) => {
  const at = (name) => join(folder, name);
  const folder = scratch();
  const [appending, reading] = [await fs.open(at('a'), 'a'), await fs.open(at('a'))];
  t.teardown(() => Promise.all([appending.close(), reading.close()]));
  writeFileSync(at('b'), '');
  for (const refused of [
    () => appending.truncate(0),
    () => reading.sync(),
    () => fs.rename(at('b'), at('a')),
    () => fs.rm(folder, { recursive: true }),
    () => fs.symlink('a', at('c')),
    () => fs.writeFile(at('nul.png'), ''),
    () => fs.mkdir(at('jpeg:75')),
  ]) {
    await t.throwsAsync(refused, { message: /Windows refuses/ });
  }
});

test('a journal and a log drop their torn ends, and go on', async (t) => {
  const [journalFile, logFile] = [join(scratch(), 'journal'), join(scratch(), 'log.jsonl')];
  for (const n of [1, 2]) {
    const [journal, log] = [new Journal(journalFile, 'key'), await openLog(logFile, NUMBERED)];
    for await (const value of journal.values()) t.is(value, 1);
    await Promise.all([journal.append(n), log.append({ n })]);
    await Promise.all([journal.close(), log.close()]);
    for (const file of [journalFile, logFile]) appendFileSync(file, '{"n');
  }
  const values = [];
  for await (const value of new Journal(journalFile, 'key').values()) values.push(value);
  t.deepEqual(values, [1, 2]);
  t.is(readFileSync(logFile, 'utf8'), '{"n":1}\n{"n":2}\n{"n');
});

test('a record that could not be finished is taken back', async (t) => {
  const file = join(scratch(), 'log.jsonl');
  const log = await openLog(file, NUMBERED);
  wrapping(t, 'appendFile', () => () => Promise.reject(Object.assign(new Error('full'), { code: 'ENOSPC' })));
  await t.throwsAsync(log.append({ n: 1 }), { message: /the disk is full/ });
  await log.close();
  t.is(readFileSync(file, 'utf8'), '');
});

test('a file is replaced once its reader lets go', async (t) => {
  const file = join(scratch(), 'manifest.json');
  writeFileSync(file, 'old');
  const reader = await fs.open(file);
  wrapping(t, 'rename', (rename) => (from, to) => rename(from, to).finally(() => reader.close()));
  await writeWhole(file, 'new');
  t.is(readFileSync(file, 'utf8'), 'new');
});

test('a lock lapses though another process now has its id', async (t) => {
  const folder = scratch();
  const left = join(folder, `.ragproof-lock-${HOST}-${process.ppid}--00`);
  writeFileSync(left, '');
  await t.throwsAsync(lockFolder(folder), { message: /in use by another ragproof job/ });
  utimesSync(left, 0, 0);
  await (await lockFolder(folder)).release();
  t.false(existsSync(left));
});

test('an index is made, and an audit of ids that are no file names is run and resumed', async (t) => {
  const [index, out, images] = [scratch(), scratch(), await thumbnails(2)];
  await succeeds(t, 'index', '--corpus', writeLines(PASSAGES), '--retriever', SIGLIP, '--out', index);
  const queries = writeLines(['CON', 'a:b?.'].map((id, place) => ({ id, image: images[place] })));
  const audit = ['audit', '--index', index, '--queries', queries, '--out', out, '--attack', 'direct'];
  await succeeds(t, ...audit, '--defense', 'jpeg:60');
  const records = join(out, 'records.jsonl');
  const { length } = readLines(records);
  writeFileSync(records, readFileSync(records).subarray(0, -9));
  await succeeds(t, ...audit, '--defense', 'jpeg:60');
  t.is(readLines(records).length, length);
});

test('a mapped index is made again while it is open, from the same corpus and from another', async (t) => {
  const [folder, encoder] = [scratch(), await Encoder.load(SIGLIP, {})];
  const build = (entries) =>
    writeIndex(folder, encoder, entries, indexSettings({ search: 'hnsw' }), {}, { leastMapped: 1 });
  const held = await openKnowledgeBase(folder, await build(PASSAGES.slice(0, 12)));
  t.teardown(() => held[Symbol.dispose]());
  await build(PASSAGES.slice(0, 12));
  t.is((await build(PASSAGES.slice(1, 14))).entries, 13);
  t.deepEqual(await held.entries.texts([PASSAGES[0].id]), [PASSAGES[0].text]);
});

test('a patch database is built, added to and prepared twice', async (t) => {
  const [db, out, images] = [scratch(), scratch(), await writePhotos([0, 1, 2, 3, 4, 5, 6, 7])];
  const settings = [
    '--method',
    'paper',
    '--encoder',
    ENCODER,
    '--sizes',
    '30',
    '--grid',
    '3',
    '--photos-per-patch',
    '2',
  ];
  await succeeds(
    t,
    'patches',
    'build',
    '--out',
    db,
    '--patches',
    await writePatches([0]),
    '--images',
    images,
    ...settings,
  );
  await succeeds(t, 'patches', 'add', await writePatches([1]), '--db', db);
  for (const _ of ['new', 'again']) await succeeds(t, 'prepare', '--db', db, '--out', out);
});
