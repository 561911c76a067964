/** `--where`, on each kind of store. */
import test from 'ava';
import { range } from '../../../dist/base/arrays.js';
import { parseOptions } from '../../../dist/base/schema.js';
import { InputError, openIndex } from '../../../dist/index.js';
import { SYSTEM_OPTIONS } from '../../../dist/rag/options.js';
import { filterOf } from '../../../dist/rag/stores/filter.js';
import { System } from '../../../dist/rag/system.js';
import { indexInputs } from '../../../dist/scan/inputs.js';
import { ragproof } from '../../helpers/cli.js';
import { indexOf, runAudit, SIGLIP, search } from '../../helpers/world.js';
import { hasPostgres, PASSWORD, startCluster, withPostgres } from './cluster.js';
import { assertSameRecords, createTable, EXAMPLE, makeShop, storeOf } from './shop.js';

const retriever = SIGLIP;
const shop = await makeShop();
const [query] = shop.queries;
const db = hasPostgres && (await startCluster());
if (db) await db.sql('CREATE EXTENSION vector');
test.after.always(() => db?.stop?.());

const ODD = `a,b='; DROP TABLE items; --`;
const tenantOf = (row) => (row % 2 ? ODD : 'acme');
const idsWhere = (keep) => shop.rows.filter((_, row) => keep(row)).map(({ id }) => id);
const EVEN = idsWhere((row) => row % 2 === 0);
const tenanted = shop.rows.map((row, place) => ({ ...row, fields: { tenant: tenantOf(place) } }));

/** Sorted. Searching and listing must agree. */
async function held(t, index, options) {
  const system = await System.open(index, { retriever, ...options });
  t.teardown(() => system[Symbol.dispose]());
  const ids = (found) => found.map(({ id }) => id).sort();
  const listed = ids(await system.base.list());
  t.deepEqual(ids(await system.search(Float32Array.from(shop.rows[0].vector), 100)), listed);
  for (const { id } of shop.rows) t.is(await system.holds(id), listed.includes(id));
  return listed;
}

const refusal = (t, index, options, message) =>
  t.throwsAsync(openIndex(index, { retriever, ...options }), { instanceOf: InputError, message });

test('a filter is the same in any form, and a malformed one is refused', (t) => {
  for (const where of [{ b: 1, a: 'x=y' }, ['b=1', 'a=x=y', 'b=1']])
    t.deepEqual(Object.entries(filterOf(where)), [
      ['a', 'x=y'],
      ['b', '1'],
    ]);
  for (const where of ['a', '=a', ['a=1', 'a=2'], { a: undefined }, { a: ['x'] }, new Map([['a', 'x']]), null, 3])
    t.throws(() => filterOf(where), { instanceOf: InputError, message: /where/ });
});

test.serial("a user's store is filtered by its where(), with the records of a folder of those entries", async (t) => {
  const store = await storeOf(tenanted);
  t.deepEqual(await held(t, store, { where: { tenant: 'acme' } }), EVEN.toSorted());
  const queries = [{ ...query, gold: [] }];
  const index = await indexOf(
    shop.entries.filter(({ id }) => EVEN.includes(id)),
    { precision: 'float32' },
  );
  const own = await runAudit({ index: store, queries }, { retriever, attack: 'direct', where: 'tenant=acme' });
  assertSameRecords(t, own.records, (await runAudit({ index, queries }, { attack: 'direct' })).records);
  t.is(own.result.config.store.search, 'its own, where tenant="acme"');

  const flags = ['--index', EXAMPLE, '--retriever', retriever, '--image', query.image, '-k', '20', '--json'];
  const { stdout, stderr } = await ragproof(['search', ...flags, '--where', `tenant=${ODD}`]);
  t.deepEqual(
    shop.rows.map(({ id }) => stdout.includes(`"${id}"`)),
    range(20).map((row) => row % 2 === 1),
    stderr,
  );
});

test.serial('what cannot filter refuses, and so does a where() that lets others through', async (t) => {
  const [store, where] = [await storeOf(tenanted), 'tenant=acme'];
  await refusal(t, { ...store, where: undefined }, { where }, /has no where\(\), so it cannot apply --where/);
  await refusal(
    t,
    {
      ...store,
      where() {
        return this;
      },
    },
    { where },
    /where\(\) let through the entry/,
  );
  await refusal(t, store, { where: 'tenant=Acme' }, /no entry with a vector has tenant="Acme"/);
  await refusal(t, shop.index, { where }, /--where is for a store/);
  const { code, stderr } = await ragproof(['scan', query.image, '--where', where]);
  t.deepEqual([code, /--where is for a store/.test(stderr)], [2, true]);
});

test('a system opens alike from parsed options and from raw ones', async (t) => {
  const store = await storeOf(shop.rows);
  const filters = [];
  const filtered = { ...store, where: (filter) => filters.push(filter) && store };
  const raw = { retriever: SIGLIP, where: ['shelf=2', 'aisle=b'], preprocess: ['resize:64', 'jpg:80'] };
  for (const options of [raw, parseOptions(SYSTEM_OPTIONS, raw)]) {
    const system = await System.open(filtered, options);
    t.teardown(() => system[Symbol.dispose]());
    t.deepEqual([system.path.name, system.questionWeight], ['resize:64,jpeg:80', 0.1]);
    t.deepEqual(filters.pop(), { aisle: 'b', shelf: '2' });
  }
});

