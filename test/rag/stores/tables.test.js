/** Tables that a user made. */

import { basename, dirname } from 'node:path';
import test from 'ava';
import { Draws } from '../../../dist/base/draws.js';
import { EnvironmentError, InputError } from '../../../dist/index.js';
import { cosine } from '../../../dist/metrics/vectors.js';
import { Database } from '../../../dist/rag/stores/postgres/database.js';
import { addressOf } from '../../../dist/rag/stores/postgres/options.js';
import { openTable } from '../../../dist/rag/stores/postgres/store.js';
import { System } from '../../../dist/rag/system.js';
import { freePort } from '../../helpers/ports.js';
import { indexOf, runAudit, SIGLIP, search } from '../../helpers/world.js';
import { hasPostgres, PASSWORD, startCluster, withPostgres } from './cluster.js';
import { assertSameRecords, createTable, makeShop, rowsOf } from './shop.js';

const db = hasPostgres && (await startCluster());
const shop = hasPostgres && (await makeShop());

// The extension's schema is on no search path, as some hosts have it.
if (db) {
  await db.sql(`CREATE SCHEMA ext; CREATE EXTENSION vector SCHEMA ext; CREATE SCHEMA "My Shop";
    CREATE ROLE reader LOGIN PASSWORD '${PASSWORD}'; GRANT USAGE ON SCHEMA ext, "My Shop" TO reader;
    ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO reader`);
}
test.after.always(() => db?.stop?.());
const retriever = SIGLIP;

const create = (...table) => createTable(db, ...table);

async function opened(t, options, url = db.url('reader')) {
  const notices = [];
  const system = await System.open(url, { retriever, onNotice: (notice) => notices.push(notice), ...options });
  t.teardown(() => system[Symbol.dispose]());
  return { system, notices: notices.join('\n') };
}

const refusal = (t, options, message, url) =>
  t.throwsAsync(opened(t, options, url), { instanceOf: InputError, message });
const idsOf = (hits) => hits.map(({ id }) => id);

withPostgres('columns of any name, integer ids, NULLs and relative paths give the records of the folder', async (t) => {
  const entries = shop.entries.map((entry, row) => ({ ...entry, id: String(row + 1) }));
  const rows = shop.rows.map(({ text, image, vector }, row) => ({
    'N°': row + 1,
    'a"; DROP': text || null,
    file: image && basename(image),
    Vec: vector,
    meta: { product: entries[row].product },
    product: entries[row].product,
  }));
  const columns = '"N°" int PRIMARY KEY, "a""; DROP" text, file varchar, "Vec" ext.vector, meta jsonb, product text';
  await create('"My Shop"."Items"', columns, [...rows.toReversed(), { 'N°': 99, 'a"; DROP': 'not embedded yet' }]);
  const queries = shop.queries.slice(0, 2).map((query) => ({ ...query, gold: ['2'] }));
  const flags = { retriever, textColumn: 'a"; DROP', imageColumn: 'file', imageRoot: dirname(entries[0].image) };
  const asked = { attack: ['hv', 'direct'], smallestEpsilon: false };
  const local = await runAudit(
    { index: await indexOf(entries, { precision: 'float32' }), queries },
    { ...asked, groupBy: 'product' },
  );
  for (const [groupBy, table] of [['product', 'My Shop.Items'], ['meta.product']]) {
    const own = await runAudit({ index: db.url('reader'), queries }, { ...flags, ...asked, groupBy, table });
    assertSameRecords(t, own.records, local.records);
    t.is(own.notices.filter((notice) => /left out 1 of 21 rows/.test(notice)).length, 1);
  }
  const { system } = await opened(t, flags);
  const known = await system.base.entries.texts(['1', '01', '99', 'x', "1' OR true", '9'.repeat(30)]);
  t.deepEqual(known, [entries[0].text, ...Array(5).fill(undefined)]);
  await refusal(t, { ...flags, imageColumn: 'none' }, /does not reproduce .*--image-column/);
});

