/** From the log to the rows of the results. */
import { setImmediate } from 'node:timers/promises';
import { at, sum } from '../base/arrays.js';
import type { Query } from '../data/queries.js';
import { estimate } from '../metrics/interval.js';
import { medianRank } from '../metrics/median.js';
import { precisionAt, recallAt } from '../metrics/retrieval.js';
import { isLabelled } from '../rag/relevance.js';
import type { Metric, Row, Summary } from '../report/types.js';
import { type AuditRecord, CLEAN, recordFinder, type Trial } from './records.js';

/** One query's records, in the order of the trials. */
export interface Finished {
  readonly query: Query;
  readonly clean: AuditRecord;
  readonly attacked: readonly AuditRecord[];
}

const METRICS = { recall: recallAt, precision: precisionAt };

/** The log may hold more, from a run with other attacks or a higher limit. */
export function collect(queries: readonly Query[], trials: readonly Trial[], log: readonly AuditRecord[]): Finished[] {
  const find = recordFinder(log);
  return queries.map((query) => {
    const [clean, ...attacked] = [CLEAN, ...trials].flatMap((trial) => find(query.id, trial) ?? []);
    if (!clean || attacked.length < trials.length) throw new Error(`The log lacks a record of "${query.id}".`);
    return { query, clean, attacked };
  });
}

function positivesAt({ query, clean }: Finished, record: AuditRecord, k: number): readonly boolean[] {
  const truth = clean.retrieved.slice(0, k);
  return isLabelled(query) ? record.positive : record.retrieved.map((id) => truth.includes(id));
}

async function rowOf(
  trial: Trial,
  all: readonly Finished[],
  pick: (item: Finished) => AuditRecord,
  ks: readonly number[],
  seed: number,
): Promise<Row> {
  // A failed attack shows nothing either way, so its query leaves the clean side of the comparison too.
  const scored = all.filter((item) => !pick(item).failure);
  const metrics: Record<string, Metric> = {};
  for (const k of ks) {
    for (const [name, measure] of Object.entries(METRICS)) {
      await setImmediate();
      const values = scored.map((item) => measure(positivesAt(item, pick(item), k), k));
      const clean = scored.map((item) => measure(positivesAt(item, item.clean, k), k));
      metrics[`${name}@${k}`] = estimate(values, trial === CLEAN ? undefined : clean, seed);
    }
  }
  return {
    attack: trial.attack,
    defense: 'none',
    adaptive: false,
    epsilon: trial.epsilon,
    steps: trial.steps,
    queries: all.length,
    failed: all.length - scored.length,
    seconds: sum(all.map((item) => pick(item).seconds)),
    gradients: sum(all.map((item) => pick(item).gradients)) / all.length,
    medianRank: medianRank(scored.map((item) => pick(item).rank)),
    metrics,
  };
}

export async function rowsOf(
  all: readonly Finished[],
  trials: readonly Trial[],
  ks: readonly number[],
  seed: number,
): Promise<Row[]> {
  const rows = [await rowOf(CLEAN, all, (item) => item.clean, ks, seed)];
  for (const [place, trial] of trials.entries())
    rows.push(await rowOf(trial, all, (item) => at(item.attacked, place), ks, seed));
  return rows;
}

export function smallestEpsilonOf({ attacked }: Finished): number | null | undefined {
  return attacked.findLast((record) => record.smallestEpsilon !== undefined)?.smallestEpsilon;
}

export function countSmallest(all: readonly Finished[]): Summary['smallestEpsilons'] {
  const found = all.map(smallestEpsilonOf).filter((epsilon) => epsilon !== undefined);
  return [...new Set(found)]
    .sort((a, b) => (a ?? 256) - (b ?? 256))
    .map((epsilon) => ({ epsilon, queries: found.filter((each) => each === epsilon).length }));
}
