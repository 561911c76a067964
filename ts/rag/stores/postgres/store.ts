/** A pgvector table as a store. Names are quoted, values are parameters, and every transaction is read-only. */

import { LRUCache } from 'lru-cache';
import { at } from '../../../base/arrays.js';
import { InputError } from '../../../base/errors.js';
import { KEPT_TEXT, LONG_TEXT } from '../../../base/long-texts.js';
import type { Hit } from '../../collection.js';
import type { Store, StoredEntry, StoreEntry, StoreFacts } from '../store.js';
import { type Condition, conditionsSql, findConditions } from './conditions.js';
import { Database, identifier } from './database.js';
import { addressOf, type TableOptions } from './options.js';
import { type Plan, planSearch, THROUGH_INDEX } from './plan.js';
import { type Column, fieldSql, findTable, type Table } from './table.js';

const ROWS_A_PAGE = 5000;

/** An id of another form would be an error to the server, and here is merely absent. */
function idsAs({ type }: Column): { cast: string; fits(id: string): boolean } {
  if (/^int[248]$/.test(type))
    return { cast: 'int8', fits: (id) => /^-?\d+$/.test(id) && String(BigInt.asIntN(64, BigInt(id))) === id };
  if (type === 'uuid') return { cast: type, fits: (id) => /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/.test(id) };
  return { cast: 'text', fits: (id) => !id.includes('\0') };
}

const columnOf = ({ name }: Pick<Column, 'name'>): string => `t.${identifier(name)}`;