withPostgres('halfvec, uuid ids, a view and an index on an expression are understood', async (t) => {
  const uuid = (row) => `00000000-0000-4000-8000-${String(row).padStart(12, '0')}`;
  const rows = shop.rows.map(({ text, image, vector }, row) => ({ id: uuid(row), content: text, image, v: vector }));
  await create('halves', 'id uuid, content text, image text, v ext.halfvec(48)', rows);
  await create('wholes', 'id uuid, content text, image text, v ext.vector(48)', rows);
  await db.sql(`CREATE INDEX ON wholes USING hnsw ((v::ext.halfvec(48)) ext.halfvec_cosine_ops);
    CREATE VIEW seen AS SELECT * FROM wholes`);
  const [query] = shop.queries;
  const best = uuid(shop.rows.findIndex(({ id }) => id === query.gold[0]));
  for (const [table, how] of Object.entries({ halves: 'exact', seen: 'hnsw, hnsw.ef_search 40' })) {
    const { system, notices } = await opened(t, { table });
    t.is(system.store.search, `public.${table}.v by cosine, ${how}`);
    t.regex(notices, /the retriever reproduces/);
    t.deepEqual([await system.holds(best), await system.holds('nonsense')], [true, false]);
    t.is((await search(db.url('reader'), query, { retriever, table }))[0].id, best);
  }
});

