/**
 * Every kind of store, behind one interface. `at(name)` gives the index and the options for a table that
 * scripts/stores/main.py wrote, and `fill(name, rows, distance)` for a new one of {id, text, tag, vector} rows.
 */
import { readFileSync } from 'node:fs';
import { connect } from '@lancedb/lancedb';
import test from 'ava';
import { ChromaClient } from 'chromadb';
import { chunks } from '../../../dist/base/arrays.js';
import { lazy } from '../../../dist/base/lazy.js';
import { fixture } from '../../helpers/files.js';
import { copyOf, indexOf, readLines } from '../../helpers/world.js';
import { startCluster, withPostgres } from './cluster.js';
import { startChroma, startQdrant, withServers } from './servers.js';
import { createTable, rowsOf, storeOf } from './shop.js';

export const CORPUS = readLines(fixture('stores', 'corpus.jsonl')).map((record) => ({
  ...record,
  id: String(record.id),
  image: record.image && fixture('stores', record.image),
}));

export const folderIndex = lazy(() => indexOf(CORPUS, { precision: 'float32' }));
const shopRows = async () => (await rowsOf(await folderIndex())).map((row, place) => ({ ...CORPUS[place], ...row }));

const stops = [];
export const stopServers = () => Promise.all(stops.map((stop) => stop()));
const started = (start) =>
  lazy(async () => {
    const server = await start();
    stops.push(server.stop);
    return server;
  });

export const lanceFolder = copyOf(fixture('stores', 'lance'));
export const [chroma, qdrant] = [started(startChroma), started(startQdrant)];
const postgres = started(async () => {
  const db = await startCluster();
  await db.sql(readFileSync(fixture('stores', 'postgres.sql'), 'utf8'));
  const columns = `id int PRIMARY KEY, text text, image text, tenant text, year int, fresh boolean, price real, sku text,
    vector vector(48)`;
  await createTable(db, 'shop', columns, await shopRows());
  return db;
});

const POSTGRES_OPTIONS = {
  langchain: { table: 'langchain_pg_embedding' },
  // Here a node's metadata is not added to its text, so only the images' vectors can be reproduced.
  llamaindex_images: { table: 'data_llamaindex_images', idColumn: 'node_id', imageColumn: 'metadata_.file_path' },
};

export const KINDS = {
  'a module': {
    test: test.serial,
    layouts: [],
    distances: [],
    async at() {
      const texts = ({ tenant, year, fresh, price, sku }) =>
        Object.fromEntries(
          Object.entries({ tenant, year, fresh, price, sku }).map(([key, value]) => [key, `${value}`]),
        );
      return [await storeOf((await shopRows()).map((row) => ({ ...row, fields: texts(row) }))), {}];
    },
  },
  PostgreSQL: {
    test: withPostgres,
    layouts: Object.keys(POSTGRES_OPTIONS),
    distances: ['cosine', 'l2', 'inner-product', 'l1'],
    at: async (name) => [(await postgres()).url(), POSTGRES_OPTIONS[name] ?? { table: name }],
    async fill(table, rows, distance) {
      const db = await postgres();
      await db.sql(`DROP TABLE IF EXISTS ${table}`);
      await createTable(db, table, 'id int PRIMARY KEY, text text, tag text, vector vector', rows);
      return [db.url(), { table, distance }];
    },
  },
  LanceDB: {
    test: test.serial,
    layouts: ['langchain', 'langchain_images', 'llamaindex', 'llamaindex_images'],
    distances: ['cosine', 'l2', 'inner-product'],
    at: async (table) => [`lance:${lanceFolder}`, { table }],
    async fill(table, rows, distance) {
      const whole = rows.map((row) => ({ ...row, id: BigInt(row.id) }));
      await (await connect(lanceFolder)).createTable(table, whole, { mode: 'overwrite' });
      return [`lance:${lanceFolder}`, { table, distance }];
    },
  },
  Chroma: {
    test: withServers,
    layouts: ['langchain', 'langchain_images', 'llamaindex', 'llamaindex_images'],
    distances: ['cosine', 'l2', 'inner-product'],
    at: async (name) => [`chroma://127.0.0.1:${(await chroma()).port}/${name}`, {}],
    async fill(name, rows, distance) {
      const client = new ChromaClient({ host: '127.0.0.1', port: (await chroma()).port });
      await client.deleteCollection({ name }).catch(() => {});
      const configuration = { hnsw: { space: distance === 'inner-product' ? 'ip' : distance } };
      const collection = await client.createCollection({ name, configuration, embeddingFunction: null });
      for (const some of chunks(rows, 1000)) {
        await collection.add({
          ids: some.map(({ id }) => String(id)),
          documents: some.map(({ text }) => text),
          metadatas: some.map(({ tag }) => ({ tag })),
          embeddings: some.map(({ vector }) => vector),
        });
      }
      return this.at(name);
    },
  },
  Qdrant: {
    test: withServers,
    layouts: ['langchain', 'llamaindex', 'llamaindex_images'],
    distances: ['cosine', 'l2', 'inner-product', 'l1'],
    at: async (name) => [
      `qdrant://127.0.0.1:${(await qdrant()).port}/${name}`,
      name === 'shop' ? { vectorColumn: 'both' } : {},
    ],
    async fill(name, rows, distance) {
      const names = { cosine: 'Cosine', l2: 'Euclid', 'inner-product': 'Dot', l1: 'Manhattan' };
      const vectors = { size: rows[0].vector.length, distance: names[distance] };
      const points = rows.map(({ id, vector, ...payload }) => ({ id, vector, payload }));
      const body = JSON.stringify({ name, vectors, points });
      await (await fetch(`http://127.0.0.1:${(await qdrant()).port}/`, { method: 'PUT', body })).json();
      return this.at(name);
    },
  },
};
