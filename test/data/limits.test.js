import { appendFileSync, truncateSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import test from 'ava';
import { readCaptions } from '../../dist/data/captions.js';
import { readCorpus } from '../../dist/data/corpus.js';
import { readPatchLabels } from '../../dist/data/patch-labels.js';
import { readQueries } from '../../dist/data/queries.js';
import { ragproof } from '../helpers/cli.js';
import { jsonLines, scratch } from '../helpers/files.js';
import { fileOf, limitTo, refuses, tree } from './setup.js';

const long = 'word '.repeat(40);
const records = Array.from({ length: 3000 }, (_, id) => ({ id: String(id), text: `passage ${id}` }));
const nested = (depth) => `${'['.repeat(depth)}${']'.repeat(depth)}`;

/** Gzip members may follow one another, so this is quick to make. */
const packed = (head, megabyte, count) =>
  Buffer.concat([gzipSync(head), ...Array(count).fill(gzipSync(Buffer.alloc(1 << 20, megabyte)))]);

test.serial('a gigabyte on one line, or in a gzip bomb, is refused with little memory', async (t) => {
  const before = process.resourceUsage().maxRSS;
  for (const [name, head, message] of [
    [
      'c.jsonl',
      '{"id": 1, "text": "a"}\n{"id": 2, "text": "',
      /line 2: the line is over the limit of 16,777,216 bytes/,
    ],
    ['c.json', '[{"id": 1, "text": "a"}, {"id": 2, "text": "', /line 1: a record is over the limit/],
    ['c.csv', 'id,text\r\n1,a\r\n2,bbbbbbbb', /line 3: the line is over .*--max-line-bytes\.$/],
  ]) {
    const sparse = fileOf(name, head);
    truncateSync(sparse, 2 ** 30);
    await refuses(t, readCorpus(sparse), message);
    await refuses(t, readCorpus(fileOf(name, packed(head, 'a', 1000))), message);
  }
  const bomb = fileOf('c.csv', packed('id,text\n', '1,a\n', 1000));
  await refuses(t, readCorpus(bomb), /c\.csv: the file unpacks to over the limit of 200 times its size/);
  t.true(process.resourceUsage().maxRSS - before < 300 * 1024);
});

test.serial('a line may be as long as the limit, and no longer', async (t) => {
  limitTo(t, { maxLineBytes: 100 });
  const record = (bytes) => `{"id":"2","text":"${'é'.repeat(30)}${'a'.repeat(bytes - 80)}"}`;
  for (const [name, content, line] of [
    ['c.jsonl', (bytes) => `{"id":"1","text":"a"}\r\n${record(bytes)}\r\n`, 2],
    ['c.jsonl', (bytes) => `${record(bytes)}\n{"id":"1","text":"a"}`, 1],
    ['c.json', (bytes) => `\n[{"id":"1","text":"a"},${record(bytes)}]`, 2],
    ['c.csv', (bytes) => `id,text\r1,a\r2,${'a'.repeat(bytes - 2)}\r`, 3],
    ['c.csv', (bytes) => `id,text\n1,a\n2,${'a'.repeat(bytes - 2)}`, 3],
  ]) {
    t.is((await readCorpus(fileOf(name, content(100)))).length, 2);
    await refuses(
      t,
      readCorpus(fileOf(name, content(101))),
      new RegExp(`line ${line}: .* over the limit of 100 bytes`),
    );
  }
});

test.serial('the limit is on a record, whether it has many lines or shares one', async (t) => {
  limitTo(t, { maxLineBytes: 100 });
  const keyed = Object.fromEntries(records.map(({ id, text }) => [id, text]));
  for (const document of [records, { data: records }, keyed]) {
    t.deepEqual(await readCorpus(fileOf('c.json', gzipSync(JSON.stringify(document)))), records);
  }
  const tall = JSON.stringify([records[0], { id: 1, text: 'a', tags: long.split(' ') }], null, 1);
  await refuses(t, readCorpus(fileOf('c.json', tall)), /line 6: a record is over the limit/);
  const open = `id,text\n1,a\n2,"${long.replaceAll(' ', '\n')}`;
  await refuses(t, readCorpus(fileOf('c.csv', open)), /line 3: the record is over the limit .*open quote/);
  await refuses(t, readCaptions(fileOf('c.txt', `A cat\n${long}`)), /line 2: the line is over the limit/);
  await refuses(t, readCorpus(tree({ 'a.md': 'a\n'.repeat(51) })()), /a\.md: the file is over the limit/);
});

test.serial('nesting may be as deep as the limit, and no deeper', async (t) => {
  const message = (line) => new RegExp(`line ${line}: the data is nested over the limit of 64 levels.*--max-nesting`);
  for (const [name, content, line] of [
    [
      'c.jsonl',
      (depth) => `${jsonLines([{ id: 1, text: '[{'.repeat(99) }])}{"id":2,"text":"a","x":${nested(depth - 1)}}`,
      2,
    ],
    ['c.json', (depth) => `[{"id":1,"text":"a"},\n\n{"id":2,"text":"a","x":${nested(depth - 2)}}]`, 3],
    ['c.csv', (depth) => `id,text,x\n1,a,\n2,a,${nested(depth)}`, 3],
  ]) {
    t.is((await readCorpus(fileOf(name, content(64)))).length, 2);
    for (const depth of [65, 500_000]) await refuses(t, readCorpus(fileOf(name, content(depth))), message(line));
  }
  await refuses(t, readCorpus(tree({ 'a.md': `---\nx: ${nested(500_000)}\n---\na` })()), message(2));
  await refuses(t, readPatchLabels(fileOf('l.json', `{"images": [], "annotations": ${nested(99)}}`)), message(1));
  limitTo(t, { maxNesting: 200 });
  t.is((await readCorpus(fileOf('c.json', `[{"id":1,"text":"a","x":${nested(150)}}]`))).length, 1);
});

test.serial('an unclosed text full of quotes is searched once', async (t) => {
  const file = fileOf('c.jsonl', '{"id": 1, "text": "a"}\n{"x": NaN, "text": "');
  appendFileSync(file, '\\"'.repeat(500_000));
  await refuses(t, readCorpus(file), /line 2: the record is not valid JSON/);
  const cell = `['${"\\'".repeat(500_000)}]`;
  await refuses(t, readQueries(fileOf('q.csv', `id,image,answers\n1,img/a.png,${cell}`)), /cannot be read as a list/);
});

test.serial('the flags set the limits', async (t) => {
  const corpus = fileOf('c.jsonl', jsonLines([records[0], { id: 1, text: long }]));
  const { code, stderr } = await ragproof(['index', '--corpus', corpus, '--out', scratch(), '--max-line-bytes', '100']);
  t.is(code, 2);
  t.regex(stderr, /c\.jsonl, line 2: the line is over the limit of 100 bytes/);
});
