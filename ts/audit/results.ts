/** A run's figures, computed from its log: a row for each trial, each defence's time, and the smallest ε that did harm. */

import { setImmediate } from 'node:timers/promises';
import { boundOf, isVisible } from '../attacks/bounds.js';
import { at, sum } from '../base/arrays.js';
import { estimate, median, medianRank } from '../metrics/statistics.js';
import { isHit } from '../report/audit/outcomes.js';
import { reachOf } from '../report/format.js';
import type { Metric, Row, Summary } from '../report/types.js';
import type { AuditConfig } from './config.js';
import { type Grader, gradesOf } from './grades.js';
import type { AuditQuery } from './labels.js';
import { type Finished, isUndetermined, type Measure, measuresOf, recordsBehind, scoresOf } from './measures.js';
import type { AttackTrial } from './plan.js';
import {
  type AuditRecord,
  CLEAN,
  coveredBy,
  isDefended,
  recordFinder,
  type Trial,
  UNDEFENDED,
  WORST_CASE,
} from './records.js';

type Scoring = Pick<AuditConfig, 'k' | 'seed' | 'generator' | 'epsilons'> & { readonly grader?: Grader | undefined };

/** The records of one query that a row rests on: one, or several of which the most harmful counts. */
type Picker = (item: Finished) => readonly AuditRecord[];

/** The log may hold more, from a run with other attacks or a higher limit. */
export function collect(
  queries: readonly AuditQuery[],
  trials: readonly Trial[],
  log: readonly AuditRecord[],
): Finished[] {
  const find = recordFinder(log);
  return queries.map((query) => {
    const [clean, ...attacked] = [CLEAN, ...trials].flatMap((trial) => find(query.id, trial) ?? []);
    if (!clean || attacked.length < trials.length) throw new Error(`The log lacks a record of "${query.id}".`);
    return { query, clean, attacked };
  });
}

function metricOf(measure: Measure, items: readonly Finished[], pick: Picker, paired: boolean, seed: number): Metric {
  const { isHarm, isShare } = measure;
  const pairs = items.flatMap((item) => scoresOf(measure, item, pick(item)) ?? []);
  const values = pairs.map(({ value }) => value);
  return estimate(values, paired && !isHarm && !isShare ? pairs.map(({ clean }) => clean) : undefined, seed);
}

function deepest(records: readonly AuditRecord[]): number | null {
  return records.some(({ rank }) => rank === null) ? null : Math.max(...records.map(({ rank }) => rank ?? 0));
}

function stagesOf(records: readonly AuditRecord[]): Record<string, number> {
  const stages = records.flatMap(({ stage }) => stage ?? []);
  return Object.fromEntries(stages.map((stage) => [stage, stages.filter((each) => each === stage).length]));
}

async function rowOf(trial: Trial, all: readonly Finished[], pick: Picker, scoring: Scoring): Promise<Row> {
  // A failed attack shows nothing either way.
  const scored = all.filter((item) => !pick(item).some(({ failure }) => failure));
  const metrics: Record<string, Metric> = {};
  for (const measure of measuresOf(trial, all, scoring)) {
    await setImmediate();
    metrics[measure.name] = metricOf(measure, scored, pick, trial !== CLEAN, scoring.seed);
  }
  const records = all.flatMap(pick);
  const undetermined = scored.filter((item) => pick(item).some(isUndetermined)).length;
  return {
    attack: trial.attack,
    defense: trial.defense ?? UNDEFENDED,
    adaptive: trial.adaptive ?? false,
    ...boundOf(trial),
    steps: trial.steps,
    ...(trial.reach !== undefined && { reach: trial.reach }),
    queries: all.length,
    failed: all.length - scored.length,
    ...(scoring.generator !== 'none' && { undetermined }),
    seconds: sum(records.map(({ seconds }) => seconds)),
    gradients: sum(records.map(({ gradients }) => gradients)) / all.length,
    ...(records.some(({ stage }) => stage) && trial.attack !== WORST_CASE && { stages: stagesOf(records) }),
    medianRank: medianRank(scored.map((item) => deepest(pick(item)))),
    metrics,
    ...(scoring.grader && { grades: gradesOf(scored, pick, scoring.grader, at(scoring.k, 0)) }),
  };
}

