import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import test from 'ava';
import fc from 'fast-check';
import { readCaptions } from '../../dist/data/captions.js';
import { readCorpus } from '../../dist/data/corpus.js';
import { withoutFields } from '../../dist/data/fields.js';
import { readQueries } from '../../dist/data/queries.js';
import { jsonLines, scratch } from '../helpers/files.js';

const folder = scratch();
const image = join(folder, 'img', 'a.png');
mkdirSync(join(folder, 'img'));
writeFileSync(image, '');

let written = 0;
function file(extension, content) {
  const path = join(folder, `${written++}.${extension}`);
  writeFileSync(path, content);
  return path;
}

const utf16 = (text) => Buffer.from(text, 'utf16le');

const records = [
  { id: 7, text: 'Café’s "best", really', image: 'img/a.png' },
  { id: 'b', text: 'two\nlines' },
];
const entries = [{ ...records[0], id: '7', image }, records[1]];
const csv = 'id,text,image\n7,"Café’s ""best"", really",img/a.png\nb,"two\nlines",\n';
const delimited = (mark) => csv.replace(/,(?! )/g, mark);

for (const [title, extension, content] of [
  ['JSON Lines with blank lines', 'jsonl', `\n${jsonLines(records).replaceAll('\n', '\r\n\r\n')}`],
  ['a JSON array', 'json', JSON.stringify(records, null, 2)],
  ['JSON Lines named .json', 'json', jsonLines(records)],
  ['an array inside an object', 'json', JSON.stringify({ title: 'Shop', version: 1, stock: records })],
  ['records keyed by id', 'json', JSON.stringify({ 7: { ...records[0], id: undefined }, b: records[1].text })],
  ['CSV', 'csv', csv],
  ['TSV', 'tsv', delimited('\t')],
  ['a BOM and CRLF', 'csv', `\uFEFF${csv.replaceAll('\n', '\r\n')}`],
  ['a replacement character of its own', 'csv', `\uFFFD\n${csv}`],
  ['bare CR', 'csv', csv.replaceAll('\n', '\r')],
  ['semicolons, titles and blank rows', 'csv', `sep=;\nThe 14" range;;\n\n${delimited(';')};;\n`],
  ['other header names', 'csv', csv.replace('id,text,image', ' Doc ID , PASSAGE ,Image Path')],
  ['backslashes', 'csv', csv.replace('/', '\\')],
  ['texts padded with NULs', 'csv', csv.replace('lines', 'lines\0\0')],
  ['a database export', 'jsonl', jsonLines(records.map((record) => ({ _id: { $oid: 'f' }, ...record })))],
  ['gzip', 'csv.gz', gzipSync(csv)],
]) {
  test(`a corpus is read from ${title}`, async (t) =>
    t.deepEqual((await readCorpus(file(extension, content))).map(withoutFields), entries));
}

test('long numeric ids keep every digit', async (t) => {
  const path = file('jsonl', '{"id": 12345678901234567891, "text": "n: 12345678901234567891", "image": NaN}');
  t.deepEqual(await readCorpus(path), [{ id: '12345678901234567891', text: 'n: 12345678901234567891' }]);
  t.like(await readCorpus(file('jsonl', '{"id": 1, "text": "a", "score": -Infinity}')), [
    { fields: { score: '-Infinity' } },
  ]);
});

test('ids that pandas wrote as floats are restored, and section numbers are kept', async (t) => {
  const ids = async (rows) => (await readCorpus(file('csv', `id,text\n${rows}`))).map(({ id }) => id);
  t.deepEqual(await ids('1.0,a\n20.0,b'), ['1', '20']);
  t.deepEqual(await ids('1.0,a\n1.1,b'), ['1.0', '1.1']);
  const queries = await readQueries(file('csv', 'id,image,gold\n1,img/a.png,\n2,img/a.png,101.0'));
  t.like(queries, [{ gold: [] }, { id: '2', gold: ['101'] }]);
  t.deepEqual(await ids('1.01E+02,a\n7.00E+00,b'), ['101', '7']);
  await t.throwsAsync(ids('1.20E+04,a'), { message: /shortened by a spreadsheet/ });
  await t.throwsAsync(ids('1.23457E+17,a'), { message: /line 2: .*shortened by a spreadsheet/ });
});

