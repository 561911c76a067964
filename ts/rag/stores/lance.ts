/** A table of a LanceDB folder on this machine, held at one version. */

import { statSync } from 'node:fs';
import { basename, dirname, resolve } from 'node:path';
import type { Table } from '@lancedb/lancedb';
import { InputError } from '../../base/errors.js';
import type { Parsed } from '../../base/schema.js';
import { firstFew } from '../../base/wording.js';
import { quoted } from '../../data/problems.js';
import { isUsable } from '../../metrics/vectors.js';
import { failureOf } from './checked.js';
import { loadClient, type Settings, settingsOf } from './client.js';
import { type Distance, LISTED, TABLE_OPTIONS } from './columns.js';
import { type Fields, isRecord, mayHoldImage } from './layout.js';
import { chooseAmong, firstRows, type Match, type Rows, storeOver } from './rows.js';
import type { StoreContext, StoreKind } from './store.js';

const SCHEME = /^\s*lance:/i;
const METRICS = { cosine: 'cosine', l2: 'l2', 'inner-product': 'dot', l1: undefined } as const;
/** How far down its own hits a stored vector's row may come. */
const OWN_RANK = 20;
const SETTINGS = ['nprobes', 'refine_factor', 'ef'];

type Options = Parsed<typeof TABLE_OPTIONS>;
type Column = Awaited<ReturnType<Table['schema']>>['fields'][number];

