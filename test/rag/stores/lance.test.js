/** What is particular to LanceDB. contract.test.js has the rest. */
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect, Index } from '@lancedb/lancedb';
import test from 'ava';
import { range } from '../../../dist/base/arrays.js';
import { Draws } from '../../../dist/base/draws.js';
import { buildIndex, InputError } from '../../../dist/index.js';
import { cosine } from '../../../dist/metrics/vectors.js';
import { checkIndex } from '../../../dist/rag/stores/lance.js';
import { openStore } from '../../../dist/rag/stores/registry.js';
import { fixture, scratch } from '../../helpers/files.js';
import { copyOf, runAudit, SIGLIP, search, thumbnails } from '../../helpers/world.js';
import { contentsOf } from './shop.js';

process.env.XDG_CACHE_HOME = scratch();
const idsOf = (entries) => entries.map(({ id }) => String(id));

async function opened(t, address, options = {}) {
  const store = await openStore(`lance:${address}`, options);
  t.teardown(() => store[Symbol.dispose]());
  return store;
}

async function tableOf(rows) {
  const folder = scratch();
  return [folder, await (await connect(folder)).createTable('items', rows)];
}

test('nothing is written, and no folder or table is made', async (t) => {
  const folder = copyOf(fixture('stores', 'lance'));
  const before = contentsOf(folder);
  const query = { image: fixture('stores', 'images', '3.png') };
  const [best] = await search(`lance:${join(folder, 'langchain_images.lance')}`, query, { retriever: SIGLIP });
  t.regex(best.id, /0003$/);
  const absent = join(folder, 'absent');
  for (const [address, options, message] of [
    [absent, {}, /there is no such folder/],
    [scratch(), {}, /there is no table here/],
    [folder, {}, /more than one table\. Give --table one of "langchain", "langchain_images"/],
    [folder, { table: 'absent' }, /there is no table "absent"/],
    [folder, { table: 'shop', vectorColumn: 'text' }, /no column of vectors "text"\. .* one of "vector"/],
    [folder, { table: 'shop', distance: 'l1' }, /LanceDB has no l1/],
    [folder, { table: 'shop', idColumn: 'x' }, /no field "x"\. Name one with --id-column\. .* "id", "text"/],
    [folder, { table: 'shop', idColumn: 'tenant' }, /several rows have the id "acme"/],
    [folder, { table: 'shop', textColumn: 'x' }, /no row has the field "x"\. Name one with --text-column/],
    [folder, { table: 'shop', groupBy: 'x' }, /no row has the field "x"\. Name one with --group-by/],
    [folder, { table: 'langchain', where: 'x=1' }, /no column "x" .* "metadata\.tenant"/],
    [`${folder}?nprobes=0`, {}, /takes only nprobes=N/],
    ['', {}, /write lance:DIR/],
  ]) {
    const described = opened(t, address, options).then((store) => store.describe());
    await t.throwsAsync(described, { instanceOf: InputError, message });
  }
  await t.throwsAsync(buildIndex({ corpus: fixture('stores', 'corpus.jsonl'), out: `lance:${absent}` }), {
    message: /--out: ragproof only reads a LanceDB table/,
  });
  t.false(existsSync(absent));
  t.is(contentsOf(folder), before);
});

test('a table stays at the version that was opened, or that the address names', async (t) => {
  const [folder, table] = await tableOf(range(3).map((id) => ({ id: `${id}`, text: 'a', vector: [1, id] })));
  const first = await opened(t, folder);
  await table.delete("id = '0'");
  const best = async (store) => idsOf(await store.search(Float32Array.of(1, 0), 5, false)).join();
  t.is(await best(first), '0,1,2');
  t.is(await best(await opened(t, folder)), '1,2');
  t.is(await best(await opened(t, `${folder}?version=1`)), '0,1,2');
});