withPostgres("the top K is the index's own, and ranks reach beyond what it gives", async (t) => {
  const draws = new Draws('rows');
  const random = () => Array.from({ length: 48 }, () => draws.between(-1, 1));
  const rows = Array.from({ length: 400 }, (_, id) => ({ id, text: `row ${id}`, v: random() }));
  const queries = Array.from({ length: 8 }, () => Float32Array.from(random()));
  for (const [table, index, operator, how] of [
    [
      'graph',
      'hnsw (v ext.vector_cosine_ops) WITH (m = 2, ef_construction = 4)',
      '<=>',
      'cosine, hnsw, hnsw.ef_search 7',
    ],
    ['lists', 'ivfflat (v ext.vector_ip_ops) WITH (lists = 8)', '<#>', 'inner-product, ivfflat, ivfflat.probes 1'],
  ]) {
    await create(table, 'id int PRIMARY KEY, text text, v ext.vector(48)', rows);
    await db.sql(`CREATE INDEX ON ${table} USING ${index}`);
    const url = `${db.url('reader')}?options=-c%20hnsw.ef_search%3D7`;
    const { system, notices } = await opened(t, { table, allowMismatch: true }, url);
    t.is(system.store.search, `public.${table}.v by ${how}`);
    t.is(/depends on its vectors' lengths/.test(notices), table === 'lists');
    t.is(system.shortOf(10).length, table === 'graph' ? 1 : 0);
    const database = await Database.open(addressOf(url, '--index'), {});
    t.teardown(() => database.close());
    let missed = 0;
    for (const query of queries) {
      const sql = `SELECT id::text FROM ${table} ORDER BY v OPERATOR(ext.${operator}) $1 LIMIT 5`;
      const own = idsOf(await database.read((ask) => ask(sql, [`[${query}]`]), ['enable_seqscan = off']));
      const deep = await system.ranking(query, 10_000, 5);
      t.deepEqual(idsOf(deep).slice(0, own.length), own);
      t.is(new Set(idsOf(deep)).size, 400);
      t.true(deep.every(({ id, score }) => Math.abs(score - cosine(query, Float32Array.from(rows[id].v))) < 1e-5));
      t.is((await system.ranking(query, 100)).length, 100);
      t.deepEqual(idsOf(await system.search(query, 5)), own);
      if (String(idsOf(await system.ranking(query, 10_000)).slice(0, 5)) !== String(own)) missed++;
    }
    t.true(missed > 0, 'The index must be approximate for this test to show anything.');
  }
  t.regex((await opened(t, { table: 'graph', distance: 'l2', allowMismatch: true })).notices, /l2, with no index/);
});

withPostgres('a long text is fetched once, however often it is found', async (t) => {
  await db.sql(`CREATE TABLE wordy AS SELECT n AS id, repeat('é', 1 + n * 500000) AS text, ARRAY[1, n]::ext.vector AS v
    FROM generate_series(0, 1) n`);
  const store = await openTable(db.url('reader'), { table: 'wordy' });
  t.teardown(() => store.close());
  const [get, fetched] = [store.get.bind(store), []];
  store.get = (ids) => fetched.push(...ids) && get(ids);
  for (const deep of [false, true, false]) {
    const hits = await store.search(Float32Array.of(1, 0), 2, { deep });
    t.deepEqual(
      hits.map(({ text }) => text.length),
      [1, 500_001],
    );
  }
  t.deepEqual(fetched, ['1']);
});

withPostgres('nothing can be written, even by a superuser, or by a view that writes when it is read', async (t) => {
  await db.sql(`CREATE TABLE visits (n int);
    CREATE FUNCTION visit() RETURNS text LANGUAGE sql AS $$ INSERT INTO visits VALUES (1) RETURNING 'seen' $$;
    CREATE VIEW counting AS SELECT id, visit() AS text, v FROM wholes`);
  await refusal(t, { table: 'counting' }, /read-only transaction/, db.url());
  const database = await Database.open(addressOf(db.url(), '--index'), {});
  const insert = database.read((ask) => ask('INSERT INTO visits VALUES (2)')).finally(() => database.close());
  await t.throwsAsync(insert, { message: /read-only transaction/ });
  t.deepEqual(await db.sql('SELECT * FROM visits'), []);
});

withPostgres('each fault of the table or the login is named, with its remedy', async (t) => {
  const texts = await rowsOf(await indexOf(shop.rows.slice(4, 12).map(({ id, text }) => ({ id, text }))));
  const captioned = texts.map((row, place) => ({ ...row, image: shop.rows[place].image }));
  await create('captioned', 'id text, text text, image text, vector ext.vector(48)', captioned);
  await db.sql(`CREATE VIEW twice AS SELECT * FROM wholes UNION ALL SELECT * FROM wholes;
    CREATE VIEW empty AS SELECT * FROM wholes WHERE false; CREATE VIEW pair AS SELECT *, v AS w FROM wholes;
    CREATE VIEW closed AS SELECT * FROM wholes; REVOKE SELECT ON closed FROM reader`);
  const table = 'wholes';
  for (const [options, message] of [
    [{}, /no table is named\. Name one with --table\. These have vectors: "My Shop\.Items", "public\.captioned"/],
    [{ table: 'wholes; --' }, /there is no table "wholes; --"/],
    [{ table: 'a.b.c' }, /expected name or schema\.name/],
    [{ table, textColumn: 'x' }, /no column "x"\. Name one with --text-column\. .*"id" \(uuid\), "content" \(text\)/],
    [{ table, vectorColumn: 'content' }, /"content" is text, and must be vector or halfvec/],
    [{ table, groupBy: 'x' }, /no column "x"\. Name one with --group-by/],
    [{ table, distance: 'far' }, /one of cosine, l2/],
    [{ table: 'pair' }, /--vector-column/],
    [{ table: 'twice' }, /40 rows have only 20 values of "id"/],
    [{ table: 'empty' }, /no entry with a vector/],
    [{ table: 'closed' }, /this role may not do that \(permission denied/],
    [{ table: 'captioned' }, /the texts alone, so name no images: --image-column none/],
  ])
    await t.throwsAsync(options.distance ? search(db.url(), shop.queries[0], options) : opened(t, options), {
      instanceOf: InputError,
      message,
    });
  await refusal(t, {}, /does not have the extension pgvector/, db.url('reader', 'template1'));
  await refusal(t, {}, /no such database/, db.url('reader', 'absent'));
  await refusal(t, {}, /the login failed/, db.url('reader', 'postgres', 'wrong'));
  const down = db.url().replace(`:${db.port}/`, `:${await freePort()}/`);
  await t.throwsAsync(opened(t, {}, down), { instanceOf: EnvironmentError, message: /cannot be reached/ });
});
