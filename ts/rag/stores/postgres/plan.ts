/** How a table is searched: which distance, and through which index. The planner is asked, so views work too. */

import { DISTANCES, type Distance } from '../columns.js';
import { type Condition, conditionsSql } from './conditions.js';
import { type Ask, identifier } from './database.js';
import type { TableOptions } from './options.js';
import type { Table } from './table.js';

const OPERATORS: Record<Distance, string> = { cosine: '<=>', l2: '<->', 'inner-product': '<#>', l1: '<+>' };

/** On a small table the planner would scan, and might change its mind in mid-audit. */
export const THROUGH_INDEX = ['enable_seqscan = off', 'jit = off'];

/** SQL that compares the vector in `column` with the vector `$1`. */
type Measure = (column: string) => string;

export interface Plan {
  readonly distance: Distance;
  readonly order: Measure;
  /** The cosine. */
  readonly score: Measure;
  /** `effort` is the setting that says how widely the index is searched. */
  readonly index: { readonly method: string; readonly effort: string | undefined } | undefined;
  /** Whether rows are dropped after the index has chosen them, by `--where`, a view or a policy. */
  readonly filtered: boolean;
  readonly mostHits: number | undefined;
  /** Settings under which the index gives as many rows as are asked for, if this pgvector has them. */
  readonly widened: readonly string[] | undefined;
}

interface Node {
  readonly 'Index Name'?: string;
  readonly 'Order By'?: string;
  readonly Filter?: string;
  readonly 'Join Type'?: string;
  readonly Plans?: readonly Node[];
}

function indexIn(node: Node): string | undefined {
  return node['Order By'] ? node['Index Name'] : node.Plans?.map(indexIn).find(Boolean);
}

function dropsRows(node: Node): boolean {
  return node.Filter !== undefined || node['Join Type'] !== undefined || (node.Plans ?? []).some(dropsRows);
}

function isAtLeast({ extension }: Table, minor: number): boolean {
  const [major = 0, found = 0] = extension.version.split('.').map(Number);
  return major > 0 || found >= minor;
}

/** With `cast`, as an index on an expression needs it. */
function distanceOf({ extension, vector }: Table, distance: Distance, cast?: string): Measure {
  const schema = identifier(extension.schema);
  return (column) =>
    `${column}${cast ? `::${schema}.${cast}` : ''} OPERATOR(${schema}.${OPERATORS[distance]}) $1::text::${schema}.${cast ?? vector.type}`;
}

interface Served {
  readonly distance: Distance;
  readonly order: Measure;
  readonly method: string;
  readonly filtered: boolean;
}

/** The distances that an index serves. */
async function servedBy(ask: Ask, table: Table, conditions: readonly Condition[]): Promise<Served[]> {
  const from = (values: unknown[]): string =>
    `FROM ${identifier(table.schema, table.name)} t WHERE ${conditionsSql(conditions, values)}`;
  const column = `t.${identifier(table.vector.name)}`;
  const wanted: unknown[] = [];
  const [row] = await ask<{ vector: string }>(
    `SELECT ${column}::text AS vector ${from(wanted)} AND ${column} IS NOT NULL LIMIT 1`,
    wanted,
  );
  if (!row) return [];
  const dimensions = row.vector.split(',').length;
  const types = isAtLeast(table, 7) ? ['vector', 'halfvec'] : ['vector'];
  const served = [];
  for (const distance of DISTANCES.filter((each) => each !== 'l1' || isAtLeast(table, 7))) {
    for (const cast of [undefined, ...types.map((type) => `${type}(${dimensions})`)]) {
      const order = distanceOf(table, distance, cast);
      const values = [row.vector];
      const [plan] = await ask<{ 'QUERY PLAN': [{ Plan: Node }] }>(
        `EXPLAIN (FORMAT JSON) SELECT ${from(values)} ORDER BY ${order(column)} LIMIT 1`,
        values,
      );
      const top = plan?.['QUERY PLAN'][0].Plan ?? {};
      const name = indexIn(top);
      if (name === undefined) continue;
      const [{ method = 'index' } = {}] = await ask<{ method: string }>(
        'SELECT a.amname AS method FROM pg_class c JOIN pg_am a ON a.oid = c.relam WHERE c.relname = $1',
        [name],
      );
      served.push({ distance, order, method, filtered: dropsRows(top) });
      break;
    }
  }
  return served;
}

/** `ask` must be under `THROUGH_INDEX`. */
export async function planSearch(
  ask: Ask,
  table: Table,
  conditions: readonly Condition[],
  place: string,
  options: TableOptions,
): Promise<Plan> {
  const served = await servedBy(ask, table, conditions);
  // The planner may find a few rows by the filter's own index. The vectors' index still tells the distance.
  const usual = served[0] ?? (conditions.length > 0 ? (await servedBy(ask, table, []))[0] : undefined);
  const distance = options.distance ?? usual?.distance ?? 'cosine';
  const chosen = served.find((each) => each.distance === distance);
  const others = served.filter((each) => each !== chosen).map((each) => each.distance);
  if (others.length > 0 && !(chosen && options.distance)) {
    options.onNotice?.(
      `${place}: searching by ${distance}${chosen ? '' : ', with no index'}, though an index serves ${others.join(' and ')}. Choose with --distance.`,
    );
  }
  const score: Measure = (column) => `1 - (${distanceOf(table, 'cosine')(column)})`;
  const exact = { distance, score, filtered: false, mostHits: undefined, widened: undefined };
  if (!chosen) return { ...exact, order: distanceOf(table, distance), index: undefined };

  const { method, order, filtered } = chosen;
  const setting = async (name: string): Promise<string | undefined> =>
    (await ask<{ value: string | null }>('SELECT current_setting($1, true) AS value', [`${method}.${name}`]))[0]
      ?.value ?? undefined;
  const knob = method === 'hnsw' ? 'ef_search' : 'probes';
  const [effort, iterative] = [await setting(knob), await setting('iterative_scan')];
  const goesOn = iterative !== undefined && iterative !== 'off';
  const wider = { hnsw: 1000, ivfflat: Math.max(32, Number(effort)) }[method];
  return {
    ...exact,
    order,
    index: { method, effort: effort && `${method}.${knob} ${effort}${goesOn ? `, ${iterative}` : ''}` },
    filtered,
    mostHits: method === 'hnsw' && effort && !goesOn && !filtered ? Number(effort) : undefined,
    widened:
      wider && isAtLeast(table, 8)
        ? [...THROUGH_INDEX, `${method}.${knob} = ${wider}`, `${method}.iterative_scan = relaxed_order`]
        : undefined,
  };
}