test('bytes of images, odd names, dates, no ids and missing vectors are understood', async (t) => {
  const bytes = readFileSync(fixture('stores', 'images', '1.png'));
  const rows = range(4).map((row) => ({
    vector: row === 3 ? null : [1, row],
    Label: `row ${row}`,
    image_bytes: bytes,
    'the day': `2020-01-0${row + 1}`,
    tags: ['a'],
  }));
  const [folder, table] = await tableOf(rows);
  await table.addColumns([{ name: 'day', valueSql: 'CAST(`the day` AS date)' }]);
  const notices = [];
  const store = await opened(t, folder, { textColumn: 'Label', onNotice: (notice) => notices.push(notice) });
  t.like(await store.describe(), { size: 3, images: 3, search: 'items.vector by l2, exact' });
  t.regex(notices.join(), /left out 1 of 4 rows/);
  const [[id, entry], ...others] = await store.get(['1', '3', 'x']);
  t.deepEqual([id, entry.text, readFileSync(entry.image), others], ['1', 'row 1', bytes, []]);
  const filtered = await opened(t, folder, { where: { 'the day': '2020-01-03', day: '2020-01-03' } });
  t.deepEqual(idsOf(await filtered.search(Float32Array.of(1, 0), 5, false)), ['2']);
});

test("the top K is the index's own under the address's settings, and the report gives its recall", async (t) => {
  const draws = new Draws('rows');
  const random = () => range(48).map(() => draws.between(-1, 1));
  const rows = range(400).map((id) => ({ id: `${id}`, text: `row ${id}`, vector: random() }));
  const [folder, table] = await tableOf(rows);
  const config = Index.ivfPq({ distanceType: 'cosine', numPartitions: 8, numSubVectors: 2, numBits: 4 });
  await table.createIndex('vector', { config });
  const store = await opened(t, `${folder}?nprobes=1`);
  t.like(await store.describe(), { search: 'items.vector by cosine, ivf_pq, nprobes 1', approximate: true });
  const query = Float32Array.from(random());
  const cosines = rows.map(({ id, vector }) => ({ id, score: cosine(query, Float32Array.from(vector)) }));
  const exact = idsOf(cosines.toSorted((a, b) => b.score - a.score).slice(0, 10));
  const hits = await store.search(query, 10, false);
  t.deepEqual(idsOf(hits), idsOf(await table.search(query).distanceType('cosine').nprobes(1).limit(10).toArray()));
  t.notDeepEqual(idsOf(hits), exact);
  t.true(hits.every(({ id, score }) => Math.abs(score - cosines[id].score) < 1e-5));
  t.deepEqual(idsOf(await store.searchExact(query, 10)), exact);
  t.is((await store.search(query, 400, true)).length, 400);
  t.deepEqual(idsOf(await (await opened(t, `${folder}?refine_factor=40`)).search(query, 10, false)), exact);
  t.is((await (await opened(t, folder, { distance: 'l2' })).describe()).search, 'items.vector by l2, exact');

  const queries = (await thumbnails(2)).map((image, id) => ({ id, image }));
  const options = { retriever: SIGLIP, allowMismatch: true, attack: 'random' };
  const { result } = await runAudit({ index: `lance:${folder}?nprobes=1`, queries }, options);
  t.regex(readFileSync(result.report, 'utf8'), /of exact search/);
});

test('an index through which stored vectors do not find themselves is refused', async (t) => {
  const page = range(16).map((row) => ({ key: `${row}`, vector: Float32Array.of(1, row) }));
  const rowsWhere = (finds) => ({
    name: 'items',
    pages: () => [page],
    nearest: async ([, row], _k, _matches, exact) => (finds(row, exact) ? [`${row}`] : []),
  });
  await t.throwsAsync(checkIndex(rowsWhere((row, exact) => exact || row < 2)), { message: /14 of 16 .* npm install/ });
  await t.notThrowsAsync(checkIndex(rowsWhere((row, exact) => exact || row < 8)));
  // By inner product, a short vector is not its own best hit.
  await t.notThrowsAsync(checkIndex(rowsWhere(() => false)));
});
