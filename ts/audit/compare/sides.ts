/** Two runs, opened so that any row of each can be scored on the queries that they share. */
import { join } from 'node:path';
import { InputError } from '../../base/errors.js';
import { nonEmpty } from '../../base/options.js';
import type { TaskOptions } from '../../base/task.js';
import { decodeImage } from '../../image/decode.js';
import { pairedDifference } from '../../metrics/statistics.js';
import type { Comparison, MetricChange, RowId } from '../../report/comparison.js';
import { sha256File } from '../../store/checksum.js';
import { type Finished, type Measure, measuresOf, scoresOf } from '../measures.js';
import {
  type AuditRecord,
  CLEAN,
  coveredBy,
  imagePath,
  isDefended,
  keyOf,
  recordFinder,
  type Trial,
  WORST_CASE,
} from '../records.js';
import { collect } from '../results.js';
import { AGAIN, readRun, type StoredRun, sameQueryFile } from './stored-run.js';

/** By the saved clean images. An encoder's other version writes the same pixels as other bytes. */
async function sameSavedPixels(id: string, a: StoredRun, b: StoredRun): Promise<boolean> {
  const [first, second] = [join(a.folder, imagePath(id, CLEAN)), join(b.folder, imagePath(id, CLEAN))];
  if ((await sha256File(first)) === (await sha256File(second))) return true;
  const [x, y] = await Promise.all([decodeImage(first), decodeImage(second)]);
  return x.width === y.width && Buffer.compare(x.data, y.data) === 0;
}

async function isSame(id: string, a: StoredRun, b: StoredRun): Promise<boolean> {
  if (sameQueryFile(a, b)) return true;
  const [first, second] = [a.audited.get(id), b.audited.get(id)];
  if (first?.question !== second?.question) return false;
  if (first?.imageSha256 === second?.imageSha256) return true;
  return sameSavedPixels(id, a, b).catch((error: unknown) => {
    // A run is often kept without its images, and then the digests have the last word.
    if (error instanceof InputError) return false;
    throw error;
  });
}

/** The ids of the queries with the same image and question in both runs, and a count of each kind. */
async function pairQueries(
  a: StoredRun,
  b: StoredRun,
  { signal, onProgress }: TaskOptions,
): Promise<{ ids: string[]; counts: Comparison['queries'] }> {
  const inB = new Set(b.ids);
  const shared = a.ids.filter((id) => inB.has(id));
  const ids: string[] = [];
  for (const [place, id] of shared.entries()) {
    signal?.throwIfAborted();
    if (await isSame(id, a, b)) ids.push(id);
    onProgress?.({ label: 'Matching queries', done: place + 1, total: shared.length, unit: 'queries' });
  }
  if (ids.length === 0) {
    const cause = shared.length === 0 ? 'no id is in both' : 'each id that is in both has another image or question';
    throw new InputError(
      `${a.folder} and ${b.folder} have no query in common: ${cause}. Audit the same queries in both.`,
    );
  }
  const [onlyInA, onlyInB] = [a.ids.length - shared.length, b.ids.length - shared.length];
  return { ids, counts: { paired: ids.length, onlyInA, onlyInB, altered: shared.length - ids.length } };
}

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

/** A typed search's id may be its line's number, which a new line shifts. So `a`'s take the ids of `b`'s with the same words. */
function alignTyped(a: StoredRun, b: StoredRun): StoredRun {
  const typedIn = ({ audited }: StoredRun) => [...audited.values()].filter(({ imageSha256 }) => imageSha256 === '');
  if (sameQueryFile(a, b) || typedIn(a).length === 0) return a;
  const free = new Map<string, string[]>();
  for (const { id, question } of typedIn(b)) if (!free.get(question)?.push(id)) free.set(question, [id]);
  const renamed = new Map(typedIn(a).map(({ id, question }) => [id, free.get(question)?.shift() ?? `\0${id}`]));
  const taken = new Set(renamed.values());
  const idOf = (id: string): string => renamed.get(id) ?? (taken.has(id) ? `\0${id}` : id);
  return {
    ...a,
    ids: a.ids.map(idOf),
    log: a.log.map((record) => ({ ...record, id: idOf(record.id) })),
    audited: new Map([...a.audited.values()].map((query) => [idOf(query.id), { ...query, id: idOf(query.id) }])),
  };
}

export async function pairSides(earlier: StoredRun, b: StoredRun, options: TaskOptions): Promise<Sides> {
  const a = alignTyped(earlier, b);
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
