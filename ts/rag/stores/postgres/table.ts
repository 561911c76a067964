/** Finds a table and its columns in PostgreSQL's system catalogs, and what its comment says of its vectors. */
import { z } from 'zod';
import { InputError } from '../../../base/errors.js';
import { firstFew, flagOf } from '../../../base/wording.js';
import { quoted } from '../../../data/problems.js';
import { parseJson } from '../../../remote/request.js';
import { FORMAT_VERSION } from '../../../store/manifest.js';
import type { IndexManifest } from '../../folder/format.js';
import { FACTS } from '../checked.js';
import { IMAGE_COLUMNS, LISTED, TEXT_COLUMNS } from '../columns.js';
import { type Ask, identifier } from './database.js';
import { DEFAULT_TABLE, type TableOptions } from './options.js';

const FORMAT = 'ragproof-table';
const MADE = FACTS.pick({
  retriever: true,
  fingerprint: true,
  commit: true,
  fusion: true,
  textWeight: true,
  precision: true,
  cutTexts: true,
});
const COMMENT = MADE.extend({ format: z.literal(FORMAT), formatVersion: z.int() });

type Made = z.infer<typeof MADE>;

/** What `index` records in a table's comment, so that the table opens with no flags. */
export function commentOf({ model, fusion, textWeight, precision, cutTexts }: IndexManifest): string {
  const { name: retriever, fingerprint, commit } = model;
  const made: Made = { retriever, fingerprint, commit, fusion, textWeight, precision, cutTexts };
  return JSON.stringify({ format: FORMAT, formatVersion: FORMAT_VERSION, ...made });
}

/** Nothing for any other comment, or for a table that has since lost a column that only ours have. */
function readComment(
  place: string,
  comment: string | null,
  columns: readonly { readonly name: string }[],
): Made | undefined {
  const { data } = COMMENT.safeParse(parseJson(comment ?? ''));
  if (!data || !['position', 'fields'].every((name) => columns.some((column) => column.name === name)))
    return undefined;
  if (data.formatVersion <= FORMAT_VERSION) return MADE.parse(data);
  throw new InputError(
    `${place}: this table has format version ${data.formatVersion}, newer than the ${FORMAT_VERSION} known here. Upgrade ragproof.`,
  );
}

const VECTORS = ['vector', 'halfvec'];
const TEXTS = ['text', 'varchar', 'bpchar', 'citext'];

export interface Column {
  readonly name: string;
  /** Under any domain. */
  readonly type: string;
  /** A vector's dimensions, or -1. */
  readonly modifier: number;
  /** Whether it alone is the primary key. */
  readonly key: boolean;
}

/** A column, or a key within a JSON one. */
export interface Field {
  readonly column: Column;
  readonly key?: string;
}

export interface Table {
  readonly oid: string;
  readonly columns: readonly Column[];
  readonly schema: string;
  readonly name: string;
  /** The schema and the version of pgvector. */
  readonly extension: { readonly schema: string; readonly version: string };
  readonly id: Column;
  readonly vector: Column;
  readonly text: Field | undefined;
  readonly image: Field | undefined;
  /** What `--group-by` names. */
  readonly group: Field | undefined;
  /** For a table that `index` filled. */
  readonly made: Made | undefined;
}

interface Relation {
  readonly oid: string;
  readonly schema: string;
  readonly name: string;
  readonly vectors: boolean;
  readonly visible: boolean;
  readonly comment: string | null;
}

const listed = (items: readonly string[]): string => firstFew(items, LISTED);

export function listColumns(columns: readonly Column[]): string {
  return listed(columns.map(({ name, type }) => `${quoted(name)} (${type})`));
}

export function isJson({ type }: Column): boolean {
  return type === 'json' || type === 'jsonb';
}

/** `column` or `column.key`. */
export function fieldOf(columns: readonly Column[], name: string): Field | undefined {
  const whole = columns.find((column) => column.name === name);
  if (whole) return { column: whole };
  const holder = columns.find((column) => isJson(column) && name.startsWith(`${column.name}.`));
  return holder && { column: holder, key: name.slice(holder.name.length + 1) };
}

/** In the row `t`. A key is written in hexadecimal, so none of it is SQL. */
export function fieldSql({ column, key }: Field): string {
  const escaped = [...(key ?? '')].map((each) => `\\U${each.codePointAt(0)?.toString(16).padStart(8, '0')}`);
  return `(t.${identifier(column.name)}${key === undefined ? '' : ` ->> E'${escaped.join('')}'::text`})`;
}

/** `name` or `schema.name`, taken letter for letter. A part that holds a dot goes in double quotes. */
export function splitName(table: string): { schema: string | undefined; name: string } {
  const part = '"(?:[^"\\0]|"")+"|[^".\\0][^.\\0]*';
  const [, schema, name] = new RegExp(`^(?:(${part})\\.)?(${part})$`).exec(table) ?? [];
  if (name === undefined) throw new InputError(`--table: expected name or schema.name, but received ${quoted(table)}.`);
  const bare = (text: string): string => (text.startsWith('"') ? text.slice(1, -1).replaceAll('""', '"') : text);
  return { schema: schema && bare(schema), name: bare(name) };
}

export async function findExtension(ask: Ask): Promise<Table['extension'] | undefined> {
  const [extension] = await ask<Table['extension']>(
    `SELECT n.nspname AS schema, e.extversion AS version
     FROM pg_extension e JOIN pg_namespace n ON n.oid = e.extnamespace WHERE e.extname = 'vector'`,
  );
  return extension;
}

