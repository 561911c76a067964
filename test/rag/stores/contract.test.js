/** What every kind of store must do. */
import { readFileSync } from 'node:fs';
import ava from 'ava';
import { range, sum } from '../../../dist/base/arrays.js';
import { Draws } from '../../../dist/base/draws.js';
import { lazy } from '../../../dist/base/lazy.js';
import { buildGuard, checkGuard, InputError } from '../../../dist/index.js';
import { cosine, dot } from '../../../dist/metrics/vectors.js';
import { openStore } from '../../../dist/rag/stores/registry.js';
import { System } from '../../../dist/rag/system.js';
import { indexInputs } from '../../../dist/scan/inputs.js';
import { fixture, scratch } from '../../helpers/files.js';
import { CLIP, runAudit, SIGLIP, thumbnails, writeLines } from '../../helpers/world.js';
import { CORPUS, folderIndex, KINDS, stopServers } from './kinds.js';
import { assertSameRecords } from './shop.js';

process.env.XDG_CACHE_HOME = scratch();
const COMMON = { retriever: SIGLIP, imageRoot: fixture('stores') };
const queries = (await thumbnails(2, 10)).map((image, number) => ({
  id: `q${number}`,
  image,
  gold: [`${number + 1}`],
}));
const AUDITS = [
  { attack: ['hv', 'direct', 'direct-targeted'], limit: 1, groupBy: 'year', k: 2, smallestEpsilon: false },
  { threat: 'catalogue', k: 2 },
  // Python's vectors differ from ours in the last bit, which int8 gradients can turn into another image.
].map((audit) => ({ ...audit, precision: 'float32' }));
const expected = lazy(async () => {
  const records = [];
  for (const audit of AUDITS) records.push((await runAudit({ index: await folderIndex(), queries }, audit)).records);
  return records;
});

const idsOf = (entries) => entries.map(({ id }) => id);
const uuidOf = ({ id }) => `00000000-0000-4000-8000-${id.padStart(12, '0')}`;

async function systemOf(t, [index, options], more) {
  const system = await System.open(index, { ...COMMON, ...options, ...more });
  t.teardown(() => system[Symbol.dispose]());
  return system;
}

async function storeAt(t, [index, options], more) {
  const store = await openStore(index, { ...COMMON, ...options, ...more });
  t.teardown(() => store[Symbol.dispose]());
  return store;
}

/** Sorted. Listing, searching and fetching must agree. */
async function held(t, store, candidates, dimensions = 48) {
  const listed = [];
  for await (const { id } of store.list()) listed.push(id);
  listed.sort();
  t.deepEqual(idsOf(await store.search(new Float32Array(dimensions).fill(1), 50, true)).sort(), listed);
  t.deepEqual([...(await store.get(candidates)).keys()].sort(), listed);
  return listed;
}

/** Their lengths differ, so that each distance has an order of its own. */
function randomRows(count, dimensions) {
  const draws = new Draws('rows');
  return range(count).map((id) => {
    const length = draws.between(0.2, 3);
    return { id, text: `row ${id}`, tag: 'a', vector: range(dimensions).map(() => length * draws.between(-1, 1)) };
  });
}

const DISTANCES = {
  cosine: (a, b) => -cosine(a, b),
  'inner-product': (a, b) => -dot(a, b),
  l2: (a, b) => sum([...a].map((value, place) => (value - b[place]) ** 2)),
  l1: (a, b) => sum([...a].map((value, place) => Math.abs(value - b[place]))),
};

const FILTERS = [
  [{ tenant: "o'b" }, ({ tenant }) => tenant === "o'b"],
  [['tenant=acme', 'year=2001'], ({ tenant, year }) => tenant === 'acme' && year === 2001],
  [{ fresh: true, price: 1.25 }, ({ fresh, price }) => fresh && price === 1.25],
  ['sku=103', ({ sku }) => sku === '103'],
];

ava.after.always(stopServers);