test('quotes that are only text are kept', async (t) => {
  const texts = async (path) => (await readCorpus(path)).map(({ text }) => text);
  t.deepEqual(await texts(file('csv', 'id,text\n1,14" vase\n2,"a, b"\n')), ['14" vase', 'a, b']);
  t.deepEqual(await texts(file('tsv', 'id\ttext\n1\t"Open\n2\t"Hi" there\n')), ['"Open', '"Hi" there']);
});

test('any text survives JSON and CSV', async (t) => {
  const text = fc.string({ unit: fc.constantFrom(...'a"\\,;\n\t[]{}:é字 ') }).map((inner) => `<${inner}>`);
  const property = fc.asyncProperty(fc.array(text, { minLength: 1 }), async (texts) => {
    const expected = texts.map((text, index) => ({ id: String(index), text }));
    const rows = texts.map((text, index) => `${index},"${text.replaceAll('"', '""')}"`);
    t.deepEqual(await readCorpus(file('json', JSON.stringify({ data: expected }, null, 1))), expected);
    t.deepEqual(await readCorpus(file('csv', ['id,text', ...rows].join('\n'))), expected);
  });
  await fc.assert(property, { seed: 1, numRuns: 30 });
});

test('answers are one value or a list, however spelled', async (t) => {
  const cells = ['cat | 2', '"[""cat"", 2]"', `"['cat', '2']"`, "['cat' 2]"];
  const path = file(
    'csv',
    `ID,Photo,Question,Answer,gold\n${cells.map((c, n) => `${n},img/a.png,,${c},9\n`).join('')}`,
  );
  const common = { image, question: '', answers: ['cat', '2'], gold: ['9'] };
  const expected = cells.map((_, n) => ({ id: String(n), ...common, place: `${path}, line ${n + 2}` }));
  t.deepEqual(await readQueries(path), expected);

  const labels = [
    { answer: 'a|b' },
    { answers: [{ answer: 'x' }, { answer: 'x' }] },
    { answers: { text: ['y', 'z'] } },
    { answers: 0 },
    {},
  ];
  const queries = await readQueries(file('jsonl', jsonLines(labels.map((label, id) => ({ id, image, ...label })))));
  t.deepEqual(
    queries.map(({ answers }) => answers),
    [['a|b'], ['x', 'x'], ['y', 'z'], ['0'], []],
  );
});

test('every fault is listed in one line, in order', async (t) => {
  const rows = ['id,image,answer', '1,img/a.png,"two\r\nlines"', '1,img/a.png,', '', '2,img/b.png,', '3,,Why?'];
  const path = file('csv', rows.join('\r\n'));
  const message = [
    `${path}, line 4: id "1" is already used on line 2. Change one.`,
    `${path}, line 6: image "img/b.png" not found (looked in ${join(folder, 'img')}). Give its path from this file's folder.`,
    `${path}, line 7: "image" is empty. Fill it in, or remove the record.`,
  ].join(' ');
  await t.throwsAsync(readQueries(path), { name: 'InputError', message });
});

test('UTF-16 with a byte-order mark, as Excel and PowerShell save it, reads as UTF-8 does', async (t) => {
  const table = `\uFEFF${delimited('\t')}`;
  const wanted = await readCorpus(file('tsv', table));
  for (const bytes of [utf16(table), utf16(table).swap16()]) t.deepEqual(await readCorpus(file('txt', bytes)), wanted);
  t.deepEqual(await readCaptions(file('txt', utf16('\uFEFF在河里游泳的淡水鱼类'))), ['在河里游泳的淡水鱼类']);
});

