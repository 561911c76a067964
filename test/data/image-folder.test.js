/** Other fields, entries that are an image alone, and folders of photos. */
import { rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { readCorpus } from '../../dist/data/corpus.js';
import { readQueries } from '../../dist/data/queries.js';
import { listImages } from '../../dist/image/list.js';
import { buildIndex } from '../../dist/index.js';
import { readIndexManifest } from '../../dist/rag/folder/format.js';
import { readEntries } from '../../dist/rag/folder/read.js';
import { scratch } from '../helpers/files.js';
import { indexOf, SIGLIP, writeLines } from '../helpers/world.js';
import { folderOf, png } from '../scan/setup.js';
import { heard } from './setup.js';

const photo = await png();

const table = (content) => join(folderOf({ 't.csv': content, 'a.png': photo }), 't.csv');

test('short scalar fields are kept, one level down too', async (t) => {
  const metadata = { shop: 7, deep: { no: 1 } };
  const record = { id: 1, text: 'a', Product: ' mug ', sold: false, gap: null, tags: ['x'], long: 'x'.repeat(257) };
  const wide = Object.fromEntries(Array.from({ length: 100 }, (_, column) => [`c${column}`, column]));
  const [first, bare, cut] = await readCorpus(
    writeLines([
      { ...record, metadata },
      { id: 2, text: 'b' },
      { id: 3, text: 'c', ...wide },
    ]),
  );
  t.deepEqual(first.fields, { Product: 'mug', sold: 'false', 'metadata.shop': '7' });
  t.deepEqual(bare, { id: '2', text: 'b' });
  t.deepEqual(Object.keys(cut.fields), Object.keys(wide).slice(0, 64));
  const [row] = await readCorpus(table('SKU,text,meta,__proto__\nm1,a,"{""shop"": 7}",p'));
  t.deepEqual(Object.entries(row.fields).flat(), ['SKU', 'm1', '__proto__', 'p', 'meta.shop', '7']);
});

test('an index stores the fields, and its digest ignores them', async (t) => {
  const [plain, rich] = [await indexOf([{ id: 1, text: 'a' }]), await indexOf([{ id: 1, text: 'a', product: 'mug' }])];
  const manifest = await readIndexManifest(rich);
  t.is(manifest.corpus, (await readIndexManifest(plain)).corpus);
  t.deepEqual(await readEntries(rich, manifest), [{ id: '1', text: 'a', fields: { product: 'mug' } }]);
});

test('a table needs no text or question, and a notice names the columns not read as one', async (t) => {
  for (const [read, field] of [
    [readCorpus, 'text'],
    [readQueries, 'question'],
  ]) {
    t.like(await heard(read, table('id,image\n1,a.png')), { records: [{ [field]: '' }], notices: { length: 0 } });
    const { records, notices } = await heard(read, table('id,image,product\n1,a.png,Got milk?\n2,a.png,mug'));
    t.like(records[1], { [field]: '', fields: { product: 'mug' } });
    t.regex(notices.join(), new RegExp(`2 of 2 .*Not read as ${field}: "product"`));
    await t.throwsAsync(read(table('id,image\n1,a.png\n2')), { message: /line 3: ("image" is empty|no "text")/ });
  }
});

test('a folder of photos is a corpus, or queries', async (t) => {
  const names = ['cups/mug/1.png', 'cups/mug/2.PNG', 'top.png'];
  const junk = ['__MACOSX/a.png', 'cups/@eaDir/a.png', '.cache/a.png', 'cups/._1.png', 'Thumbs.db', 'run/images/a.png'];
  const folder = folderOf({
    ...Object.fromEntries([...junk, ...names].map((name) => [name, photo])),
    'run/manifest.json': JSON.stringify({ format: 'ragproof-run' }, null, 2),
    'cups/manifest.json': '{"format": "shop"}',
  });
  const photos = names.map((id) => ({
    id,
    image: join(folder, id),
    ...(id !== 'top.png' && { fields: { folder: 'cups/mug' } }),
  }));
  const entries = photos.map((each) => ({ ...each, text: '' }));
  t.deepEqual(await readCorpus(folder), entries);
  t.deepEqual(
    await readQueries(folder),
    photos.map((each) => ({ ...each, question: '', answers: [], gold: [], place: each.image })),
  );
  const out = scratch();
  t.like(await buildIndex({ corpus: folder, out, retriever: SIGLIP }), { entries: 3, images: 3 });
  t.deepEqual(await readEntries(out, await readIndexManifest(out)), entries);
  await t.throwsAsync(readCorpus(scratch()), { name: 'InputError', message: /no photos, PDFs or texts in or below/ });
});

test('broken links and bad photos are named together', async (t) => {
  const folder = folderOf({ 'a.png': photo, 'empty.jpg': '', 'words.jpg': 'words' });
  const links = ['archive', 'gone.jpg', 'notes.doc'].map((name) => join(folder, name));
  for (const link of links) symlinkSync(join(folder, 'absent'), link);
  const message = links
    .slice(0, 2)
    .map((link) => `${link}: this link leads nowhere. Mend it, or remove it.`)
    .join(' ');
  for (const read of [listImages, readCorpus, readQueries]) {
    await t.throwsAsync(read(folder), { name: 'InputError', message });
  }
  const { records, notices } = await heard(readQueries, folder, { skipMissing: true });
  t.is(records.length, 3);
  t.true(notices.join().endsWith(message));
  for (const link of links) rmSync(link);
  await t.throwsAsync(buildIndex({ corpus: folder, out: scratch(), retriever: SIGLIP }), {
    message: /empty\.jpg: the file is empty.*words\.jpg: not an image/,
  });
});