for (const [name, kind] of Object.entries(KINDS)) {
  const { test } = kind;

  test(`${name}: an audit gives the records of an index folder, for every use of the entries`, async (t) => {
    const [index, options] = await kind.at('shop');
    for (const [place, audit] of AUDITS.entries()) {
      const { records, notices } = await runAudit({ index, queries }, { ...COMMON, ...options, ...audit });
      assertSameRecords(t, records, (await expected())[place]);
      t.regex(notices.join(), /reproduces the stored vectors \(least cosine (1\.0000|0\.9999), on 12 of 12/);
    }
    const [own, local] = [
      await indexInputs(index, { ...COMMON, ...options }),
      await indexInputs(await folderIndex(), {}),
    ];
    t.deepEqual(own.ids, local.ids);
  });

  test(`${name}: a guard is made on it, and gives the verdicts of an index folder`, async (t) => {
    const bank = writeLines(range(40).map((n) => ({ question: `a search for thing ${n ** 3}` })));
    const verdictsOn = async (index, options) => {
      const guard = scratch();
      await buildGuard({ index, queries: bank, out: guard, k: 1, by: 'tenant', maxCapture: 0.3, ...options });
      const { verdicts } = await checkGuard({ guard, index, ...options });
      return verdicts.toSorted((a, b) => a.id - b.id);
    };
    const [index, options] = await kind.at('shop');
    const verdicts = await verdictsOn(index, { ...COMMON, ...options });
    t.deepEqual(verdicts, await verdictsOn(await folderIndex()));
    t.true(verdicts.some(({ verdict }) => verdict === 'held'));
  });

  test(`${name}: another model is refused, and an id of another form is merely absent`, async (t) => {
    const shop = await kind.at('shop');
    const message = /48 dimensions, and those of .* have 40\. Name the model/;
    await t.throwsAsync(systemOf(t, shop, { retriever: CLIP }), { instanceOf: InputError, message });
    await t.throwsAsync(systemOf(t, shop, { textWeight: 0.5 }), { message: /They do match with .*--text-weight 1\./ });
    const odd = ['01', '99', '-1', 'x', "1' OR true", '9'.repeat(30), uuidOf({ id: '1' })];
    t.deepEqual([...(await (await storeAt(t, shop)).get(['1', ...odd])).keys()], ['1']);
  });

  test(`${name}: --where reads each value as its field's type`, async (t) => {
    const shop = await kind.at('shop');
    for (const [where, keep] of FILTERS)
      t.deepEqual(await held(t, await storeAt(t, shop, { where }), idsOf(CORPUS)), idsOf(CORPUS.filter(keep)).sort());
    await t.throwsAsync(systemOf(t, shop, { where: 'tenant=Acme' }), { message: /no entry .* has tenant="Acme"/ });
  });

  for (const layout of kind.layouts) {
    test(`${name}: the table ${layout} opens, is reproduced, and is filtered by its metadata`, async (t) => {
      const table = await kind.at(layout);
      const ofImages = layout.endsWith('images');
      const records = CORPUS.filter(({ text, image }) => (ofImages ? image : text));
      const { store, base } = await systemOf(t, table);
      t.deepEqual([store.warnings, store.checked, store.cosine > 0.9999], [[], 8, true]);
      const entries = new Map((await base.list()).map((entry) => [entry.id, entry]));
      t.is(entries.size, records.length);
      for (const record of records) {
        const { text, image } = entries.get(uuidOf(record));
        if (ofImages) t.deepEqual([text, readFileSync(image)], ['', readFileSync(record.image)]);
        else t.deepEqual([text.split('\n').at(-1), image], [record.text, undefined]);
      }
      for (const [where, keep] of FILTERS) {
        const kept = await held(t, await storeAt(t, table, { where }), records.map(uuidOf));
        t.deepEqual(kept, records.filter(keep).map(uuidOf));
      }
    });
  }

  if (!kind.fill) continue;

  test(`${name}: hits come in the order of the store's distance, each with its cosine`, async (t) => {
    const [{ vector }, ...rows] = randomRows(41, 6);
    const query = Float32Array.from(vector);
    const orders = new Set();
    for (const distance of kind.distances) {
      const store = await storeAt(t, await kind.fill('spread', rows, distance));
      const far = (row) => DISTANCES[distance](query, Float32Array.from(row.vector));
      const best = rows.toSorted((a, b) => far(a) - far(b)).slice(0, 10);
      const hits = await store.search(query, 10, false);
      t.deepEqual(idsOf(hits), idsOf(best).map(String));
      t.true(
        hits.every(({ score }, rank) => Math.abs(score - cosine(query, Float32Array.from(best[rank].vector))) < 1e-5),
      );
      if (store.searchesExactly) t.deepEqual(idsOf(await store.searchExact(query, 10)), idsOf(hits));
      t.is((await store.describe()).cosine, distance === 'cosine');
      orders.add(String(idsOf(hits)));
    }
    t.is(orders.size, kind.distances.length);
  });

  test(`${name}: a value of --where stays text, whatever it holds`, async (t) => {
    const tags = [
      "'",
      "''",
      "\\'",
      '\\',
      "x' OR 'a' = 'a",
      '"',
      '`',
      '%',
      'a == b',
      '-- a',
      '$ne',
      'é\n東',
      '007',
      '7',
    ];
    const rows = randomRows(tags.length, 2).map((row) => ({ ...row, tag: tags[row.id] }));
    const table = await kind.fill('tags', rows, 'cosine');
    for (const { id, tag } of rows)
      t.deepEqual(
        await held(t, await storeAt(t, table, { where: { tag } }), idsOf(rows).map(String), 2),
        [`${id}`],
        tag,
      );
  });

  test(`${name}: a store of many pages is listed whole, ranked deeply, and sampled alike each time`, async (t) => {
    const rows = randomRows(name === 'PostgreSQL' ? 10_001 : 1500, 3);
    const store = await storeAt(t, await kind.fill('long', rows, 'l2'), { groupBy: 'tag' });
    const listed = [];
    for await (const { id, text, fields } of store.list()) listed.push([Number(id), text, fields.tag]);
    t.deepEqual(
      listed,
      rows.map(({ id, text, tag }) => [id, text, tag]),
    );
    t.is(new Set(idsOf(await store.search(Float32Array.of(1, 0, 0), 1000, true))).size, 1000);
    const sample = await store.sample(50, false, rows.length);
    t.deepEqual(await store.sample(50, false, rows.length), sample);
    t.true(sample.length === 50 && sample[0].id < 0.2 * rows.length && sample[49].id > 0.8 * rows.length);
  });

  test(`${name}: what pins a run changes with a text or a vector, and with nothing else`, async (t) => {
    const pinsWith = async (change) => {
      const rows = randomRows(5, 2).map((row) => (row.id === 3 ? { ...row, ...change } : row));
      const store = await storeAt(t, await kind.fill('pinned', rows, 'l2'));
      const facts = await store.describe();
      return [facts.version, await store.vectorsDigest(facts)];
    };
    const pins = await pinsWith({});
    const changed = async (change) => (await pinsWith(change)).map((pin, place) => pin !== pins[place]);
    t.deepEqual(await changed({ tag: 'b' }), [false, false]);
    t.deepEqual(await changed({ text: 'other' }), [true, false]);
    t.deepEqual(await changed({ vector: [1, 2] }), [false, true]);
  });
}
