/** Approximate indexes, on the images of a run. */

import { readFileSync } from 'node:fs';
import test from 'ava';
import { at, mean, range } from '../../../dist/base/arrays.js';
import { Draws } from '../../../dist/base/draws.js';
import { Encoder } from '../../../dist/models/encoder.js';
import { MappedIndex, VectorIndex } from '../../../dist/native/vector-index.js';
import { indexSettings } from '../../../dist/rag/folder/options.js';
import { writeIndex } from '../../../dist/rag/folder/write.js';
import { mostProbes } from '../../../dist/rag/recall.js';
import { System } from '../../../dist/rag/system.js';
import { scratch } from '../../helpers/files.js';
import { runAudit, SIGLIP, search } from '../../helpers/world.js';
import { hasPostgres, startCluster, withPostgres } from './cluster.js';
import { assertSameRecords, createTable, makeShop, storeOf } from './shop.js';

process.env.XDG_CACHE_HOME = scratch();
const retriever = SIGLIP;
const shop = await makeShop();
const db = hasPostgres && (await startCluster());
test.after.always(() => db?.stop?.());

const idsOf = (hits) => hits.map(({ id }) => id);
const asked = { retriever, attack: 'direct', smallestEpsilon: false };

/** With the warnings that are about the index, and the report's text. */
async function checked(world, options = {}) {
  const run = await runAudit(world, { ...asked, ...options });
  const warnings = run.result.warnings.filter((warning) => /^The store('s recall| gave)/.test(warning));
  const report = readFileSync(run.result.report, 'utf8');
  return { ...run, recall: run.result.indexRecall, warnings, report };
}

/** Makes every walk of a graph miss the nearest entries. */
function blunt(t, { prototype }, missed) {
  const { search } = prototype;
  prototype.search = async function (queries, k, effort) {
    const skip = effort === 0 ? 0 : missed;
    const found = await search.call(this, queries, k + skip, effort);
    return found.map(({ rows, scores }) => ({ rows: rows.slice(skip), scores: scores.slice(skip) }));
  };
  t.teardown(() => Object.assign(prototype, { search }));
}

for (const [kind, Index, leastMapped] of [
  ['in memory', VectorIndex, 100],
  ['mapped', MappedIndex, 1],
]) {
  test.serial(`no result depends on the misses of a folder's graph, ${kind}`, async (t) => {
    const [index, encoder] = [scratch(), await Encoder.load(SIGLIP, {})];
    const entries = shop.entries.map(({ id, text, image }) => ({ id, text, ...(image && { image }) }));
    await writeIndex(
      index,
      encoder,
      entries,
      indexSettings({ search: 'hnsw', precision: 'float32' }),
      {},
      { leastMapped },
    );
    const options = { attack: 'random', k: [1, 5] };
    const exact = await runAudit(shop, { ...asked, ...options });
    blunt(t, Index, 1);
    const { records, recall, report, warnings } = await checked({ ...shop, index }, options);
    assertSameRecords(t, records, exact.records);
    t.like(recall, {
      k: 5,
      scoredBy: 'exact',
      clean: { queries: 4, recall: 0.8, changed: 4 },
      attacked: { recall: 0.8 },
    });
    t.deepEqual(warnings, []);
    t.regex(report, /scored by exact search\..* 80\.0% on 4 clean images and 80\.0% on 4 attacked images/);
  });
}

test.serial('an attack does not stop on a success that only the graph sees', async (t) => {
  const [index, encoder] = [scratch(), await Encoder.load(SIGLIP, {})];
  const entries = shop.entries.map(({ id, text }) => ({ id, text: text || id }));
  await writeIndex(index, encoder, entries, indexSettings({ search: 'hnsw' }), {}, { leastMapped: 1 });
  const [query] = shop.queries;
  const [best, , , next] = idsOf(await search(index, query));
  const world = { index, queries: [{ ...query, gold: [next], target: next }] };
  blunt(t, MappedIndex, 15);
  const options = { attack: 'direct-targeted', precision: 'float32', steps: 30, epsilon: 64 };
  const { records } = await runAudit(world, { ...asked, ...options });
  t.is(records[0].retrieved[0], best);
  t.is(records[1].targetRank, 1);
});

test.serial("a user's store is scored as it searches, and its misses are measured and warned of", async (t) => {
  const store = await storeOf(shop.rows);
  const sound = await checked({ ...shop, index: store });
  t.deepEqual([sound.warnings, sound.recall.clean], [[], { queries: 4, recall: 1, short: 0, changed: 0 }]);
  t.regex(sound.report, /top 5 is 100\.0% on 4 clean images and 100\.0% on 4 attacked images/);

  const missing = { ...store, search: async (query, k) => (await store.search(query, k + 1)).slice(1) };
  let calls = 0;
  const searchExact = (query, k) => ++calls && store.search(query, k);
  for (const index of [missing, { ...missing, searchExact }]) {
    const { records, recall, warnings } = await checked({ ...shop, index });
    t.false(records.some(({ attack, positive }) => attack === 'none' && positive.includes(true)));
    t.like(recall, { scoredBy: 'index', clean: { recall: 0.8, changed: 4 }, attacked: { queries: 4, recall: 0.8 } });
    t.regex(warnings[0], /80\.0% on 4 clean .* For \d of the 8, exact search would change whether a right entry/);
  }
  t.true(calls >= 8);
  const unknown = await checked(
    { ...shop, index: { ...missing, describe: async () => ({ size: 1e6, images: 12, version: '1' }) } },
    { attack: 'random' },
  );
  t.deepEqual([unknown.recall, /was not measured/.test(unknown.report)], [undefined, true]);
});

test.serial('lists that come short are counted', async (t) => {
  const store = await storeOf(shop.rows);
  const index = { ...store, search: (query, k, { deep }) => store.search(query, deep ? k : 2) };
  t.regex((await checked({ ...shop, index })).warnings[0], /fewer than 5 entries in 8 of 8 searches/);
  const notices = [];
  await search(index, { ...shop.queries[0], onNotice: (notice) => notices.push(notice) }, { retriever });
  t.regex(notices.join(), /gave only 2 of the top 5/);
});

test('a larger index is checked on fewer images', (t) => {
  t.deepEqual([100, 1e6, 1e9].map(mostProbes), [64, 32, 8]);
});

test.serial('a run is not resumed once any vector of its store has changed', async (t) => {
  const options = { ...asked, attack: 'random', limit: 1, out: scratch() };
  const run = async (rows) => runAudit({ ...shop, index: await storeOf(rows) }, options);
  await run(shop.rows);
  t.true((await run(shop.rows)).notices.some((notice) => notice.startsWith('Resuming')));
  // This entry is not among those that are embedded again.
  const changed = shop.rows.with(2, { ...shop.rows[2], vector: shop.rows[3].vector });
  await t.throwsAsync(run(changed), { message: /settings \(the index's vectors was/ });
});

test.serial("the catalogue threat measures a store's recall on its clean queries", async (t) => {
  const options = { retriever, threat: 'catalogue', k: 2 };
  const { indexRecall } = (await runAudit({ ...shop, index: await storeOf(shop.rows) }, options)).result;
  t.like(indexRecall, { k: 2, clean: { recall: 1 }, attacked: undefined });
});

const table = { allowMismatch: true, attack: 'random' };
const unlabelled = () => ({ index: db.url(), queries: shop.queries.map((query) => ({ ...query, gold: [] })) });

withPostgres("pgvector's recall is that of its hits against a scan", async (t) => {
  const draws = new Draws('rows');
  const rows = range(1000).map((id) => ({
    id,
    text: `row ${id}`,
    tenant: id % 50,
    v: range(48).map(() => draws.between(-1, 1)),
  }));
  await db.sql('CREATE EXTENSION vector');
  for (const name of ['scanned', 'lists', 'graph'])
    await createTable(db, name, 'id int, text text, tenant int, v vector(48)', rows);
  await db.sql(`CREATE INDEX ON lists USING ivfflat (v vector_cosine_ops) WITH (lists = 20);
    CREATE INDEX ON graph USING hnsw (v vector_cosine_ops)`);
  const [exact, own] = [
    await checked(unlabelled(), { ...table, table: 'scanned' }),
    await checked(unlabelled(), { ...table, table: 'lists' }),
  ];
  t.deepEqual([exact.recall, /recall of exact/.test(exact.report)], [undefined, false]);
  for (const [kind, attack] of [
    ['clean', 'none'],
    ['attacked', 'random'],
  ]) {
    const shares = own.records
      .filter((record) => record.attack === attack)
      .map(({ id, retrieved }) => {
        const best = exact.records.find((record) => record.id === id && record.attack === attack).retrieved;
        return retrieved.filter((each) => best.includes(each)).length / 5;
      });
    t.is(own.recall[kind].recall, mean(shares));
  }
  t.regex(own.warnings.at(-1), /The store's recall of exact search's top 5 is \d\d?\.\d% on 4 clean images/);
});

withPostgres(
  'a filter, a view, a join and a policy all give K rows, and the results say what the index gave',
  async (t) => {
    await db.sql(`CREATE VIEW one AS SELECT * FROM graph WHERE tenant = 7;
    CREATE TABLE chosen AS SELECT 7 AS tenant; CREATE VIEW joined AS SELECT * FROM graph JOIN chosen USING (tenant);
    ALTER TABLE graph ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON graph USING (tenant = 7);
    CREATE ROLE tenant; GRANT SELECT ON graph TO tenant`);
    const exact = await runAudit(unlabelled(), { ...asked, ...table, table: 'scanned', where: 'tenant=7' });
    for (const [options, role = ''] of [
      [{ table: 'graph', where: 'tenant=7' }],
      [{ table: 'one' }],
      [{ table: 'joined' }],
      [{ table: 'graph' }, '?options=-c%20role%3Dtenant'],
    ]) {
      const world = { ...unlabelled(), index: db.url() + role };
      const { result, records, recall, warnings } = await checked(world, { ...table, ...options });
      t.regex(result.config.store.search, /hnsw/);
      assertSameRecords(t, records, exact.records);
      t.is(recall.clean.short, 4);
      t.regex(
        warnings.join(),
        /For 8 of the 8, the filter left the index fewer than 5 entries, and a wider search was scored/,
      );
    }
  },
);

withPostgres("a table's digest covers every vector", async (t) => {
  await db.sql('CREATE VIEW halves AS SELECT id, text, v::halfvec(48) FROM scanned');
  async function digestOf(name) {
    const system = await System.open(db.url(), { retriever, ...table, table: name });
    return system.store.vectorsDigest().finally(() => system[Symbol.dispose]());
  }
  const before = [await digestOf('scanned'), await digestOf('halves')];
  await db.sql('UPDATE scanned SET v = v WHERE id < 10');
  t.is(await digestOf('scanned'), at(before, 0));
  await db.sql('UPDATE scanned SET v = (SELECT v FROM scanned WHERE id = 1) WHERE id = 2');
  for (const name of ['scanned', 'halves']) t.false(before.includes(await digestOf(name)));
});
