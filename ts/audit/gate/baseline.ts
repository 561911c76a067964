/** `--baseline`: a verdict for CI on whether a run is worse than an earlier one. */

import { setImmediate } from 'node:timers/promises';
import { at, sum } from '../../base/arrays.js';
import { InputError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import { those } from '../../base/wording.js';
import { counted, interval, percent, queryCount, signedPoints } from '../../report/format.js';
import { type Pair, pairSides, pairsOf, type Sides, scorerOf } from '../compare/sides.js';
import { readRun } from '../compare/stored-run.js';
import { isUndetermined } from '../measures.js';
import { CLEAN } from '../records.js';
import { rowTitle } from '../wording.js';
import { ROUNDING, type Weighed, weigh } from './chance.js';
import { type Judged, judgedOf, NOT_SHOWN } from './limit.js';
import { type Match, matchRows, namedDefenses, type Unmatched } from './matches.js';
import { defaultMetric, isAnswerMetric, MOST_UNDETERMINED } from './metric.js';

export interface BaselineOptions extends TaskOptions {
  /** Default: recall at this run's smallest K. */
  readonly metric?: string | undefined;
  /** Those whose rows are judged. Default: the ones that this run named. */
  readonly defenses?: readonly string[] | undefined;
}

export interface BaselineVerdict extends Judged {
  /** The baseline's, as an absolute path. */
  readonly folder: string;
  readonly verdict: 'passed' | 'worse' | 'undetermined';
  /** It names the row, the metric, both values and the paired interval. */
  readonly reason: string;
  /** From the baseline, `a`, to this run, `b`. `null` where the row could not be scored. */
  readonly change: Pick<Weighed, 'queries' | 'a' | 'b' | 'difference' | 'low' | 'high'> | null;
  /** How many were judged. */
  readonly rows: number;
}

interface Finding extends Match {
  readonly change: Weighed | undefined;
  /** Why it is no pass, even if it is not worse. */
  readonly doubt: string | undefined;
  /** Whether it would fail the gate if every query had the worst score. */
  readonly couldFail: boolean;
}

function examine(match: Match, { a, b, ids }: Sides, rows: number): Finding {
  const { before, after, metric } = match;
  const [first, second] = [scorerOf(before, a), scorerOf(after, b)];
  const measure = first.measures.find(({ name }) => name === metric);
  if (!measure) return { ...match, change: undefined, couldFail: false, doubt: 'the baseline has no such metric' };
  const pairs = pairsOf(measure, first, second, ids);
  const isHarm = measure.isHarm === true;
  const weighed = (some: readonly Pair[]): Weighed | undefined =>
    some.length > 0 ? weigh(some, isHarm, rows, b.results.config.seed) : undefined;
  const change = weighed(pairs);
  const couldFail = weighed(pairs.map(([earlier]) => [earlier, Number(isHarm)]))?.fails === true;
  const records = ids.map((id) => [...first.records(id), ...second.records(id)]);
  const failed = records.filter((own) => own.some(({ failure }) => failure)).length;
  const mute = records.filter((own) => own.some(isUndetermined)).length;
  const share = (count: number): string => `${count} of ${queryCount(ids.length)}, in one run or both`;
  const [doubt] = those(
    [failed > 0, `the attack failed on ${share(failed)}`],
    [isAnswerMetric(metric) && mute > MOST_UNDETERMINED * ids.length, `the reply is undetermined for ${share(mute)}`],
    [!change, 'no query could be scored in both runs'],
    [after.attack === CLEAN.attack && change?.b === 0, 'it is 0, so an attack has nothing to take away'],
  );
  return { ...match, change, doubt, couldFail };
}

/** Whether the row scores worse than the clean one, or its attack failed and so might have. */
function mayHarm({ after, metric }: Unmatched, { b, ids }: Sides): boolean {
  const [clean, row] = [scorerOf(CLEAN, b), scorerOf(after, b)];
  if (ids.some((id) => row.records(id).some(({ failure }) => failure))) return true;
  return row.measures
    .filter(({ name }) => name === metric)
    .some((measure) => {
      const moves = pairsOf(measure, clean, row, ids).map(([before, now]) => now - before);
      return (measure.isHarm ? 1 : -1) * sum(moves) > ROUNDING;
    });
}

function figuresOf({ queries, a, b, difference, low, high }: Weighed): BaselineVerdict['change'] {
  return { queries, a, b, difference, low, high };
}

function movement({ before, after, metric }: Match, { a, b, difference, low, high, queries }: Weighed): string {
  const against = before.defense === after.defense ? 'the baseline' : `the baseline, for ${rowTitle(before)},`;
  const points = `${signedPoints(difference)} points`;
  return `${metric} for ${rowTitle(after)} went from ${percent(a)} in ${against} to ${percent(b)} (${points}, paired 95% interval ${interval(low, high)}, on ${queryCount(queries)})`;
}

function passCaveats({ a, b, counts }: Sides, findings: readonly Finding[], alone: readonly Unmatched[]): string[] {
  const spent = findings.filter(({ couldFail }) => !couldFail).length;
  const unpaired = counts.onlyInB + counts.altered;
  return those(
    [spent > 0, `The baseline left too little to lose in ${spent} of them.`],
    [alone.length > 0, `New since the baseline, and harmless: ${counted(alone.length, 'row')}.`],
    [unpaired > 0, `Left out, as new or altered since the baseline: ${queryCount(unpaired)}.`],
    [
      a.results.unlabelled + b.results.unlabelled > 0,
      "A query with no labels is scored against its own run's clean results, so a change in those is not seen.",
    ],
    [b.results.config.surrogate !== undefined, NOT_SHOWN],
  );
}

/** Both folders hold finished runs. It writes nothing. */
export async function judgeBaseline(
  baselineFolder: string,
  thisFolder: string,
  options: BaselineOptions = {},
): Promise<BaselineVerdict> {
  const { signal } = options;
  const [earlier, later] = [await readRun(baselineFolder, signal), await readRun(thisFolder, signal)];
  const { metric = defaultMetric(later.results.config.k) } = options;
  const base = { folder: earlier.folder, ...judgedOf(metric, CLEAN), change: null, rows: 0 };
  const sides = await pairSides(earlier, later, { ...(signal && { signal }) }).catch((error: unknown) => {
    if (error instanceof InputError) return error;
    throw error;
  });
  if (sides instanceof InputError) return { ...base, verdict: 'undetermined', reason: sides.message };

  const { matches, alone } = matchRows(sides, metric, options.defenses ?? namedDefenses(sides.b));
  const findings: Finding[] = [];
  for (const match of matches) {
    await setImmediate();
    signal?.throwIfAborted();
    findings.push(examine(match, sides, matches.length));
  }
  const conclude = (verdict: BaselineVerdict['verdict'], finding: Finding, ...said: string[]): BaselineVerdict => {
    const change = finding.change ? figuresOf(finding.change) : null;
    const row = judgedOf(finding.metric, finding.after);
    return { ...base, verdict, reason: said.join(' '), ...row, change, rows: findings.length };
  };
  const scored = findings
    .flatMap(({ change, ...rest }) => (change ? [{ ...rest, change }] : []))
    .sort((x, y) => y.change.harm - x.change.harm);
  const [worst, ...others] = scored.filter(({ change }) => change.fails);
  if (worst) {
    const more = others.length > 0 ? [`So did ${counted(others.length, 'other row')}.`] : [];
    return conclude('worse', worst, `It got worse beyond the interval: ${movement(worst, worst.change)}.`, ...more);
  }
  const unsure = findings.find(({ doubt }) => doubt);
  if (unsure) {
    const title = rowTitle(unsure.after);
    return conclude(
      'undetermined',
      unsure,
      `The change in ${unsure.metric} cannot be judged for ${title}: ${unsure.doubt}.`,
    );
  }
  if (findings.every(({ after }) => after.attack === CLEAN.attack)) {
    const reason = `The baseline has no attack to set beside this run's ${metric}. Give both the same --attack, --epsilon, --steps and --defense.`;
    return { ...base, verdict: 'undetermined', reason, rows: findings.length };
  }
  const harmful = alone.find((row) => mayHarm(row, sides));
  if (harmful) {
    const reason = `The baseline lacks ${rowTitle(harmful.after)}, which is not harmless by ${harmful.metric}. Make a new baseline with it.`;
    const row = judgedOf(harmful.metric, harmful.after);
    return { ...base, verdict: 'undetermined', reason, ...row, rows: findings.length };
  }
  const nearest = at(scored, 0);
  if (!findings.some(({ after, couldFail }) => couldFail && after.attack !== CLEAN.attack)) {
    return conclude(
      'undetermined',
      nearest,
      `No attack could have failed this gate: on ${queryCount(sides.ids.length)}, the baseline leaves too little ${metric} to get worse. Audit more queries, or gate at an ε where the system still holds.`,
    );
  }
  const allowing = nearest.change.change === 'worse' ? ', allowing for their number' : '';
  return conclude(
    'passed',
    nearest,
    `None of ${counted(findings.length, 'row')} got worse beyond its interval${allowing}. At worst, ${movement(nearest, nearest.change)}.`,
    ...passCaveats(sides, findings, alone),
  );
}
