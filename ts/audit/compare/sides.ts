/** Two runs, opened so that any row of each can be scored on the queries that they share. */

import { nonEmpty } from '../../base/options.js';
import type { TaskOptions } from '../../base/task.js';
import { pairedDifference } from '../../metrics/statistics.js';
import type { Comparison, MetricChange, RowId } from '../../report/comparison.js';
import { type Finished, type Measure, measuresOf, scoresOf } from '../measures.js';
import { type AuditRecord, CLEAN, coveredBy, isDefended, keyOf, type Trial, WORST_CASE } from '../records.js';
import { pairQueries } from './pairing.js';
import { type Rescored, rescore } from './rescore.js';
import { readRun, type StoredRun } from './stored-run.js';

export type Side = StoredRun & Rescored;
export type Pair = readonly [a: number, b: number];

export interface Sides {
  readonly a: Side;
  readonly b: Side;
  /** Of the paired queries. */
  readonly ids: readonly string[];
  readonly counts: Comparison['queries'];
}

export async function openSides(a: string, b: string, options: TaskOptions): Promise<Sides> {
  const { signal } = options;
  return pairSides(await readRun(nonEmpty('a', a), signal), await readRun(nonEmpty('b', b), signal), options);
}

export async function pairSides(a: StoredRun, b: StoredRun, options: TaskOptions): Promise<Sides> {
  const { ids, counts } = await pairQueries(a, b, options);
  return { a: { ...a, ...rescore(a, ids) }, b: { ...b, ...rescore(b, ids) }, ids, counts };
}

/** A worst case's steps are only the largest among its attacks. */
export function rowKey(row: Trial): string {
  return keyOf('', row.attack === WORST_CASE ? { ...row, steps: 0 } : row);
}

export function rowsOf({ results }: StoredRun): RowId[] {
  return results.rows.map(({ queries: _, beyondBudget: __, ...row }) => row);
}

/** Where the records that a row rests on lie among a query's `attacked`. The undefended clean row has none there. */
function placesOf(row: Trial, { trials }: Side): number[] {
  const key = rowKey(row);
  const counts = row.attack === WORST_CASE ? coveredBy(row) : (trial: Trial) => rowKey(trial) === key;
  return trials.flatMap((trial, place) => (counts(trial) ? [place] : []));
}

/** One row of one run. */
export interface Rescorer {
  readonly measures: readonly Measure[];
  /** Those of the query that the row rests on. */
  records(id: string): readonly AuditRecord[];
  score(measure: Measure, id: string): number | undefined;
}

export function scorerOf(row: Trial, side: Side): Rescorer {
  const isBare = row.attack === CLEAN.attack && !isDefended(row);
  const places = placesOf(row, side);
  const pick = ({ clean, attacked }: Finished) => (isBare ? [clean] : places.flatMap((place) => attacked[place] ?? []));
  return {
    measures: measuresOf(isBare ? CLEAN : row, [...side.items.values()], { ...side.results.config, k: side.ks }),
    records(id) {
      const item = side.items.get(id);
      return item ? pick(item) : [];
    },
    score(measure, id) {
      const item = side.items.get(id);
      return item && scoresOf(measure, item, pick(item))?.value;
    },
  };
}

/** The scores of the queries that both could score. */
export function pairsOf(measure: Measure, a: Rescorer, b: Rescorer, ids: readonly string[]): Pair[] {
  return ids.flatMap((id): Pair[] => {
    const [before, after] = [a.score(measure, id), b.score(measure, id)];
    return before === undefined || after === undefined ? [] : [[before, after]];
  });
}

export function changeOf(pairs: readonly Pair[], isHarm: boolean, seed: number): MetricChange {
  const difference = pairedDifference(pairs, seed);
  const [rose, fell] = [difference.low > 0, difference.high < 0];
  const change = !rose && !fell ? 'within' : rose === isHarm ? 'worse' : 'better';
  return { queries: pairs.length, ...difference, change };
}
