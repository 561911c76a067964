/** A stored run, as the audit's own scoring takes it. */
import { at } from '../../base/arrays.js';
import { InputError } from '../../base/errors.js';
import type { Audited } from '../audited.js';
import type { AuditQuery } from '../labels.js';
import type { Finished } from '../measures.js';
import { CLEAN, isDefended, recordFinder, type Trial, WORST_CASE } from '../records.js';
import { collect } from '../results.js';
import { AGAIN, type StoredRun, sameQueryFile } from './stored-run.js';

export interface Rescored {
  /** Each row that has records of its own, but for the undefended clean one. */
  readonly trials: readonly Trial[];
  readonly items: ReadonlyMap<string, Finished>;
  /** The values of K at which it can be scored. */
  readonly ks: readonly number[];
  /** Whether its queries' questions and answers are known. */
  readonly isWhole: boolean;
}

type Labels = Pick<Audited, 'question' | 'answers' | 'gold' | 'expected'>;

const NO_LABELS: Labels = { question: '', answers: [], gold: [], expected: { answers: [] } };
/** Scoring asks only whether a query has labels. Which passages were right is in the records. */
const SOME_LABELS: Labels = { ...NO_LABELS, gold: [''] };

function queryOf(id: string, { question, answers, gold, expected }: Labels): AuditQuery {
  return { id, question, answers, gold, expected, image: '', place: id };
}

/** With no labels, the right passages in every record are just those of the clean top K. */
function looksUnlabelled({ clean, attacked }: Finished, k: number): boolean {
  const top = clean.retrieved.slice(0, k);
  return [clean, ...attacked].every(({ retrieved, positive }) =>
    retrieved.every((id, place) => positive[place] === top.includes(id)),
  );
}

/** A run that did not keep its labels borrows those of the `other`, if both read the same file. */
export function rescore(run: StoredRun, other: StoredRun, paired: readonly string[]): Rescored {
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
  const byId = (items: readonly Finished[]) => new Map(items.map((item) => [item.query.id, item]));
  const ks = results.config.k;
  const kept = run.audited ?? (sameQueryFile(run, other) ? other.audited : undefined);
  if (kept) {
    const queries = paired.map((id) => queryOf(id, kept.get(id) ?? NO_LABELS));
    return { trials, items: byId(collect(queries, trials, log)), ks, isWhole: true };
  }

  const items = collect(
    ids.map((id) => queryOf(id, SOME_LABELS)),
    trials,
    log,
  );
  const bare = new Set(results.unlabelled > 0 ? items.filter((item) => looksUnlabelled(item, at(ks, 0))) : []);
  const guessed = items.map((item) => (bare.has(item) ? { ...item, query: queryOf(item.query.id, NO_LABELS) } : item));
  // A labelled query that looks like the others scores the same either way at the first K, but not beyond it.
  return { trials, items: byId(guessed), ks: bare.size === results.unlabelled ? ks : ks.slice(0, 1), isWhole: false };
}