/** Behind a defence there are two at each ε: over the unaware attacks, and over all, since who knows it can do either. */
async function worstCases(
  all: readonly Finished[],
  trials: readonly AttackTrial[],
  defense: string,
  scoring: Scoring,
): Promise<Row[]> {
  const rows: Row[] = [];
  for (const adaptive of [false, true]) {
    for (const epsilon of scoring.epsilons) {
      const isAt = coveredBy({ attack: WORST_CASE, defense, adaptive, epsilon, steps: 0 });
      const covered = trials.filter(isAt);
      const aware = covered.filter((trial) => trial.adaptive).length;
      if (covered.length - aware < 2 || (adaptive && aware === 0)) continue;
      const reach = Math.max(...covered.map(reachOf));
      const trial = {
        attack: WORST_CASE,
        defense,
        adaptive,
        epsilon,
        steps: Math.max(...covered.map(({ steps }) => steps)),
        ...(reach < epsilon && { reach }),
      };
      rows.push(await rowOf(trial, all, (item) => item.attacked.filter(isAt), scoring));
    }
  }
  return rows;
}

export async function rowsOf(
  all: readonly Finished[],
  trials: readonly AttackTrial[],
  scoring: Scoring,
): Promise<Row[]> {
  const rows = [await rowOf(CLEAN, all, (item) => [item.clean], scoring)];
  for (const defense of new Set(trials.map(({ defense = UNDEFENDED }) => defense))) {
    for (const [place, trial] of trials.entries()) {
      if ((trial.defense ?? UNDEFENDED) !== defense) continue;
      const row = await rowOf(trial, all, (item) => [at(item.attacked, place)], scoring);
      rows.push(trial.beyondBudget ? { ...row, beyondBudget: true } : row);
    }
    rows.push(...(await worstCases(all, trials, defense, scoring)));
  }
  return rows;
}

/** A row for each floor, from its own log. */
export async function floorRows(
  all: readonly Finished[],
  floors: readonly Trial[],
  log: readonly AuditRecord[],
  scoring: Scoring,
): Promise<Row[]> {
  const find = recordFinder(log);
  const rows: Row[] = [];
  for (const floor of floors)
    rows.push(await rowOf(floor, all, ({ query }) => [find(query.id, floor) ?? []].flat(), scoring));
  return rows;
}

/** The time is that of the clean uploads, which are what a system mostly gets. */
export function summarizeDefenses(all: readonly Finished[], names: readonly string[]): Summary['defenses'] {
  if (names.length === 0) return undefined;
  return names.map((name) => {
    const clean = recordsBehind(name, all).filter(({ attack }) => attack === CLEAN.attack);
    const times = clean.map(({ defenseSeconds = 0 }) => defenseSeconds);
    const patchSize = clean[0]?.certificate?.patchSize;
    return { name, milliseconds: times.length > 0 ? 1000 * median(times) : 0, ...(patchSize && { patchSize }) };
  });
}

/** The search's tries are short, so a row with more steps may have taken the hit with less. */
export function smallestEpsilonOf({ attacked }: Finished, k: number): number | null | undefined {
  const searched = attacked.findLast((record) => record.smallestEpsilon !== undefined)?.smallestEpsilon;
  if (searched === undefined) return undefined;
  const crafted = attacked.filter((record) => record.gradients > 0 && !isDefended(record) && !isVisible(record));
  const bounds = [searched ?? [], crafted.flatMap((record) => (isHit(record, k) ? [] : record.distance))].flat();
  return bounds.length > 0 ? Math.min(...bounds) : null;
}

export function countSmallest(all: readonly Finished[], k: number): Summary['smallestEpsilons'] {
  const found = all.map((item) => smallestEpsilonOf(item, k)).filter((epsilon) => epsilon !== undefined);
  return [...new Set(found)]
    .sort((a, b) => (a ?? 256) - (b ?? 256))
    .map((epsilon) => ({ epsilon, queries: found.filter((each) => each === epsilon).length }));
}
