/** A stored run, as the audit's own scoring takes it. */

import { InputError } from '../../base/errors.js';
import type { Finished } from '../measures.js';
import { CLEAN, isDefended, recordFinder, type Trial, WORST_CASE } from '../records.js';
import { collect } from '../results.js';
import { AGAIN, type StoredRun } from './stored-run.js';

export interface Rescored {
  /** Each row that has records of its own, but for the undefended clean one. */
  readonly trials: readonly Trial[];
  readonly items: ReadonlyMap<string, Finished>;
  /** The values of K at which it can be scored. */
  readonly ks: readonly number[];
}

export function rescore(run: StoredRun, paired: readonly string[]): Rescored {
  const { folder, ids, log, results } = run;
  const trials = results.rows.filter(
    (row) => row.attack !== WORST_CASE && (row.attack !== CLEAN.attack || isDefended(row)),
  );
  const find = recordFinder(log);
  const lacking = ids.find((id) => [CLEAN, ...trials].some((trial) => !find(id, trial)));
  if (lacking !== undefined) {
    throw new InputError(
      `${folder}: this run is unfinished, since records.jsonl lacks a record of "${lacking}". ${AGAIN} to finish it.`,
    );
  }
  const queries = paired
    .flatMap((id) => run.audited.get(id) ?? [])
    .map((query) => ({ ...query, image: '', place: query.id }));
  return {
    trials,
    items: new Map(collect(queries, trials, log).map((item) => [item.query.id, item])),
    ks: results.config.k,
  };
}
