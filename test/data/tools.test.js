/** Files as the usual tools write them. scripts/reference/tables.py wrote the fixtures. */
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { basename } from 'node:path';
import test from 'ava';
import { readCorpus } from '../../dist/data/corpus.js';
import { readQueries } from '../../dist/data/queries.js';
import { fixture, jsonLines, scratch } from '../helpers/files.js';
import { fileOf, heard, refuses, tree } from './setup.js';

process.env.XDG_CACHE_HOME = scratch();
const saved = (name) => fileOf(name, readFileSync(fixture('tables', name)));
const brief = (entries) => entries.map(({ id, text, image }) => [id, text, ...(image ? [basename(image)] : [])]);
const PNG = Buffer.concat([Buffer.from('\x89PNG\r\n\x1a\n', 'latin1'), randomBytes(99)]);

test("pandas' index gives the ids, in each layout that keeps it", async (t) => {
  const expected = ([first, second]) => [
    [first, 'a cat'],
    [second, 'a dog'],
  ];
  for (const name of 'columns.json index.json split.json table.json named.parquet unnamed.parquet unnamed.csv'.split(
    ' ',
  )) {
    const entries = await readCorpus(saved(name));
    t.deepEqual(brief(entries), expected(['p1', 'p2']), name);
    t.is(entries[0].fields.price, '1.5', name);
  }
  t.deepEqual(brief(await readCorpus(saved('range.parquet'))), expected(['5', '7']));
  const { records, notices } = await heard(readCorpus, saved('records.json'));
  t.deepEqual(brief(records), expected(['1', '2']));
  t.regex(notices.join(), /go by their row's number, from 1/);
  t.deepEqual(brief(await readCorpus(fileOf('c.json', '{"id":[7,8],"text":["a cat","a dog"]}'))), expected(['7', '8']));
});

test("Hugging Face's image column is read in each format, and equal bytes are one file", async (t) => {
  const [parquet, csv] = [await readCorpus(saved('embedded.parquet')), await readCorpus(saved('embedded.csv'))];
  t.deepEqual(csv, parquet);
  t.like(csv, [
    { id: 'red.png', text: 'red' },
    { id: '2', text: 'blue' },
  ]);
  t.true(csv.every(({ image }) => image.startsWith(process.env.XDG_CACHE_HOME)));
  t.not(csv[0].image, csv[1].image);
  t.is((await readQueries(saved('embedded.parquet')))[1].image, csv[1].image);
  for (const name of ['linked.csv', 'linked.jsonl'])
    t.deepEqual(brief(await readCorpus(saved(name))), [['img/a.png', 'a', 'a.png']]);

  const base64 = PNG.toString('base64');
  const images = [{ bytes: base64, path: null }, { bytes: [...PNG] }, base64, `data:image/png;base64,${base64}`];
  const entries = await readCorpus(fileOf('c.jsonl', jsonLines(images.map((image) => ({ image })))));
  t.deepEqual(
    entries.map(({ image }) => readFileSync(image)),
    images.map(() => PNG),
  );
  await refuses(
    t,
    readCorpus(fileOf('c.jsonl', '{"image":{"bytes":"d29yZHM="}}')),
    /line 1: "image" holds bytes that are not/,
  );
  await refuses(t, readQueries(fileOf('q.csv', `Snap,question\n${base64},Why?`)), /"Snap" seems to hold images/);
});

test('the brackets among printed bytes are no nesting', async (t) => {
  const [{ image }] = await readCorpus(
    fileOf('c.csv', `image\n"{'bytes': b'\\x89PNG${'['.repeat(99)}', 'path': None}"`),
  );
  t.is(readFileSync(image).length, 103);
});

test("BEIR's qrels label the queries of one split", async (t) => {
  const header = 'query-id\tcorpus-id\tscore\n';
  const at = tree({
    'queries.jsonl': jsonLines(['a', 'b', 'c'].map((id) => ({ _id: id, text: `find ${id}`, metadata: {} }))),
    'qrels/test.tsv': `${header}a\td1\t2\na\td2\t0\na\td3\t1\nb\td1\t0\n`,
    'qrels/train.tsv': `${header}c\td2\t1\n`,
    'trec.txt': 'b 0 d4 1\nb Q0 d5 0\n',
    'other.tsv': `${header}z\td1\t1\n`,
  });
  const gold = async (qrels) =>
    (await readQueries(at('queries.jsonl'), { qrels })).map(({ id, gold }) => [id, ...gold]);
  t.deepEqual(await gold(), [['a', 'd1', 'd3']]);
  t.deepEqual(await gold(at('qrels/train.tsv')), [['c', 'd2']]);
  t.deepEqual(await gold(at('trec.txt')), [['b', 'd4']]);
  await refuses(t, gold(at('other.tsv')), /for none of the queries.*"z".*"a"/);
});

const PHOTOS = { 'a.png': '', 'b.png': '', 'c.png': '', 'd.png': '' };
const shop = async (name, rows, options) =>
  brief(await readCorpus(tree({ ...PHOTOS, [name]: rows.join('\n') })(name), options));

test("Shopify's variant and image rows are one product, whose HTML is read as words", async (t) => {
  const rows = [
    'Handle,Title,Body (HTML),Option1 Value,Variant SKU,Image Src,Image Position,Variant Image',
    'mug,Mug,"<style>p{}</style><p>Tea &amp; co<b>ff</b>ee</p><ul><li>Blue</li><li>3 < 4</li></ul>",S,m-s,a.png,1,a.png',
    'mug,,,M,m-m,,,',
    'mug,,,L,m-l,b.png,2,c.png',
    'card,Gift card,,,,,,',
  ];
  const text = 'Mug Tea & coffee Blue 3 < 4';
  t.deepEqual(await shop('c.csv', rows), [
    ['mug', text, 'a.png'],
    ['mug#2', text, 'b.png'],
    ['mug#3', text, 'c.png'],
    ['card', 'Gift card'],
  ]);
  t.deepEqual(await shop('c.csv', rows, { columns: 'text=Title,image=' }), [
    ['mug', 'Mug'],
    ['card', 'Gift card'],
  ]);
});

test("a shop's plain text keeps its signs, its drafts are left out, and no URL keeps its secret", async (t) => {
  const rows = [
    'Handle,Title,Body (HTML),Image Src,Status,Thumb',
    'cable,Cable <USB-C> 2m,fits a<b and c>d in C:\\new,a.png,active,https://cdn.example/a.png?sig=SECRET',
    'old,Old,,b.png,archived,',
    'old,,,c.png,,',
  ];
  t.deepEqual(await shop('c.csv', rows), [['cable', 'Cable <USB-C> 2m fits a<b and c>d in C:\\new', 'a.png']]);
  const [{ fields }] = await readCorpus(fileOf('c.csv', rows.join('\n')), { columns: 'image=' });
  t.is(fields.Thumb, 'https://cdn.example/a.png');
});

test("WooCommerce's variations give their images to their product", async (t) => {
  const rows = [
    'ID,Type,SKU,Name,Short description,Description,Images,Parent',
    '21,variation,,Mug - L,,,d.png,id:10',
    '10,variable,mug,Mug,Big.,"<p>One</p>\n\\n<p>Two</p>","a.png, b.png",',
    '20,variation,mug-s,Mug - S,,,c.png,mug',
  ];
  const expected = (id) =>
    ['a', 'b', 'd', 'c'].map((name, at) => [at ? `${id}#${at + 1}` : id, 'Mug Big. One Two', `${name}.png`]);
  t.deepEqual(await shop('c.csv', rows), expected('10'));
  t.deepEqual(await shop('c.csv', rows, { columns: 'id=SKU' }), expected('mug'));
});

test("a Google Merchant feed's further images are its product's", async (t) => {
  const rows = ['id\ttitle\tdescription\timage link\tadditional image link', 'm\tMug\tBig.\ta.png\tb.png,c.png'];
  t.deepEqual(await shop('feed.txt', rows), [
    ['m', 'Mug Big.', 'a.png'],
    ['m#2', 'Mug Big.', 'b.png'],
    ['m#3', 'Mug Big.', 'c.png'],
  ]);
});

test('a question with a PDF and its pages has those pages as its right entries', async (t) => {
  const rows = ['[3, 5]', '[]'].map((pages) => ({ doc_id: 'a.pdf', question: 'Why?', evidence_pages: pages }));
  const gold = async (file, options) => (await readQueries(file, options)).map((query) => query.gold);
  t.deepEqual(await gold(fileOf('q.json', JSON.stringify(rows))), [['a.pdf#page=3', 'a.pdf#page=5'], []]);
  const options = { columns: 'gold=Manual,pages=At' };
  t.deepEqual(await gold(fileOf('q.csv', 'question,Manual,At\nWhy?,m,"2, 4"'), options), [['m#page=2', 'm#page=4']]);
  await refuses(t, gold(fileOf('q.csv', 'question,Manual,At\nWhy?,m,0'), options), /counted from 1/);
});

test('an export to which local paths were added is read by those', async (t) => {
  const rows = ['id,title,description,image_link,image', 'm,Mug,Big.,https://shop.test/a.png,a.png'];
  t.deepEqual(await shop('c.csv', rows), [['m', 'Mug Big.', 'a.png']]);
});

test('a name with a star stands for the shards of one split', async (t) => {
  const at = tree({
    'train-1.csv': 'id,text\nb,two',
    'train-0.csv': 'id,text\na,one',
    'test-0.csv': 'id,text\n\na,one',
  });
  t.deepEqual(brief(await readCorpus(at('train-*.csv'))), [
    ['a', 'one'],
    ['b', 'two'],
  ]);
  await refuses(t, readCorpus(at('*.csv')), /train-0\.csv, line 2: id "a" is already used in \S+test-0\.csv, line 3/);
  await refuses(t, readCorpus(at('dev-*.csv')), /no file matches/);
});