test('a file that cannot be read says where and why', async (t) => {
  for (const [read, extension, content, cause] of [
    [readCorpus, 'jsonl', '{"id": 1}\n'.repeat(9), /line 1: no "text".* And 7 more \(17 problems in all\)\.$/],
    [readCorpus, 'jsonl', '{"id": 1, "text": "a"\n{"id": 2}\n', /line 1: .*not valid JSON.*line 2: no "text"/],
    [readCorpus, 'json', '[\n{"id": 1, "text": "a"},\n{"id": 2, "text": ["b"]}]', /line 3: "text" is a list/],
    [readCorpus, 'json', '[\n{"id": 1, "text": "a"}\n{"id": 2}]', /line 3: not valid JSON \(expected ","\)/],
    [readCorpus, 'json', '[{"id": 1, "text": "a"},', /never closed/],
    [readCorpus, 'json', '// Stock\n[]', /line 1: not valid JSON \(it allows no comments\)/],
    [readCorpus, 'csv', 'Stock\nid;words\n1;a', /line 2: no column named "text" or "image" \(found "id", "words"\)/],
    [readCorpus, 'csv', 'id,text\n1,a, b', /line 2: 3 cells, but the header has 2/],
    [readCorpus, 'csv', 'id,text\n1,a\n2,"b\n3,"c"\n', /line 3: a quoted cell is not closed/],
    [readCorpus, 'csv', Buffer.from('id,text\n1,\xC3\xA9\n2,\xE9\n', 'latin1'), /line 3: not UTF-8/],
    [readCorpus, 'csv', Buffer.from(csv.replace('’', '\x92'), 'latin1'), /line 2: not UTF-8.* Save the file as UTF-8/],
    [
      readCorpus,
      'jsonl',
      utf16(jsonLines(records)).swap16(),
      /is UTF-16 with no byte-order mark\. Export it .* in UTF-8/,
    ],
    [readCaptions, 'txt', utf16('在河里游泳的淡水鱼类'), /line 1: not UTF-8/],
    [readCorpus, 'csv', 'id,text\n', /no records/],
    [readCorpus, 'json', '', /no records/],
    [readCorpus, 'xlsx', 'PK\x03\x04\x14\0', /not a text file/],
    [readCorpus, 'csv.gz', gzipSync(csv).subarray(0, 30), /gzip data is cut short/],
    [readCorpus, 'jsonl.zst', Buffer.from('28b52ffd2458a1', 'hex'), /packed with something other than gzip/],
    [readCorpus, 'csv', `\`\`\`csv\n${csv}\`\`\`\n`, /line 1: .*Markdown code fence/],
    [readCorpus, 'csv', `id,text,image\n${'1,a,\n'.repeat(9)}2,b,x.png`, /line 7: id "1".*line 11: image "x.png"/],
    [readQueries, 'csv', 'id,image,Frage\n1,img/a.png,Was?', /no "question" field \(found .*"Frage"\)/],
    [readQueries, 'csv', 'id,image\n1,https://example.com/a.png', /is a URL/],
    [readCaptions, 'txt', '\n', /no captions/],
  ]) {
    const path = file(extension, content);
    const { message } = await t.throwsAsync(read(path), { name: 'InputError', message: cause });
    t.true(message.startsWith(path) && !message.includes('\n'), message);
  }
  await t.throwsAsync(readCorpus(join(folder, 'absent.csv')), { name: 'InputError', message: /corpus not found/ });
});

test('captions come from lines, records or COCO', async (t) => {
  const captions = ['A dog, wet', 'A cat'];
  const annotations = captions.map((caption, id) => ({ id, image_id: 1, caption }));
  for (const [extension, content] of [
    ['txt', 'A dog, wet\r\n\r\n A cat \r\n'],
    ['jsonl', jsonLines([{ image: 'absent.jpg', captions }])],
    ['jsonl', jsonLines([{ text: captions[0] }, { caption: captions[1] }])],
    ['json', JSON.stringify(captions)],
    ['json', JSON.stringify({ info: {}, images: [{ id: 1 }], annotations })],
    ['csv', 'Caption\n"A dog, wet"\nA cat\n'],
    ['csv', 'image;captions\na.jpg;A dog, wet|A cat\n'],
  ]) {
    t.deepEqual(await readCaptions(file(extension, content)), captions, content);
  }
});
