import { mkdirSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { buildIndex, InputError, openIndex, setThreads } from '../../../dist/index.js';
import { scratch } from '../../helpers/files.js';
import { CLIP, copyOf, SIGLIP, search, thumbnails, writeLines } from '../../helpers/world.js';
import { contentsOf, corpusOf } from './jobs.js';
import { flip, watch } from './stopping.js';

setThreads(1);
const pictures = await thumbnails(6);
const ENTRIES = corpusOf(52, pictures);
const OPTIONS = { corpus: writeLines(ENTRIES), retriever: SIGLIP };
const [IMAGES, TEXTS] = ['Embedding images', 'Embedding passages'];
const index = (out, more, stopAt) => watch(buildIndex, { ...OPTIONS, out, ...more }, stopAt);
const journal = (out, name = 'passages') => join(out, '.ragproof-unfinished', name);

const [whole, half] = [scratch(), scratch()];
const made = await index(whole);
await index(half, {}, [TEXTS, 32]);

test.serial('an index resumes where it stopped, on other threads too, to the same bytes', async (t) => {
  const out = scratch();
  await index(out, {}, [IMAGES, 4]);
  await t.throwsAsync(openIndex(out), { instanceOf: InputError, message: /unfinished.*same "ragproof index" command/ });
  t.deepEqual((await index(out, {}, [TEXTS, 12])).from, { [IMAGES]: 4, [TEXTS]: 0 });
  setThreads(2);
  t.teardown(() => setThreads(1));
  const { from, notices, result } = await index(out);
  t.deepEqual(from, { [TEXTS]: 12 });
  t.deepEqual(notices, [`Resuming the unfinished index in ${out}.`, ...made.notices]);
  t.like(result, { ...made.result, cutTexts: 2 });
  t.deepEqual(contentsOf(out), contentsOf(whole));
});

test.serial('a torn or damaged checkpoint is redone from there', async (t) => {
  for (const [harm, start, said] of [
    [(out) => truncateSync(journal(out), statSync(journal(out)).size - 1), 28, false],
    [(out) => flip(journal(out), 0.55), 16, true],
    [(out) => flip(journal(out), 0), 0, true],
    [(out) => writeFileSync(journal(out), readFileSync(journal(out, 'images'))), 0, true],
    [(out) => flip(journal(out, 'settings')), 0, true],
    [(out) => rmSync(journal(out, 'settings')), 0, false],
  ]) {
    const out = copyOf(half);
    harm(out);
    const { from, notices } = await index(out);
    t.deepEqual([from[TEXTS], notices.some((line) => /checkpoint is damaged/.test(line))], [start, said], `${harm}`);
    t.deepEqual(contentsOf(out), contentsOf(whole));
  }
});

test.serial('a changed setting or input is named, and nothing of the old attempt is used', async (t) => {
  const changed = (row, change) => ({ corpus: writeLines(ENTRIES.with(row, { ...ENTRIES[row], ...change })) });
  const twin = join(scratch(), 'twin.png');
  writeFileSync(twin, readFileSync(ENTRIES[45].image));
  for (const [name, change] of [
    ['--retriever', { retriever: CLIP }],
    ['--precision', { precision: 'int8' }],
    ['--fusion', { fusion: 'raw' }],
    ['--text-weight', { textWeight: 2 }],
    ['--search', { search: 'hnsw' }],
    ['--corpus', changed(0, { text: 'Another.' })],
    ['--corpus', changed(3, { image: pictures[5] })],
    ['--corpus', changed(45, { image: twin })],
  ]) {
    const { notices, from } = await index(copyOf(half), change, [IMAGES, 0]);
    t.regex(notices[0], new RegExp(`other settings \\(${name} was [^;]+\\), so it starts afresh`));
    t.is(from[IMAGES], 0);
  }
  const out = scratch();
  await index(out, { precision: 'int8' }, [TEXTS, 8]);
  await index(out);
  t.deepEqual(contentsOf(out), contentsOf(whole));
});

test.serial('the old index serves until its replacement is whole', async (t) => {
  const [out, query] = [copyOf(whole), { image: pictures[0] }];
  await index(out, { retriever: CLIP }, [TEXTS, 8]);
  t.deepEqual(await search(out, query), await search(whole, query));
  t.is((await index(out, { retriever: CLIP })).from[TEXTS], 8);
  t.is(Object.keys(contentsOf(out)).length, 5);
});

test.serial('a changed digit in the manifest is found, and a rebuild in place mends it', async (t) => {
  const out = copyOf(whole);
  const [path, text] = [join(out, 'manifest.json'), readFileSync(join(out, 'manifest.json'), 'utf8')];
  writeFileSync(path, text.replaceAll('\n', '\r\n'));
  (await openIndex(out)).dispose();
  writeFileSync(path, text.replace('"textWeight": 1', '"textWeight": 3'));
  await t.throwsAsync(openIndex(out), { instanceOf: InputError, message: /manifest\.json: .*checksum is wrong/ });
  await index(out);
  t.deepEqual(contentsOf(out), contentsOf(whole));
});

test.serial('a vector file that was finished is kept, unless it is damaged', async (t) => {
  const [out, hnsw] = [scratch(), { search: 'hnsw' }];
  await index(out, hnsw, ['Linking the graph', 0]);
  const [text, image] = ['text-', 'image-'].map((part) => Object.keys(contentsOf(whole)).find((n) => n.includes(part)));
  const { ino } = statSync(join(out, image));
  flip(join(out, text));
  mkdirSync(join(out, 'mine'));
  t.deepEqual((await index(out, hnsw)).from, {});
  t.is(statSync(join(out, image)).ino, ino);
  t.like(contentsOf(out), { [text]: contentsOf(whole)[text], mine: 'present' });
});