withPostgres('columns and keys of the metadata filter a table, and no name or value is SQL', async (t) => {
  const rows = shop.rows.map((row, place) => ({
    ...row,
    tenant: tenantOf(place),
    year: 2000 + (place % 3),
    metadata_: { [ODD]: tenantOf(place), page: place % 4, draft: place < 5, year: 'other' },
  }));
  const columns =
    'id text PRIMARY KEY, text text, image text, tenant text, year int, metadata_ json, vector vector(48)';
  await createTable(db, 'items', columns, rows);
  const table = 'items';
  for (const [where, keep] of [
    [{ tenant: ODD }, (row) => row % 2 === 1],
    [['tenant=acme', 'year=2001'], (row) => row % 6 === 4],
    [{ [ODD]: 'acme' }, (row) => row % 2 === 0],
    [{ page: 2 }, (row) => row % 4 === 2],
    [{ 'metadata_.year': 'other', draft: true }, (row) => row < 5],
  ])
    t.deepEqual(await held(t, db.url(), { table, where }), idsWhere(keep).sort());
  const { ids } = await indexInputs(db.url(), { table, where: 'tenant=acme', groupBy: 'metadata_.page' });
  t.deepEqual([...ids.values()].flat().sort(), EVEN.slice(0, 6).sort());

  await db.sql('CREATE VIEW bare AS SELECT id, text, image, vector FROM items');
  await refusal(t, db.url(), { table: 'bare', where: 'tenant=acme' }, /no column "tenant"\. Give --where a column/);
  await refusal(t, db.url(), { table, where: 'year=new' }, /"year" cannot be compared with "new"/);
  await refusal(t, db.url(), { table, where: { tenant: "x' OR true --" } }, /no entry with a vector has tenant=/);
});

withPostgres('a run is not resumed with another filter, even one that keeps the same rows', async (t) => {
  const world = { index: db.url(), queries: [{ ...query, gold: [] }] };
  const options = { retriever, table: 'items', attack: 'random' };
  const { out } = await runAudit(world, { ...options, where: ['tenant=acme', 'draft=true'] });
  const again = (where) => runAudit(world, { ...options, out, where });
  t.true((await again({ draft: true, tenant: 'acme' })).notices.some((notice) => /^Resuming: 1 of 1/.test(notice)));
  for (const where of [undefined, 'tenant=acme', { [ODD]: 'acme', draft: true }])
    await t.throwsAsync(again(where), { message: /the index was .* where draft="true" and tenant="acme", and is now/ });
});

withPostgres("LangChain's table is refused until one collection is chosen", async (t) => {
  const uuid = (number) => `00000000-0000-4000-8000-00000000000${number}`;
  const names = ['docs', 'faq', 'other model'].map((name, number) => ({ uuid: uuid(number), name }));
  await createTable(db, 'langchain_pg_collection', 'uuid uuid PRIMARY KEY, name varchar, cmetadata json', names);
  const rows = shop.rows.map(({ id, text, image, vector }, row) => ({
    ...{ id, image, document: text, embedding: vector },
    collection_id: uuid(row % 2),
    cmetadata: { source: row < 10 ? 'a.pdf' : 'b.pdf' },
  }));
  const columns = `id varchar PRIMARY KEY, collection_id uuid REFERENCES langchain_pg_collection, embedding vector,
    document varchar, image text, cmetadata jsonb`;
  const table = 'langchain_pg_embedding';
  await createTable(db, table, columns, [{ id: 'short', collection_id: uuid(2), embedding: [1, 2] }, ...rows]);
  await db.sql(`CREATE VIEW docs AS SELECT * FROM ${table} WHERE collection_id = '${uuid(0)}';
    CREATE VIEW everything AS SELECT * FROM ${table};
    CREATE ROLE reader LOGIN PASSWORD '${PASSWORD}'; GRANT SELECT ON ${table} TO reader`);

  const listing =
    /3 LangChain collections.* --where collection=NAME\. They are "docs" \(10 rows\), "faq" \(10 rows\), "other model" \(1 row\)\./;
  for (const name of [table, 'everything']) await refusal(t, db.url(), { table: name }, listing);
  await t.throwsAsync(indexInputs(db.url(), { table }), { message: listing });
  await refusal(t, db.url(), { table, where: 'source=a.pdf' }, /2 LangChain collections/);
  await refusal(t, db.url(), { table, where: 'collection=doc' }, /no collection "doc"\. .* "docs", "faq"/);
  await refusal(t, db.url('reader'), { table }, new RegExp(`--where collection_id=ID\\. They are "${uuid(0)}"`));

  t.deepEqual(await held(t, db.url(), { table, where: 'collection=docs' }), EVEN.toSorted());
  t.deepEqual(await held(t, db.url('reader'), { table, where: { collection_id: uuid(0) } }), EVEN.toSorted());
  t.deepEqual(await held(t, db.url(), { table: 'docs' }), EVEN.toSorted());
  const where = { collection: 'docs', source: 'a.pdf' };
  t.deepEqual(await held(t, db.url(), { table, where }), EVEN.slice(0, 5).sort());
});

withPostgres("a filter's own index does not change the distance", async (t) => {
  await db.sql(`INSERT INTO items (id, tenant, vector) SELECT 'x' || n, 'large', (SELECT vector FROM items LIMIT 1)
      FROM generate_series(1, 2000) n;
    CREATE INDEX ON items USING ivfflat (vector vector_l2_ops) WITH (lists = 1); CREATE INDEX ON items (tenant); ANALYZE items`);
  const system = await System.open(db.url(), { retriever, table: 'items', where: 'tenant=acme' });
  t.teardown(() => system[Symbol.dispose]());
  t.is(system.store.search, 'public.items.vector by l2, exact, where tenant="acme"');
  t.is((await search(db.url(), query, { retriever, table: 'items', where: 'tenant=acme' })).length, 5);
});
