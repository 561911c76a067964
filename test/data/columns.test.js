import { readFileSync } from 'node:fs';
import { basename } from 'node:path';
import test from 'ava';
import { readLabelled } from '../../dist/audit/inputs.js';
import { specOf } from '../../dist/audit/options.js';
import { Faults } from '../../dist/data/checked.js';
import { readCorpus } from '../../dist/data/corpus.js';
import { readQueries } from '../../dist/data/queries.js';
import { buildIndex } from '../../dist/index.js';
import { jsonLines, scratch } from '../helpers/files.js';
import { SIGLIP, thumbnails } from '../helpers/world.js';
import { fileOf, refuses, tree } from './setup.js';

const [a, b, c] = (await thumbnails(3)).map((path) => readFileSync(path));
const at = tree({
  'a.png': a,
  'b.png': b,
  'c.png': c,
  'shop.csv':
    'Handle,Name,Blurb,Shot,Aisle\nmug,Mug,Holds hot tea,a.png,\npan,Pan,Fries two eggs,b.png,7\nmug,,,c.png,\n',
  'log.csv': 'Search,Handle\ntea mug,mug\nblue mug,mug\n',
  'bare.txt': 'a.png, 1, 2\nb.png, 2, 1\n',
  'searches.txt': 'tea mug\n',
  'about/mug.txt': 'Holds\r\ntea.\n',
  'about/site.csv': 'Pic,About\n/../a.png,/mug.txt\n',
  'about/out.csv': 'Pic,About\n../a.png,../searches.txt\n',
});
const SHOP = 'id=Handle,text=Name+Blurb,image=Shot';
const brief = (entries) => entries.map(({ id, text, image }) => [id, text, basename(image ?? '')]);

async function labelled(given) {
  const faults = new Faults();
  const read = await readLabelled(await specOf({ out: scratch(), queries: at('log.csv'), ...given }), true, faults);
  return faults.last(() => read);
}

test('a refusal lists every column, and suggests a flag that works', async (t) => {
  const { message } = await refuses(t, readCorpus(at('shop.csv')), /found "Handle", "Name", "Blurb", "Shot", "Aisle"/);
  t.deepEqual(brief(await readCorpus(at('shop.csv'), { columns: /--columns (\S+)\.$/.exec(message)[1] })), [
    ['mug', 'Mug Holds hot tea', 'a.png'],
    ['mug#2', 'Mug Holds hot tea', 'c.png'],
    ['pan', 'Pan Fries two eggs', 'b.png'],
  ]);
  await refuses(t, readQueries(at('log.csv')), /--query-columns question=Search\./);
  await refuses(t, readQueries(at('bare.txt')), /by number, as in --query-columns image=1\./);
  await refuses(t, readCorpus(fileOf('c.jsonl', '[{"It\'s $(x)":"a mug"}]')), /--columns 'text=It'\\''s \$\(x\)'\./);
});

test("a query that is labelled with a product's id is right for each of its images", async (t) => {
  const index = scratch();
  const columns = { id: 'Handle', text: ['Name', 'Blurb'], image: 'Shot' };
  await buildIndex({ corpus: at('shop.csv'), columns, out: index, retriever: SIGLIP });
  for (const given of [
    { corpus: at('shop.csv'), columns: `${SHOP},question=Search,gold=Handle` },
    { corpus: at('shop.csv'), columns: SHOP, queryColumns: 'question=Search,gold=Handle', groupBy: 'Aisle' },
    { index, columns: 'question=Search,gold=Handle' },
  ]) {
    t.like(
      (await labelled(given)).queries,
      ['1', '2'].map((id) => ({ id, gold: ['mug', 'mug#2'] })),
    );
  }
  t.deepEqual((await labelled({ index, queries: at('searches.txt') })).grouping.widen(['mug#2']), ['mug#2', 'mug']);
});

test("the corpus's id column is the label of queries that have no other", async (t) => {
  const queries = fileOf('log.csv', 'Search,Handle\ntea mug,mug\negg pan,pan\n');
  const read = await labelled({ corpus: at('shop.csv'), queries, columns: `${SHOP},question=Search` });
  t.like(read.queries, [{ gold: ['mug', 'mug#2'] }, { gold: ['pan'] }]);
});

test('a mapping that does nothing is refused', async (t) => {
  const audit = (columns) => labelled({ corpus: at('shop.csv'), columns: `question=Search,${columns}` });
  await refuses(
    t,
    audit(`${SHOP},gold=Handle,answers=Reply`),
    /"answers=Reply" applies to no query file.*log\.csv has "Search"/,
  );
  await refuses(t, audit('text=Name+Blub,image=Shot'), /"text=Name\+Blub" names "Blub", which its file lacks/);
  await refuses(t, audit(SHOP), /id "mug" is already used on line 2.*--query-columns gold=Handle/);
  await refuses(t, audit('colour=Shot'), /no field "colour"\. Name one of id, image, text/);
  await refuses(t, readCorpus(at('shop.csv'), { columns: 'Handle' }), /Expected pairs such as id=Handle/);
});

test("a column's name may hold a comma or a plus sign, lie within another, or be a number", async (t) => {
  const odd = fileOf(
    'c.jsonl',
    jsonLines([{ 'Size, cm': 3, 'A+B': 'x', title: 'Unread', meta: { shot: 'img/a.png' } }]),
  );
  t.deepEqual(brief(await readCorpus(odd, { columns: 'id=Size, cm,text=a+b,image=meta.shot' })), [['3', 'x', 'a.png']]);
  t.like(await readQueries(at('bare.txt'), { queryColumns: 'image=1,gold=2' }), [
    { id: 'a.png', gold: ['1'] },
    { id: 'b.png', gold: ['2'] },
  ]);
});

test('several images may stand in one cell', async (t) => {
  for (const cell of ['a.png|b.png', 'a.png, b.png', 'a.png;b.png;a.png', "['a.png', 'b.png']", ['a.png', 'b.png']]) {
    const entries = await readCorpus(fileOf('c.jsonl', jsonLines([{ id: 'x', image: cell }])), { images: at() });
    t.deepEqual(brief(entries), [
      ['x', '', 'a.png'],
      ['x#2', '', 'b.png'],
    ]);
  }
  const read = (reader, rows) => reader(fileOf('c.csv', `id,image\n${rows}`), { images: at() });
  await refuses(t, read(readCorpus, 'x,a.png|b.png\nx#2,c.png'), /line 2: its image's id "x#2" is another record's/);
  await refuses(t, read(readQueries, 'x,a.png|b.png'), /the query has 2 images/);
});

test("a text may be in a file that the record names, within the corpus's folder", async (t) => {
  const columns = 'image=Pic,text_file=About';
  t.like(await readCorpus(at('about/site.csv'), { columns }), [{ text: 'Holds\ntea.', image: at('a.png') }]);
  await refuses(t, readCorpus(at('about/out.csv'), { columns }), /no text file "\.\.\/searches\.txt" in or below/);
});

test("an imagefolder's label is the name of an image's own folder", async (t) => {
  const data = tree({ 'train/cat/1.png': a, 'train/dog/1.png': b, 'photos/test/dog/2.png': c });
  const { queries } = await labelled({ corpus: data('train'), queries: data('photos'), groupBy: 'label' });
  t.deepEqual(queries[0].gold, ['dog/1.png']);
});
