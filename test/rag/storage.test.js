import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { buildIndex, InputError, openIndex } from '../../dist/index.js';
import { scratch } from '../helpers/files.js';
import { CLIP, copyOf, indexOf, PASSAGES, runAudit, SIGLIP, search, thumbnails, writeLines } from '../helpers/world.js';

const [image, picture] = await thumbnails(2);
const ENTRIES = PASSAGES.slice(0, 4).map((entry, row) => (row === 1 ? { ...entry, image: picture } : entry));
const stored = await indexOf(ENTRIES, { search: 'hnsw' });

const partsOf = (folder) => JSON.parse(readFileSync(join(folder, 'manifest.json'), 'utf8')).files;
const build = (entries, out, options) =>
  buildIndex({ corpus: writeLines(entries), out, retriever: SIGLIP, ...options });

test('an index opens after a move, with a copy of its model', async (t) => {
  t.deepEqual(await search(copyOf(stored), { image }, { retriever: copyOf(SIGLIP) }), await search(stored, { image }));
});

test('texts come back as they went in', async (t) => {
  const entry = { id: 'ü/1', text: 'one\u2028two\nthree "four" 猫 🐈' };
  t.like(await search(await indexOf([entry]), { image }), [entry]);
});

test('a rebuild in place replaces the index, and leaves none of its files', async (t) => {
  const out = copyOf(stored);
  const summary = await build(PASSAGES.slice(10, 12), out, { retriever: CLIP });
  t.deepEqual(summary, { retriever: CLIP, entries: 2, images: 0, cutTexts: 0, dimensions: 40, search: 'exact' });
  t.deepEqual(readdirSync(out).sort(), [partsOf(out).entries.name, 'manifest.json', partsOf(out).text.name]);
  t.deepEqual((await search(out, { image })).map(({ id }) => id).sort(), [PASSAGES[10].id, PASSAGES[11].id].sort());
});

test('an aborted rebuild leaves the old index whole', async (t) => {
  const [out, stop] = [copyOf(stored), new AbortController()];
  const error = await t.throwsAsync(build(PASSAGES, out, { signal: stop.signal, onProgress: () => stop.abort() }), {
    any: true,
  });
  t.is(error.name, 'AbortError');
  t.deepEqual(await search(out, { image }), await search(stored, { image }));
});

for (const part of ['entries', 'text', 'image', 'fused', 'graph']) {
  test(`a changed or missing ${part} file is found before it is used, and a rebuild mends it`, async (t) => {
    const index = copyOf(stored);
    const file = join(index, partsOf(index)[part].name);
    const use = () => runAudit({ index, queries: [{ id: 'q', image, question: 'What?' }] }, { attack: 'hv', steps: 1 });
    const bytes = readFileSync(file);
    bytes[bytes.length >> 1] ^= 1;
    writeFileSync(file, bytes);
    const error = await t.throwsAsync(use, { instanceOf: InputError, message: /damaged.*does not match/ });
    t.true(error.message.startsWith(file));
    await build(ENTRIES, index, { search: 'hnsw' });
    await t.notThrowsAsync(use);
    rmSync(join(index, partsOf(index)[part].name));
    await t.throwsAsync(use, { instanceOf: InputError, message: /damaged.*is missing/ });
  });
}

test('a folder of other files is neither written in nor opened', async (t) => {
  const out = scratch();
  writeFileSync(join(out, 'notes.txt'), 'mine');
  await t.throwsAsync(build(ENTRIES, out), { instanceOf: InputError, message: /not empty/ });
  await t.throwsAsync(openIndex(out), { instanceOf: InputError, message: /no index found/ });
  t.deepEqual(readdirSync(out), ['notes.txt']);
  t.is(readFileSync(join(out, 'notes.txt'), 'utf8'), 'mine');
});

test('a table is refused for a folder, and a login is never taken for one', async (t) => {
  const message = /^--table is for a PostgreSQL table\. Give --out its address/;
  await t.throwsAsync(build(ENTRIES, scratch(), { table: 'items' }), { instanceOf: InputError, message });
  const error = await t.throwsAsync(build(ENTRIES, 'mysql://me:hush@127.0.0.1/shop'), { instanceOf: InputError });
  t.regex(error.message, /^--out: expected a folder, or a URL that starts with postgres:/);
  t.notRegex(error.message, /hush/);
});

test('another model is an error that names both', async (t) => {
  const { message } = await t.throwsAsync(openIndex(stored, { retriever: CLIP }), { instanceOf: InputError });
  t.true(message.includes(SIGLIP) && message.includes(CLIP), message);
});

for (const [retriever, tokens] of [
  [SIGLIP, 64],
  [CLIP, 77],
]) {
  test(`texts over ${tokens} tokens are cut, counted and stored whole`, async (t) => {
    const [out, notices, text] = [scratch(), [], 'a long story '.repeat(60).trim()];
    const entries = [
      { id: 'long', text },
      { id: 'short', text: 'a cat' },
    ];
    t.like(await build(entries, out, { retriever, onNotice: (notice) => notices.push(notice) }), { cutTexts: 1 });
    t.deepEqual(notices, [`1 of 2 passages was cut to the model's ${tokens} tokens.`]);
    t.is((await search(out, { image })).find(({ id }) => id === 'long').text, text);

    const { result } = await runAudit(
      { index: out, queries: [{ id: 'q', image, question: text }] },
      { attack: 'random' },
    );
    const report = readFileSync(result.report, 'utf8');
    t.true(report.includes('1 of 2 passages was cut') && report.includes('1 of 1 questions was cut'));
  });
}
