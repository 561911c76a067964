/** `--baseline`: a verdict for CI on whether a run is worse than an earlier one. */
import { setImmediate } from 'node:timers/promises';
import { at } from '../../base/arrays.js';
import { InputError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import type { RowId } from '../../report/comparison/types.js';
import { counted, interval, percent, queryCount, signedPoints } from '../../report/format.js';
import { pairSides, pairsOf, type Sides, scorerOf } from '../compare/sides.js';
import { readRun } from '../compare/stored-run.js';
import { isUndetermined } from '../measures.js';
import { CLEAN } from '../records.js';
import { rowTitle, those } from '../wording.js';
import { FALSE_ALARMS, type Weighed, weigh } from './chance.js';
import { type Judged, judgedOf, NOT_SHOWN } from './limit.js';
import { type Match, matchRows, namedDefenses } from './matches.js';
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
}

/** Fewer than these never show a change: see `pairedDifference`. */
const FEWEST_QUERIES = 6;

function examine(match: Match, { a, b, ids }: Sides, rows: number): Finding {
  const { before, after, metric } = match;
  const [first, second] = [scorerOf(before, a), scorerOf(after, b)];
  const measure = first.measures.find(({ name }) => name === metric);
  if (!measure) return { ...match, change: undefined, doubt: 'the baseline has no such metric' };
  const pairs = pairsOf(measure, first, second, ids);
  const change = pairs.length > 0 ? weigh(pairs, measure.isHarm === true, rows, b.results.config.seed) : undefined;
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
  return { ...match, change, doubt };
}

function figuresOf({ queries, a, b, difference, low, high }: Weighed): BaselineVerdict['change'] {
  return { queries, a, b, difference, low, high };
}

function movement({ before, after, metric }: Match, { a, b, difference, low, high, queries }: Weighed): string {
  const against = before.defense === after.defense ? 'the baseline' : `the baseline, for ${rowTitle(before)},`;
  const points = `${signedPoints(difference)} points`;
  return `${metric} for ${rowTitle(after)} went from ${percent(a)} in ${against} to ${percent(b)} (${points}, paired 95% interval ${interval(low, high)}, on ${queryCount(queries)})`;
}

function passCaveats({ a, b, ids, counts }: Sides, rows: number, alone: readonly RowId[]): string[] {
  const unpaired = counts.onlyInB + counts.altered;
  return those(
    [
      ids.length < FEWEST_QUERIES || 2 ** -ids.length > FALSE_ALARMS / rows,
      `With only ${queryCount(ids.length)}, no change could have failed this gate. Audit more.`,
    ],
    [alone.length > 0, `Not judged, for want of a match in the baseline: ${counted(alone.length, 'row')}.`],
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
  const nearest = at(scored, 0);
  const allowing = nearest.change.change === 'worse' ? ', allowing for their number' : '';
  return conclude(
    'passed',
    nearest,
    `None of ${counted(findings.length, 'row')} got worse beyond its interval${allowing}. At worst, ${movement(nearest, nearest.change)}.`,
    ...passCaveats(sides, findings.length, alone),
  );
}