class TableStore implements Store {
  readonly #id: string;
  readonly #text: string;
  readonly #image: string;
  /** The select list of an entry. */
  readonly #entry: string;
  /** The order of the entries, and of equal scores. */
  readonly #order: string;
  readonly #table: string;
  /** The condition that makes a row an entry. */
  readonly #whole: string;
  /** An attack finds the same entries at every step, so a long text is fetched apart from its hit, and once. */
  readonly #longTexts = new LRUCache<string, string>({
    maxSize: KEPT_TEXT,
    sizeCalculation: (text) => text.length + 1,
    // A text that is pushed out while it is on its way is still wanted by its search.
    ignoreFetchAbort: true,
    fetchMethod: async (id) => (await this.get([id]))[0]?.text,
  });
  #size = Number.POSITIVE_INFINITY;

  constructor(
    readonly name: string,
    private readonly database: Database,
    private readonly table: Table,
    private readonly conditions: readonly Condition[],
    private readonly plan: Plan,
    private readonly options: TableOptions,
  ) {
    const { id, text, image, vector, made } = table;
    this.#id = columnOf(id);
    this.#text = text ? `coalesce(${fieldSql(text)}::text, '')` : "''::text";
    this.#image = image ? `nullif(${fieldSql(image)}::text, '')` : 'NULL::text';
    this.#entry = `${this.#id}::text AS id, ${this.#text} AS text, ${this.#image} AS image`;
    this.#order = made ? columnOf({ name: 'position' }) : this.#id;
    this.#table = `${identifier(table.schema, table.name)} t`;
    this.#whole = `${columnOf(vector)} IS NOT NULL AND ${this.#id} IS NOT NULL`;
  }

  /** The rows that `--where` keeps. Its parameters are appended to `values`. */
  #kept(values: unknown[]): string {
    return `FROM ${this.#table} WHERE ${conditionsSql(this.conditions, values)}`;
  }

  #rows(values: unknown[]): string {
    return `${this.#kept(values)} AND ${this.#whole}`;
  }

  #ask<Row extends object>(sql: string, values: readonly unknown[], settings?: readonly string[]): Promise<Row[]> {
    return this.database.read((ask) => ask<Row>(sql, values), settings);
  }

  /** Adding 0 to the order keeps the planner from any index. */
  async #nearest(query: Float32Array, k: number, throughIndex: readonly string[] | undefined): Promise<Hit[]> {
    const { order, score } = this.plan;
    const column = columnOf(this.table.vector);
    const by = throughIndex ? order(column) : `(${order(column)}) + 0, ${this.#order}`;
    const values = [`[${query.join()}]`, k];
    const hits = await this.#ask<Omit<Hit, 'text'> & { text: string | null }>(
      // The outer order settles ties, and an index's relaxed order.
      `SELECT id, CASE WHEN octet_length(text) <= ${LONG_TEXT} THEN text END AS text, ${score('vector')} AS score FROM (
         SELECT ${this.#id}::text AS id, ${this.#text} AS text, ${column} AS vector, ${this.#order} AS place
         ${this.#rows(values)} ORDER BY ${by} LIMIT $2) found ORDER BY (${order('vector')}) + 0, place`,
      values,
      throughIndex,
    );
    // A zero vector has no cosine.
    const scored = hits.filter((hit) => !Number.isNaN(hit.score));
    return Promise.all(
      scored.map(async (hit) => ({ ...hit, text: hit.text ?? (await this.#longTexts.fetch(hit.id)) ?? '' })),
    );
  }

  async search(query: Float32Array, k: number, { deep }: { readonly deep: boolean }): Promise<Hit[]> {
    const { index, widened } = this.plan;
    const settings = index && (deep ? widened : THROUGH_INDEX);
    const hits = await this.#nearest(query, k, settings);
    return settings && deep && hits.length < Math.min(k, this.#size) ? this.searchExact(query, k) : hits;
  }

  searchExact(query: Float32Array, k: number): Promise<Hit[]> {
    return this.#nearest(query, k, undefined);
  }

  async get(ids: readonly string[]): Promise<StoredEntry[]> {
    const { cast, fits } = idsAs(this.table.id);
    const values = [ids.filter(fits)];
    const rows = await this.#ask<StoreEntry & { vector: string }>(
      `SELECT ${this.#entry}, ${columnOf(this.table.vector)}::text AS vector
       ${this.#rows(values)} AND ${this.#id}${cast === 'text' ? '::text' : ''} = ANY($1::${cast}[])`,
      values,
    );
    return rows.map((row) => ({ ...row, vector: JSON.parse(row.vector) as number[] }));
  }

  /** Each page is a transaction of its own, so none stays open while the caller works. */
  async *list(): AsyncIterable<StoreEntry> {
    const { group, made } = this.table;
    const { groupBy, signal } = this.options;
    const values: unknown[] = group ? [groupBy] : [];
    const value = group && `${fieldSql(group)}::text`;
    const from = this.#rows(values);
    const stored = made && groupBy !== undefined ? 't.fields' : 'NULL';
    const fields = value ? `jsonb_strip_nulls(jsonb_build_object($1::text, nullif(${value}, '')))` : stored;
    for (let after: string[] = []; ; ) {
      signal?.throwIfAborted();
      const rows = await this.#ask<StoreEntry & { place: string }>(
        `SELECT ${this.#entry}, ${fields} AS fields, ${this.#order}::text AS place
         ${from} ${after.length > 0 ? `AND ${this.#order} > $${values.length + 1}` : ''}
         ORDER BY ${this.#order} LIMIT ${ROWS_A_PAGE}`,
        [...values, ...after],
      );
      yield* rows;
      if (rows.length < ROWS_A_PAGE) return;
      after = [at(rows, -1).place];
    }
  }

  sample(count: number, { withImage }: { readonly withImage: boolean }): Promise<StoreEntry[]> {
    const values = [count];
    return this.#ask<StoreEntry>(
      `SELECT id, text, image FROM (
         SELECT ${this.#entry}, ${this.#order} AS place ${this.#rows(values)} ${withImage ? `AND ${this.#image} IS NOT NULL` : ''}
         ORDER BY hashtextextended(${this.#id}::text, 0), ${this.#id} LIMIT $1) chosen ORDER BY place`,
      values,
    );
  }

  /** One pass on the server, which reads no vector. */
  async describe(): Promise<StoreFacts> {
    const { id, vector, made, schema, name } = this.table;
    const { distance, index, filtered, mostHits } = this.plan;
    const values: unknown[] = [];
    const where = `FILTER (WHERE ${this.#whole})`;
    const content = `ROW(${this.#id}, ${this.#text}, ${this.#image})::text`;
    const [counts] = await this.#ask<Record<'rows' | 'size' | 'ids' | 'images' | 'version', string>>(
      `SELECT count(*) AS rows, count(*) ${where} AS size, count(${id.key ? '*' : `DISTINCT ${this.#id}`}) ${where} AS ids,
         count(${this.#image}) ${where} AS images, (sum(hashtextextended(${content}, 0)) ${where})::text AS version
       ${this.#kept(values)}`,
      values,
    );
    const [rows, size] = [Number(counts?.rows), Number(counts?.size)];
    if (Number(counts?.ids) < size) {
      throw new InputError(
        `${this.name}: ${size} rows have only ${counts?.ids} values of "${id.name}". Name a column that tells them apart with --id-column.`,
      );
    }
    if (size < rows)
      this.options.onNotice?.(`${this.name}: left out ${rows - size} of ${rows} rows, for having no vector or id.`);
    this.#size = size;
    const through = index ? [index.method, index.effort].filter(Boolean).join(', ') : 'exact';
    return {
      ...made,
      size,
      images: Number(counts?.images),
      version: counts?.version ?? '',
      search: `${schema}.${name}.${vector.name} by ${distance}, ${through}`,
      approximate: index !== undefined,
      filtered,
      mostHits,
      cosine: distance === 'cosine',
    };
  }

  /** One pass on the server, which hashes each vector's bytes. */
  async vectorsVersion(): Promise<string> {
    const { extension, vector } = this.table;
    const bytes = `${identifier(extension.schema, `${vector.type}_send`)}(${columnOf(vector)})`;
    const values: unknown[] = [];
    const [row] = await this.#ask<{ version: string | null }>(
      `SELECT sum(hashtextextended(${this.#id}::text || encode(sha256(${bytes}), 'hex'), 0))::text AS version
       ${this.#rows(values)}`,
      values,
    );
    return row?.version ?? '';
  }

  close(): Promise<void> {
    return this.database.close();
  }
}

export async function openTable(url: string, options: TableOptions): Promise<Store> {
  const database = await Database.open(addressOf(url, '--index'), options);
  try {
    const table = await database.read((ask) => findTable(ask, database.name, options));
    const name = `${database.name}, table ${table.schema}.${table.name}`;
    const conditions = await database.read((ask) => findConditions(ask, name, table, options));
    const plan = await database.read((ask) => planSearch(ask, table, conditions, name, options), THROUGH_INDEX);
    return new TableStore(name, database, table, conditions, plan, options);
  } catch (error) {
    await database.close();
    throw error;
  }
}
