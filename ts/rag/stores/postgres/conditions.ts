/** `--where` as conditions on a table's rows, and the choice of one of LangChain's collections. */

import { codeOf, InputError } from '../../../base/errors.js';
import { firstFew } from '../../../base/wording.js';
import { quoted } from '../../../data/problems.js';
import { wordsOf } from '../checked.js';
import { LISTED } from '../columns.js';
import { filterOf } from '../filter.js';
import { type Ask, identifier } from './database.js';
import type { TableOptions } from './options.js';
import { type Column, type Field, fieldOf, fieldSql, isJson, listColumns, type Table } from './table.js';

/** Of LangChain, LlamaIndex, others that follow them, and a table that `index` filled. */
const METADATA = ['cmetadata', 'langchain_metadata', 'metadata_', 'metadata', 'meta', 'fields'];
const COLLECTION = ['collection', 'collection_name'];
/** A value that the column's type cannot hold, or a type that has no `=`. */
const INCOMPARABLE = /^(22...|42883)$/;

export interface Condition extends Field {
  readonly value: string;
}

interface Collections {
  readonly column: Column;
  /** By id. Empty where the role cannot read them. */
  readonly names: ReadonlyMap<string, string>;
}

/** Appends the parameters to `values`. The server reads each as its column's type, so that an index on it can serve. */
export function conditionsSql(conditions: readonly Condition[], values: unknown[]): string {
  return conditions.map((each) => `${fieldSql(each)} = $${values.push(each.value)}`).join(' AND ') || 'true';
}

/** LangChain keeps every collection's rows in one table, and their names in another, whose name its users may choose. */
async function findCollections(ask: Ask, { oid, schema, columns }: Table): Promise<Collections | undefined> {
  const column = columns.find(({ name }) => name === 'collection_id');
  if (!column) return undefined;
  const isUsual = columns.some(({ name }) => name === 'cmetadata');
  const [found] = await ask<{ schema: string; name: string; readable: boolean }>(
    `SELECT n.nspname AS schema, c.relname AS name, has_table_privilege(c.oid, 'SELECT') AS readable
     FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
     WHERE c.oid = coalesce(
         (SELECT k.confrelid FROM pg_constraint k JOIN pg_attribute a ON a.attrelid = k.conrelid AND k.conkey = ARRAY[a.attnum]
          WHERE k.conrelid = $1 AND k.contype = 'f' AND a.attname = 'collection_id' LIMIT 1),
         to_regclass($2)::oid)
       AND (SELECT count(*) FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attname IN ('uuid', 'name')) = 2`,
    [oid, isUsual ? identifier(schema, 'langchain_pg_collection') : null],
  );
  if (!found && !isUsual) return undefined;
  const rows = found?.readable
    ? await ask<{ id: string; name: string }>(
        `SELECT uuid::text AS id, name::text FROM ${identifier(found.schema, found.name)} WHERE name IS NOT NULL ORDER BY 2`,
      )
    : [];
  return { column, names: new Map(rows.map(({ id, name }) => [id, name])) };
}

function collectionNamed(place: string, { column, names }: Collections, wanted: string): Condition {
  const [id, ...others] = [...names.keys()].filter((each) => names.get(each) === wanted);
  if (id !== undefined && others.length === 0) return { column, value: id };
  const byId = 'Choose one with --where collection_id=ID';
  if (id !== undefined)
    throw new InputError(
      `${place}: several collections are called ${quoted(wanted)}. ${byId}: ${[id, ...others].join(', ')}.`,
    );
  if (names.size === 0) throw new InputError(`${place}: this role cannot read its collections' names. ${byId}.`);
  throw new InputError(
    `${place}: there is no collection ${quoted(wanted)}. Its collections are ${firstFew([...names.values()].map(quoted), LISTED)}.`,
  );
}

/** A name that is no column is a key of the metadata. */
function filteredField(place: string, { columns }: Table, name: string): Field {
  const holders = columns.filter(isJson);
  const usual = holders.filter((column) => METADATA.includes(column.name));
  const [holder, ...others] = usual.length > 0 ? usual : holders;
  const field = fieldOf(columns, name) ?? (holder && others.length === 0 ? { column: holder, key: name } : undefined);
  if (field) return field;
  throw new InputError(
    `${place}: there is no column ${quoted(name)}. Give --where a column, or a JSON column's key as COLUMN.KEY. Its columns are ${listColumns(columns)}.`,
  );
}

/** Refuses rows of several collections, unless `any` will do. Gives the condition that then picks one. */
async function oneCollection(
  ask: Ask,
  place: string,
  table: Table,
  { column, names }: Collections,
  { conditions, any }: { conditions: readonly Condition[]; any: boolean },
): Promise<Condition[]> {
  const values: unknown[] = [];
  const held = await ask<{ id: string | null; rows: string }>(
    `SELECT t.${identifier(column.name)}::text AS id, count(*) AS rows FROM ${identifier(table.schema, table.name)} t
     WHERE ${conditionsSql(conditions, values)} GROUP BY t.${identifier(column.name)}`,
    values,
  );
  if (held.length < 2) return [];
  if (any) return held.flatMap(({ id }) => (id === null ? [] : { column, value: id })).slice(0, 1);
  const shown = held.map(({ id, rows }) => {
    const name = id === null ? 'none' : quoted(names.get(id) ?? id);
    return `${name} (${rows} ${rows === '1' ? 'row' : 'rows'})`;
  });
  throw new InputError(
    `${place}: it holds ${held.length} LangChain collections, and an application searches one. Choose it with --where ${names.size > 0 ? 'collection=NAME' : 'collection_id=ID'}. They are ${firstFew(shown.sort(), LISTED)}.`,
  );
}

export async function findConditions(
  ask: Ask,
  place: string,
  table: Table,
  { where, anyCollection = false }: TableOptions,
): Promise<Condition[]> {
  const collections = await findCollections(ask, table);
  const conditions: Condition[] = [];
  for (const [name, value] of Object.entries(filterOf(where) ?? {})) {
    const condition =
      collections && COLLECTION.includes(name) && !fieldOf(table.columns, name)
        ? collectionNamed(place, collections, value)
        : { ...filteredField(place, table, name), value };
    const values: unknown[] = [];
    const trial = `SELECT FROM ${identifier(table.schema, table.name)} t WHERE ${conditionsSql([condition], values)} LIMIT 0`;
    await ask(trial, values).catch((error: unknown) => {
      if (!INCOMPARABLE.test(codeOf(error) ?? '')) throw error;
      throw new InputError(
        `${place}: ${quoted(name)} cannot be compared with ${quoted(value)} (${wordsOf(error)}). Give --where a value of its type.`,
      );
    });
    conditions.push(condition);
  }
  if (!collections) return conditions;
  return [...conditions, ...(await oneCollection(ask, place, table, collections, { conditions, any: anyCollection }))];
}
