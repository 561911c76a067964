/** PDFs in a corpus, and their pages in each command. */
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { readCheckedCorpus } from '../../dist/data/checked.js';
import { readCorpus } from '../../dist/data/corpus.js';
import { readQueries } from '../../dist/data/queries.js';
import { buildIndex } from '../../dist/index.js';
import { jsonLines, scratch } from '../helpers/files.js';
import { filled, pdf } from '../helpers/pdf.js';
import { copyOf, runAudit, SIGLIP, search } from '../helpers/world.js';
import { folderOf, png } from '../scan/setup.js';

const pages = (...colours) => pdf(colours.map((colour) => filled(colour, '5 5 20 10')));
const [ONE, TWO] = [pages('0 1 0'), pages('1 0 0', '0 0 1')];
const ids = (entries) => entries.map(({ id }) => id);

test("each page of a folder's PDFs is an entry, and a text beside one stays its own", async (t) => {
  const folder = folderOf({ 'a.png': await png(), 'docs/b.PDF': TWO, 'docs/b.txt': 'Words', 'docs/._b.pdf': 'x' });
  const entries = await readCheckedCorpus(folder);
  t.deepEqual(ids(entries), ['a.png', 'docs/b.PDF#page=1', 'docs/b.PDF#page=2', 'docs/b.txt']);
  t.deepEqual(entries[2], {
    id: 'docs/b.PDF#page=2',
    text: '',
    image: join(folder, 'docs', 'b.PDF#page=2'),
    fields: { file: 'docs/b.PDF', page: '2', folder: 'docs' },
  });
  t.deepEqual(ids(await readCorpus(join(folder, 'docs', 'b.PDF'))), ['b.PDF#page=1', 'b.PDF#page=2']);
  t.like(await readCorpus(join(folder, 'docs', 'b.PDF#page=2')), [{ id: 'b.PDF#page=2', fields: { file: 'b.PDF' } }]);
});

test('a record names a whole PDF or one page', async (t) => {
  const records = [
    { id: 'manual', text: 'Kettle', image: 'b.pdf', shop: 7 },
    { id: 'cover', image: 'b.pdf#page=1' },
  ];
  const metadata = jsonLines([{ file_name: 'b.pdf#page=2', text: 'Blue' }]);
  const folder = folderOf({ 'b.pdf': TWO, 'c.jsonl': jsonLines(records), 'metadata.jsonl': metadata });
  t.like(await readCheckedCorpus(join(folder, 'c.jsonl')), [
    { id: 'manual#page=1', text: 'Kettle' },
    { id: 'manual#page=2', text: 'Kettle', fields: { file: 'b.pdf', page: '2', shop: '7' } },
    { id: 'cover', image: join(folder, 'b.pdf#page=1'), fields: { file: 'b.pdf', page: '1' } },
  ]);
  const described = (await readCorpus(folder)).map(({ id, text }) => id + text);
  t.deepEqual(described, ['b.pdf#page=1', 'b.pdf#page=2Blue']);
  t.like(await readQueries(join(folderOf({ 'b.pdf': TWO, 'q.csv': 'id,image\nq,b.pdf#page=2' }), 'q.csv')), [
    { id: 'q' },
  ]);
});

test('all the bad files of a corpus are named at once', async (t) => {
  const files = { 'a.pdf': pdf([''], { password: 'a' }), 'b.pdf': TWO.subarray(0, 300), 'c.png': '', 'd.pdf': ONE };
  await t.throwsAsync(readCheckedCorpus(folderOf(files)), {
    name: 'InputError',
    message: /a\.pdf: the PDF is encrypted.*b\.pdf: the PDF is cut short.*c\.png: the file is empty/,
  });
  const clash = folderOf({ 'd.pdf': ONE, 'c.csv': 'id,text,image\nd,,d.pdf\nd#page=1,Words,' });
  await t.throwsAsync(readCorpus(join(clash, 'c.csv')), { message: /id "d#page=1" is another record's/ });
});

test('pages are indexed, searched by and audited, and a changed file is noticed', async (t) => {
  const [corpus, built] = [folderOf({ 'a.pdf': ONE, 'b.pdf': TWO }), scratch()];
  t.like(await buildIndex({ corpus, out: built, retriever: SIGLIP }), { entries: 3, images: 3 });
  const [index, image] = [copyOf(built), join(corpus, 'b.pdf#page=2')];
  const [best] = await search(index, { image });
  t.is(best.id, 'b.pdf#page=2');
  t.true(best.score > 0.9999);

  const world = { index, queries: [{ id: 'q', image, file: 'b.pdf' }] };
  const options = { attack: 'direct', steps: 1, groupBy: 'file' };
  const { out, records } = await runAudit(world, options);
  t.true(records.some(({ attack }) => attack === 'direct'));
  t.regex(readFileSync(join(out, 'report.html'), 'utf8'), /<image id="[^"]+" href="data:image/);
  writeFileSync(join(corpus, 'b.pdf'), pages('1 0 0', '0 1 1'));
  await t.throwsAsync(runAudit(world, { ...options, out }), { message: /other settings/ });
});
