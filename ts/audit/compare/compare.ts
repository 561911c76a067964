/** What changed between two finished runs: their settings, and their figures with paired intervals. */

import { setImmediate } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { Pins } from '../../base/schema.js';
import type { TaskOptions } from '../../base/task.js';
import { those } from '../../base/wording.js';
import {
  type Comparison,
  findingOf,
  type MetricChange,
  type RowChange,
  type RowId,
  type SettingChange,
} from '../../report/comparison.js';
import { differences } from '../fingerprints.js';
import { CLEAN, coveredBy, UNDEFENDED, WORST_CASE } from '../records.js';
import { hasMargins, marginChange, marginPairs } from './margins.js';
import { changeOf, openSides, pairsOf, rowKey, rowsOf, type Side, scorerOf } from './sides.js';
import type { StoredRun } from './stored-run.js';

/** The settings that only add rows, and so are not pinned. */
function rowSettings({ results: { config, rows } }: StoredRun): Pins {
  const defenses = new Set(rows.map(({ defense }) => defense).filter((name) => name !== UNDEFENDED));
  return {
    '--attack': config.attacks.toSorted().join(),
    '--defense': [...defenses].sort().join() || 'none',
    ...(defenses.size > 0 && { '--adaptive': rows.some(({ adaptive }) => adaptive) }),
    '--epsilon': config.epsilons.join(),
    '--steps': config.steps.join(),
    '--limit': config.limit ?? 'none',
    'the instruction set': config.instructionSet,
  };
}

/** A pin, with the name that the run gave the thing. */
function shown({ results: { config } }: StoredRun, name: string, pin: string): string {
  const models: Readonly<Record<string, string | undefined>> = {
    '--retriever': config.retriever,
    '--surrogate': config.surrogate,
  };
  if (name === '--group-by') return config.groupBy ?? pin;
  return models[name] ? `${models[name]} (${pin})` : pin;
}

/** Pins go by content, so a file that only moved is no change. */
function differingSettings(first: StoredRun, second: StoredRun): SettingChange[] {
  return differences({ ...first.pinned, ...rowSettings(first) }, { ...second.pinned, ...rowSettings(second) }).map(
    ({ name, a, b }) => {
      const [before, after] = [shown(first, name, a), shown(second, name, b)];
      return before === after ? { name, a, b } : { name, a: before, b: after };
    },
  );
}

async function compareRow(row: RowId, a: Side, b: Side, ids: readonly string[]): Promise<RowChange> {
  const [first, second] = [scorerOf(row, a), scorerOf(row, b)];
  const metrics: Record<string, MetricChange | null> = {};
  for (const measure of first.measures.filter(({ name }) => second.measures.some((other) => other.name === name))) {
    await setImmediate();
    const pairs = pairsOf(measure, first, second, ids);
    // To reject an attack is good, and to reject a clean image is not.
    const isHarm = measure.isHarm === true || (measure.name === 'rejected' && row.attack === CLEAN.attack);
    metrics[measure.name] = pairs.length === 0 ? null : changeOf(pairs, isHarm, a.results.config.seed);
  }
  return { ...row, metrics };
}

function warningsOf(a: Side, b: Side, ids: readonly string[], rows: readonly RowChange[]): string[] {
  const labels = ({ items }: Side, id: string) => {
    const { answers, gold, expected } = items.get(id)?.query ?? {};
    return { answers, gold, expected };
  };
  const relabelled = ids.filter((id) => !isDeepStrictEqual(labels(a, id), labels(b, id))).length;
  const covered = (row: RowId, side: Side) => new Set(side.trials.filter(coveredBy(row)).map((trial) => rowKey(trial)));
  return those(
    [!a.ks.some((k) => b.ks.includes(k)), 'The runs have no K in common, so retrieval is not compared.'],
    [
      hasMargins(a) !== hasMargins(b),
      `Only ${hasMargins(a) ? 'A' : 'B'} has margins. To compare them, audit the other anew with --metric margin.`,
    ],
    [hasMargins(a) && hasMargins(b) && a.ks[0] !== b.ks[0], 'The margins are of different K, and are not compared.'],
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
  const sides = await openSides(a, b, options);
  const { a: first, b: second, ids, counts } = sides;
  const isIn = (run: Side, row: RowId): boolean => run.results.rows.some((other) => rowKey(other) === rowKey(row));
  const shared = rowsOf(first).filter((row) => isIn(second, row));
  const rows: RowChange[] = [];
  for (const row of shared) {
    signal?.throwIfAborted();
    rows.push(await compareRow(row, first, second, ids));
    onProgress?.({ label: 'Comparing', done: rows.length, total: shared.length, unit: 'rows' });
  }
  const pairs = marginPairs(sides);
  const margin = pairs.length > 0 ? marginChange(pairs, first.results.config.seed) : undefined;
  return {
    finding: findingOf(rows, ids.length, margin),
    a: first.folder,
    b: second.folder,
    queries: counts,
    settings: differingSettings(first, second),
    rows,
    ...(margin && { margin }),
    onlyInA: rowsOf(first).filter((row) => !isIn(second, row)),
    onlyInB: rowsOf(second).filter((row) => !isIn(first, row)),
    warnings: warningsOf(first, second, ids, rows),
  };
}