function addressOf(given: string): Settings & { readonly folder: string } {
  const [, path = '', query = ''] = /^(.*?)(?:\?([^/]*))?$/s.exec(given.replace(SCHEME, '')) ?? [];
  if (path === '' || /^[a-z][\w+.-]+:\/\//i.test(path))
    throw new InputError("--index: write lance:DIR, with a folder on this machine. Copy a remote table's files here.");
  return { ...settingsOf(query, [...SETTINGS, 'version']), folder: resolve(path) };
}

const identifier = (name: string): string => `\`${name.replaceAll('`', '``')}\``;

/** The SQL for a value of this Arrow type, unless it can be none. A text that is not plain goes in hexadecimal. */
function literalOf(type: string, value: string): string | undefined {
  if (/^(Uint|Int)\d/.test(type)) {
    const wrap = type.startsWith('U') ? BigInt.asUintN : BigInt.asIntN;
    return /^-?\d+$/.test(value) && wrap(Number(/\d+/.exec(type)), BigInt(value)) === BigInt(value) ? value : undefined;
  }
  if (type.startsWith('Float')) return /^-?\d+(\.\d+)?$/.test(value) ? value : undefined;
  if (type === 'Bool') return /^(true|false)$/i.test(value) ? value : undefined;
  return /^[\w .:/-]*$/.test(value) ? `'${value}'` : `CAST(X'${Buffer.from(value).toString('hex')}' AS string)`;
}

function conditionOf(place: string, columns: readonly Column[], { path, values }: Match): string {
  let [column, among] = [undefined as Column | undefined, columns];
  for (const name of path) {
    column = among.find((each) => each.name === name);
    among = column?.type.children ?? [];
  }
  if (!column || among.length > 0) {
    const inner = ({ name, type }: Column): string[] =>
      `${type}`.startsWith('Struct') ? type.children.map((each: Column) => `${name}.${each.name}`) : [name];
    throw new InputError(
      `${place}: there is no column ${quoted(path.at(-1) ?? '')} of single values. Give --where one of ${firstFew(columns.flatMap(inner).map(quoted), LISTED)}.`,
    );
  }
  const [type, name] = [`${column.type}`, path.map(identifier).join('.')];
  const literals = values.flatMap((value) => literalOf(type, value) ?? []);
  // A date, a decimal or the like is compared as LanceDB writes it.
  const compared = /^(Uint|Int\d|Float|Bool|(Large)?Utf8)/.test(type) ? name : `CAST(${name} AS string)`;
  return literals.length > 0 ? `${compared} IN (${literals.join(', ')})` : 'false';
}

/** Arrow's lists as arrays, and its rows and structs as plain objects. */
function plain(value: unknown): unknown {
  const json = ArrayBuffer.isView(value) ? undefined : (value as { toJSON?(): object } | null)?.toJSON?.();
  if (!isRecord(json)) return json ?? value;
  return Object.fromEntries(Object.entries(json).map(([name, each]) => [name, plain(each)]));
}

/** LanceDB takes the distance of the column's index, or L2 if it has none. Under another, the index is of no use. */
async function searchOf(table: Table, vector: string, wanted: Distance | undefined): Promise<[Distance, string?]> {
  // Otherwise an index's statistics hold every centroid, and LanceDB prints a warning about that.
  process.env.LANCE_INCLUDE_VECTOR_CENTROIDS ??= 'false';
  const index = (await table.listIndices()).find(({ columns }) => columns.includes(vector));
  const stats = index && (await table.indexStats(index.name));
  const served = stats?.distanceType === 'dot' ? 'inner-product' : (stats?.distanceType as Distance | undefined);
  const distance = wanted ?? served ?? 'l2';
  return distance === served ? [distance, stats?.indexType.toLowerCase()] : [distance];
}

async function rowsOf(name: string, table: Table, { numbers }: Settings, options: Options): Promise<Rows> {
  const { fields: columns } = await table.schema();
  const vectors = columns.filter(({ type }) => /^FixedSizeList\[\d+\]<Float/.test(`${type}`)).map((each) => each.name);
  const vector = chooseAmong(name, 'column of vectors', '--vector-column', vectors, options.vectorColumn);
  const [distance, index] = await searchOf(table, vector, options.distance);
  const metric = METRICS[distance];
  if (!metric) throw new InputError('--distance: LanceDB has no l1. Give cosine, l2 or inner-product.');
  const isWanted = ({ name, type }: Column): boolean =>
    /^\w*Binary/.test(`${type}`) ? mayHoldImage(name, options) : !/^\w*List/.test(`${type}`);
  const wanted = columns.filter(isWanted).map((each) => each.name);
  const conditionsOf = (matches: readonly Match[]): string[] => matches.map((each) => conditionOf(name, columns, each));
  const settings = SETTINGS.flatMap((setting) => (numbers[setting] ? `${setting} ${numbers[setting]}` : []));

  return {
    name,
    count: await table.countRows(),
    vectors: `${table.name}.${vector}`,
    distance,
    index: index && [index, ...settings].join(', '),
    searchesExactly: true,
    idField: columns.find((each) => each.name.toLowerCase() === 'id')?.name,
    async *pages({ matches, keys, vectors }) {
      const rowIds = keys?.flatMap((key) => literalOf('Uint64', key) ?? []);
      if (rowIds?.length === 0) return;
      const conditions = [...conditionsOf(matches), `${identifier(vector)} IS NOT NULL`];
      if (rowIds) conditions.push(`_rowid IN (${rowIds.join(', ')})`);
      const selected = new Map([...wanted, ...(vectors ? [vector] : [])].map((each) => [each, identifier(each)]));
      const query = table.query().where(conditions.join(' AND ')).select(selected).withRowId();
      for await (const batch of query) {
        yield batch.toArray().map((row) => {
          const { _rowid: key, [vector]: values, ...fields } = plain(row) as Fields;
          return { key: String(key), fields, vector: Array.isArray(values) ? Float32Array.from(values) : undefined };
        });
      }
    },
    async nearest(query, k, matches, exact) {
      const search = table.query().nearestTo(query).column(vector).distanceType(metric).limit(k);
      if (matches.length > 0) search.where(conditionsOf(matches).join(' AND '));
      if (exact || !index) search.bypassVectorIndex();
      if (numbers.nprobes) search.nprobes(numbers.nprobes);
      if (numbers.refine_factor) search.refineFactor(numbers.refine_factor);
      // HNSW refuses to find more than it looks at.
      if (numbers.ef) search.ef(Math.max(numbers.ef, k * (numbers.refine_factor ?? 1)));
      return (await search.select(['_distance']).withRowId().toArray()).map(({ _rowid }) => String(_rowid));
    },
    close: () => table.close(),
  };
}

/**
 * A client that is older than an index may misread it, and give unrelated rows with no error. However coarse an index
 * is, most stored vectors find their own rows through it.
 */
export async function checkIndex(rows: Rows): Promise<void> {
  const probes = await firstRows(rows, true);
  let lost = 0;
  for (const { key, vector } of probes) {
    const finds = async (exact: boolean): Promise<boolean> =>
      vector !== undefined && isUsable(vector) && (await rows.nearest(vector, OWN_RANK, [], exact)).includes(key);
    if (!(await finds(false)) && (await finds(true))) lost++;
  }
  if (2 * lost <= probes.length) return;
  throw new InputError(
    `${rows.name}: ${lost} of ${probes.length} stored vectors do not find themselves through its index, which a newer LanceDB may have built. Run: npm install @lancedb/lancedb@latest (on Node 20, @0.37). If your application fares no better, add --allow-mismatch.`,
  );
}

async function openTable(given: string, options: Options & StoreContext): Promise<Rows> {
  const address = addressOf(given);
  const place = `lance:${address.folder}`;
  // Connecting would make the folder.
  if (!statSync(address.folder, { throwIfNoEntry: false })?.isDirectory())
    throw new InputError(`${place}: there is no such folder. Name the one that your application connects to.`);
  const { connect } = await loadClient(place, 'LanceDB', '@lancedb/lancedb', () => import('@lancedb/lancedb'));
  const isTable = statSync(resolve(address.folder, '_versions'), { throwIfNoEntry: false }) !== undefined;
  let table: Table | undefined;
  try {
    // By default, some versions write a manifest into the folder on connecting.
    const namespaceClientProperties = { manifest_enabled: 'false' };
    const database = await connect(isTable ? dirname(address.folder) : address.folder, { namespaceClientProperties });
    const names = isTable ? [basename(address.folder, '.lance')] : await database.tableNames();
    table = await database.openTable(chooseAmong(place, 'table', '--table', names, options.table));
    // At a fixed version a table cannot be written to, and its rows keep their ids while others write.
    await table.checkout(address.numbers.version ?? (await table.version()));
    const rows = await rowsOf(`${place}, table ${table.name}`, table, address, options);
    if (rows.index && !options.allowMismatch) await checkIndex(rows);
    return rows;
  } catch (error) {
    table?.close();
    throw failureOf(place, 'opening the table', error);
  }
}

export const LANCE = {
  summary: 'a LanceDB table',
  addresses: 'lance:DIR',
  isPath: false,
  filters: true,
  options: TABLE_OPTIONS,
  recognises: (address) => SCHEME.test(address),
  nameOf: (address) => `lance:${addressOf(address).folder}`,
  open: async (address, own, context) =>
    storeOver(await openTable(address, { ...context, ...own }), { ...context, ...own }),
} satisfies StoreKind<typeof TABLE_OPTIONS>;
