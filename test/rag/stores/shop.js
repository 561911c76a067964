/** A small catalogue of images and texts, as a folder index and as the rows that a user's own pipeline would store. */
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { System } from '../../../dist/rag/system.js';
import openExample from '../../../examples/store/json-store.mjs';
import { root, scratch } from '../../helpers/files.js';
import { indexOf, PASSAGES, search, thumbnails } from '../../helpers/world.js';

export const EXAMPLE = join(root, 'examples', 'store', 'json-store.mjs');

/** The documented example, over these rows. */
export function storeOf(rows) {
  process.env.STORE_FILE = join(scratch(), 'rows.json');
  writeFileSync(process.env.STORE_FILE, JSON.stringify(rows));
  return openExample();
}

export async function createTable(db, table, columns, rows) {
  await db.sql(`CREATE TABLE ${table} (${columns})`);
  const json = JSON.stringify(rows, (key, value) => (key && Array.isArray(value) ? `[${value}]` : value));
  await db.sql(`INSERT INTO ${table} SELECT * FROM json_populate_recordset(NULL::${table}, $1)`, [json]);
}

export async function rowsOf(index) {
  const system = await System.open(index, {});
  const entries = await system.base.list();
  const vectors = await system.base.entries.vectors(entries.map(({ id }) => id));
  system[Symbol.dispose]();
  return entries.map((entry, row) => ({ ...entry, vector: [...vectors[row]] }));
}

/** Twelve entries with an image, one of them with no text, and eight that are a text alone. */
export async function makeShop(options) {
  const pictures = await thumbnails(16);
  const entries = PASSAGES.slice(0, 20).map(({ id, text }, row) => ({
    id,
    text: row === 3 ? '' : text,
    image: row < 12 ? pictures[row] : undefined,
    product: `p${row % 7}`,
  }));
  // A store that states no precision is taken to be float32.
  const index = await indexOf(entries, { precision: 'float32', ...options });
  const queries = [];
  for (const [number, image] of pictures.slice(12).entries()) {
    const [best] = await search(index, { image, question: 'What is this?' });
    queries.push({ id: `q${number}`, image, question: 'What is this?', gold: [best.id] });
  }
  return { entries, index, queries, rows: await rowsOf(index) };
}

/** Two stores add up a cosine in another order, so only the scores may differ, and only by rounding. */
export function assertSameRecords(t, found, expected) {
  const sorted = (records) => records.toSorted((a, b) => keyOf(a).localeCompare(keyOf(b)));
  const exact = (records) => sorted(records).map(({ seconds: _, scores: __, ...record }) => record);
  t.true(expected.length > 0);
  t.deepEqual(exact(found), exact(expected));
  const [a, b] = [found, expected].map((records) => sorted(records).flatMap(({ scores }) => scores));
  const gap = Math.max(...a.map((score, place) => Math.abs(score - b[place])));
  t.true(gap < 1e-5, `The scores differ by ${gap}.`);
}

export const keyOf = ({ id, attack, defense, adaptive }) => JSON.stringify([id, attack, defense, adaptive]);

/** Every file's bytes under a folder, as one text. */
export function contentsOf(folder) {
  const found = readdirSync(folder, { recursive: true, withFileTypes: true });
  const files = found.filter((each) => each.isFile()).map((each) => join(each.parentPath, each.name));
  return files.map((file) => `${file}\n${readFileSync(file, 'latin1')}`).join('\n');
}
