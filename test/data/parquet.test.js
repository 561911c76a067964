/** The files are written by scripts/reference/parquet.py. */
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import test from 'ava';
import { readCaptions } from '../../dist/data/captions.js';
import { readClasses } from '../../dist/data/classes.js';
import { readCorpus } from '../../dist/data/corpus.js';
import { readPatchLabels } from '../../dist/data/patch-labels.js';
import { readQueries } from '../../dist/data/queries.js';
import { root } from '../helpers/files.js';
import { fileOf, limitTo, parquet, refuses, tree } from './setup.js';

const passages = (await readCorpus(join(root, 'demo', 'passages.jsonl'))).slice(0, 5);
const copy = (name) => fileOf(`${name}.parquet`, parquet(name));
const BIG = '9007199254740993';

for (const codec of ['none', 'snappy', 'gzip', 'brotli', 'lz4', 'zstd']) {
  test(`Parquet with ${codec} compression gives what the JSON Lines does`, async (t) =>
    t.deepEqual(await readCorpus(copy(`passages-${codec}`)), passages));
}

test('Parquet is known by its content, gzipped too', async (t) => {
  t.deepEqual(await readCorpus(fileOf('part-0.csv', gzipSync(parquet('passages-snappy')))), passages);
  t.deepEqual(await readCorpus(fileOf('c.csv', 'PAR1 stock\nid,text\n1,a')), [{ id: '1', text: 'a' }]);
});

test('64-bit ids, bytes, structs, maps, dates and NaN keep their meaning', async (t) => {
  const file = copy('types');
  const fields = { price: '4.5', added: '2024-02-01T12:00:00.000Z', 'metadata.product': 'mug', 'metadata.stock': '3' };
  t.deepEqual(await readCorpus(file), [
    {
      id: BIG,
      text: 'Café’s mug',
      image: join(dirname(file), 'img/a.png'),
      fields: { ...fields, 'labels.shop': 'north' },
    },
    { id: '2', text: 'A pan', fields: { 'metadata.stock': '0' } },
  ]);
});

test("queries' lists are read, and a place is a row", async (t) => {
  const file = copy('queries');
  const image = join(dirname(file), 'img/a.png');
  t.deepEqual(await readQueries(file), [
    { id: '1', image, question: 'What is this?', answers: ['a|b', 'mug'], gold: [BIG, '2'], place: `${file}, row 1` },
    { id: '2', image, question: '', answers: [], gold: [], target: '2', place: `${file}, row 2` },
  ]);
});

test('captions, classes and patch labels may be Parquet', async (t) => {
  t.deepEqual(await readCaptions(copy('faulty')), ['a', 'b', 'c']);
  t.is((await readClasses(copy('classes')))('photos/a.png'), '7');
  const labels = tree({ 'l.parquet': parquet('classes'), 'a.png': '' });
  t.like(await readPatchLabels(labels('l.parquet')), [{ file: labels('a.png'), patched: true, boxes: [[1, 2, 3, 4]] }]);
});

for (const [name, message] of [
  ['faulty', /row 3: id "1" is already used in row 1\./],
  ['inexact', /row 1: id "9\.007199254740992E\+15" was shortened/],
  ['classes', /no column named "text" or "image" \(found "file", "label"/],
  ['bomb', /unpacks to over the limit .*--max-line-bytes/],
]) {
  test(`${name}.parquet is refused`, (t) => refuses(t, readCorpus(copy(name)), message));
}

test('a cut or damaged file, or a pointer to one, is named as that', async (t) => {
  const whole = parquet('passages-gzip');
  await refuses(t, readCorpus(fileOf('c.parquet', whole.subarray(0, -9))), /c\.parquet: the Parquet data is cut short/);
  await refuses(t, readCorpus(fileOf('c.parquet', whole.fill(7, 40, 60))), /row 1: the Parquet data is .*damaged/);
  await refuses(t, readCorpus(fileOf('c.parquet', 'version 1\noid sha256:0\nsize 9\n')), /git lfs pull/);
});

test('a page that would be decoded for ever is refused', async (t) => {
  const bytes = parquet('passages-none');
  bytes.write('3703b5', bytes.indexOf('15041500121c', 570, 'hex') + 1, 'hex');
  await refuses(t, readCorpus(fileOf('c.parquet', bytes)), /damaged.*a page has no end/);
});

test('reading can be aborted', async (t) => {
  const stop = new AbortController();
  const reading = readCorpus(copy('passages-none'), { signal: stop.signal });
  stop.abort(new Error('stop'));
  await t.throwsAsync(reading, { message: 'stop' });
});

test.serial('the limits hold for rows and for the schema', async (t) => {
  limitTo(t, { maxLineBytes: 100, maxNesting: 2 });
  await refuses(t, readCorpus(copy('passages-none')), /row 1: the row is over the limit of 100 bytes/);
  await refuses(t, readCorpus(copy('bomb')), /row 1: one of the 2 rows from here is over the limit/);
  await refuses(t, readQueries(copy('queries')), /nested over the limit of 2 levels/);
});
