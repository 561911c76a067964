import { setImmediate } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { nonEmpty } from '../../base/options.js';
import type { TaskOptions } from '../../base/task.js';
import { pairedDifference } from '../../metrics/difference.js';
import type { Comparison, MetricChange, RowChange, RowId } from '../../report/comparison/types.js';
import { findingOf } from '../../report/comparison/wording.js';
import type { Finished, Measure } from '../measures.js';
import { CLEAN, isDefended, keyOf, type Trial, WORST_CASE } from '../records.js';
import { coveredBy, measuresOf, scoresOf } from '../results.js';
import { those } from '../wording.js';
import { pairQueries } from './pairing.js';
import { type Rescored, rescore } from './rescore.js';
import { differingSettings } from './settings.js';
import { readRun, type StoredRun, sameQueryFile } from './stored-run.js';

type Side = StoredRun & Rescored;

/** A worst case's steps are only the largest among its attacks. */
function rowKey(row: Trial): string {
  return keyOf('', row.attack === WORST_CASE ? { ...row, steps: 0 } : row);
}

function rowsOf({ results }: StoredRun): RowId[] {
  return results.rows.map(({ queries: _, ...row }) => row);
}

/** Where the records that a row rests on lie among a query's `attacked`. The undefended clean row has none there. */
function placesOf(row: Trial, { trials }: Side): number[] {
  const key = rowKey(row);
  const counts = row.attack === WORST_CASE ? coveredBy(row) : (trial: Trial) => rowKey(trial) === key;
  return trials.flatMap((trial, place) => (counts(trial) ? [place] : []));
}

/** The row's measures in one run, and a query's score by any of them. */
function scorerOf(row: Trial, side: Side) {
  const isBare = row.attack === CLEAN.attack && !isDefended(row);
  const places = placesOf(row, side);
  const pick = ({ clean, attacked }: Finished) => (isBare ? [clean] : places.flatMap((place) => attacked[place] ?? []));
  return {
    measures: measuresOf(isBare ? CLEAN : row, [...side.items.values()], { ...side.results.config, k: side.ks }),
    score(measure: Measure, id: string): number | undefined {
      const item = side.items.get(id);
      return item && scoresOf(measure, item, pick(item))?.value;
    },
  };
}

async function compareRow(row: RowId, a: Side, b: Side, ids: readonly string[]): Promise<RowChange> {
  const [first, second] = [scorerOf(row, a), scorerOf(row, b)];
  const metrics: Record<string, MetricChange | null> = {};
  for (const measure of first.measures.filter(({ name }) => second.measures.some((other) => other.name === name))) {
    await setImmediate();
    const pairs = ids.flatMap((id): [number, number][] => {
      const [before, after] = [first.score(measure, id), second.score(measure, id)];
      return before === undefined || after === undefined ? [] : [[before, after]];
    });
    // To reject an attack is good, and to reject a clean picture is not.
    const isHarm = measure.isHarm === true || (measure.isShare === true && row.attack === CLEAN.attack);
    metrics[measure.name] = pairs.length === 0 ? null : changeOf(pairs, isHarm, a.results.config.seed);
  }
  return { ...row, metrics };
}

function changeOf(pairs: readonly [number, number][], isHarm: boolean, seed: number): MetricChange {
  const difference = pairedDifference(pairs, seed);
  const [rose, fell] = [difference.low > 0, difference.high < 0];
  const change = !rose && !fell ? 'within' : rose === isHarm ? 'worse' : 'better';
  return { queries: pairs.length, ...difference, change };
}

function warningsOf(a: Side, b: Side, ids: readonly string[], rows: readonly RowChange[]): string[] {
  const labels = ({ items }: Side, id: string) => {
    const { answers, gold, expected } = items.get(id)?.query ?? {};
    return { answers, gold, expected };
  };
  const areWhole = a.isWhole && b.isWhole;
  const relabelled = areWhole ? ids.filter((id) => !isDeepStrictEqual(labels(a, id), labels(b, id))).length : 0;
  const covered = (row: RowId, side: Side) => new Set(side.trials.filter(coveredBy(row)).map((trial) => rowKey(trial)));
  const remedy = 'To mend that, run its audit command again, which attacks nothing anew.';
  const early = 'A run from an earlier version did not keep its queries';
  return those(
    [!areWhole && !sameQueryFile(a, b), `${early}, so they are matched by id and image alone. ${remedy}`],
    [
      !areWhole && [a, b].every(({ results }) => results.config.generator !== 'none'),
      `${early}, so answers cannot be scored by vqa or em. ${remedy}`,
    ],
    [
      [a, b].some(({ ks, results }) => ks.length < results.config.k.length),
      `${early}, so only its first K is compared. ${remedy}`,
    ],
    [!a.ks.some((k) => b.ks.includes(k)), 'The runs have no K in common, so retrieval is not compared.'],
    [relabelled > 0, `The labels differ for ${relabelled} of the paired queries, and each run is scored by its own.`],
    [
      a.results.unlabelled + b.results.unlabelled > 0,
      "A query with no labels is scored against its own run's clean top K, so a change in that is not seen.",
    ],
    [
      rows.some((row) => row.attack === WORST_CASE && !isDeepStrictEqual(covered(row, a), covered(row, b))),
      'worst-case covers other attacks or steps in A than in B, which alone can move it.',
    ],
    [
      rows.some(({ metrics }) =>
        Object.entries(metrics).some(([key, metric]) => key.startsWith('recall') && metric?.queries !== ids.length),
      ),
      'An attack failed on some queries. They are left out of its row in both runs, and are no evidence of safety.',
    ],
  );
}

/** What changed from the run in folder `a` to that in `b`, over the queries that both have. It writes nothing. */
export async function compareRuns(a: string, b: string, options: TaskOptions = {}): Promise<Comparison> {
  const { signal, onProgress } = options;
  const [runA, runB] = [await readRun(nonEmpty('a', a), signal), await readRun(nonEmpty('b', b), signal)];
  const { ids, counts } = await pairQueries(runA, runB, options);
  const first: Side = { ...runA, ...rescore(runA, runB, ids) };
  const second: Side = { ...runB, ...rescore(runB, runA, ids) };
  const isIn = (run: StoredRun, row: RowId): boolean => run.results.rows.some((other) => rowKey(other) === rowKey(row));
  const shared = rowsOf(runA).filter((row) => isIn(runB, row));
  const rows: RowChange[] = [];
  for (const row of shared) {
    signal?.throwIfAborted();
    rows.push(await compareRow(row, first, second, ids));
    onProgress?.({ label: 'Comparing', done: rows.length, total: shared.length, unit: 'rows' });
  }
  return {
    finding: findingOf(rows, ids.length),
    a: runA.folder,
    b: runB.folder,
    queries: counts,
    settings: differingSettings(runA, runB),
    rows,
    onlyInA: rowsOf(runA).filter((row) => !isIn(runB, row)),
    onlyInB: rowsOf(runB).filter((row) => !isIn(runA, row)),
    warnings: warningsOf(first, second, ids, rows),
  };
}