async function findRelation(ask: Ask, database: string, table: string | undefined): Promise<Relation> {
  const wanted = table === undefined ? undefined : splitName(table);
  const relations = await ask<Relation>(
    `SELECT c.oid::text, n.nspname AS schema, c.relname AS name, pg_table_is_visible(c.oid) AS visible,
       obj_description(c.oid, 'pg_class') AS comment, v.attrelid IS NOT NULL AS vectors
     FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
     LEFT JOIN (SELECT DISTINCT a.attrelid FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
       WHERE t.typname = ANY($2) AND NOT a.attisdropped) v ON v.attrelid = c.oid
     WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND (c.relname = $1 OR v.attrelid IS NOT NULL AND NOT c.relispartition)
     ORDER BY 2, 3`,
    [wanted?.name ?? '', VECTORS],
  );
  const { schema, name } = wanted ?? { name: DEFAULT_TABLE };
  const named = relations.find((each) => each.name === name && (schema ? each.schema === schema : each.visible));
  const usable = relations.filter(({ vectors }) => vectors);
  const found = named ?? (!wanted && usable.length === 1 ? usable[0] : undefined);
  if (found) return found;
  const cause = table === undefined ? 'no table is named' : `there is no table ${quoted(table)}`;
  const names = listed(usable.map((each) => quoted(`${each.schema}.${each.name}`)));
  throw new InputError(
    usable.length > 0
      ? `${database}: ${cause}. Name one with --table. These have vectors: ${names}.`
      : `${database}: no table has a vector or halfvec column. Name another database, or fill a table with "ragproof index --out".`,
  );
}

function readColumns(ask: Ask, { oid }: Relation): Promise<Column[]> {
  return ask<Column>(
    `SELECT a.attname AS name, coalesce(b.typname, t.typname) AS type, a.atttypmod AS modifier,
       EXISTS (SELECT FROM pg_constraint k
         WHERE k.conrelid = a.attrelid AND k.contype = 'p' AND k.conkey = ARRAY[a.attnum]) AS key
     FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid LEFT JOIN pg_type b ON b.oid = t.typbasetype
     WHERE a.attrelid = $1 AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum`,
    [oid],
  );
}

/** Chooses each column by its flag, or else by a usual name, or else as the only one of its kind. */
function chooseColumns(
  place: string,
  columns: readonly Column[],
  made: boolean,
  options: TableOptions,
): Pick<Table, 'id' | 'vector' | 'text' | 'image' | 'group'> {
  const fault = (cause: string, flag: string): InputError =>
    new InputError(`${place}: ${cause}. Name one with ${flag}. Its columns are ${listColumns(columns)}.`);
  const called = (name: string): Column | undefined => columns.find((column) => column.name === name);
  const only = (some: readonly Column[]): Column | undefined => (some.length === 1 ? some[0] : undefined);
  const ofTypes = (types: readonly string[]): Column[] => columns.filter(({ type }) => types.includes(type));
  const usual = (names: readonly string[], among = columns): Column | undefined =>
    names.flatMap((name) => among.filter((column) => column.name.toLowerCase() === name))[0];

  function named(option: `${'id' | 'text' | 'vector' | 'image'}Column`, types?: readonly string[]): Column | undefined {
    const name = options[option];
    const column = name === undefined ? undefined : called(name);
    if (name !== undefined && !column) throw fault(`there is no column ${quoted(name)}`, flagOf(option));
    if (!column || !types || types.includes(column.type)) return column;
    const needed = types === TEXTS ? 'text' : 'vector or halfvec';
    throw fault(`the column ${quoted(column.name)} is ${column.type}, and must be ${needed}`, flagOf(option));
  }

  const vector = named('vectorColumn', VECTORS) ?? only(ofTypes(VECTORS));
  if (!vector) throw fault('it does not have exactly one vector or halfvec column', '--vector-column');
  const id = named('idColumn') ?? usual(['id']) ?? columns.find(({ key }) => key);
  if (!id) throw fault('no column is plainly the id', '--id-column');
  const texts = ofTypes(TEXTS).filter((column) => column !== id && column.name !== options.textColumn);
  /** The flag may also name a key of a JSON column. */
  function field(name: string | undefined, choose: () => Column | undefined): Field | undefined {
    if (name === 'none') return undefined;
    const inner = name === undefined ? undefined : fieldOf(columns, name);
    const column = inner?.key === undefined ? choose() : undefined;
    return column ? { column } : inner;
  }
  const image = field(options.imageColumn, () => named('imageColumn', TEXTS) ?? usual(IMAGE_COLUMNS, texts));
  const rest = texts.filter((column) => column !== image?.column);
  const text = field(options.textColumn, () => named('textColumn') ?? usual(TEXT_COLUMNS, rest) ?? only(rest));
  if (!text && options.textColumn !== 'none' && (rest.length > 0 || !image))
    throw fault('no column is plainly the text', '--text-column, or give it none');

  const { groupBy } = options;
  const group = groupBy === undefined ? undefined : fieldOf(columns, groupBy);
  if (groupBy !== undefined && !group && !made) throw fault(`there is no column ${quoted(groupBy)}`, '--group-by');
  return { id, vector, text, image, group };
}

export async function findTable(ask: Ask, database: string, options: TableOptions): Promise<Table> {
  const extension = await findExtension(ask);
  if (!extension) {
    throw new InputError(
      `${database}: this database does not have the extension pgvector. Name the one that holds your vectors, or run: CREATE EXTENSION vector`,
    );
  }
  const relation = await findRelation(ask, database, options.table);
  const { oid, schema, name } = relation;
  const columns = await readColumns(ask, relation);
  const place = `${database}, table ${schema}.${name}`;
  const made = readComment(place, relation.comment, columns);
  return { oid, schema, name, columns, extension, made, ...chooseColumns(place, columns, made !== undefined, options) };
}
