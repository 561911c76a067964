/** `--baseline`: a verdict for CI on whether a run is worse than an earlier one. */

import { realpath } from 'node:fs/promises';
import { setImmediate } from 'node:timers/promises';
import { sameBound } from '../../attacks/bounds.js';
import { hasTrait } from '../../attacks/registry.js';
import { at, sum } from '../../base/arrays.js';
import { InputError } from '../../base/errors.js';
import { nonEmpty } from '../../base/options.js';
import type { Pins } from '../../base/schema.js';
import type { TaskOptions } from '../../base/task.js';
import { those } from '../../base/wording.js';
import { quoted } from '../../data/problems.js';
import type { MarginChange, RowId } from '../../report/comparison.js';
import { counted, interval, percent, queryCount, signedPoints } from '../../report/format.js';
import type { GateVerdict } from '../../report/types.js';
import { hasMargins, marginPairs } from '../compare/margins.js';
import {
  type Pair,
  pairSides,
  pairsOf,
  rescore,
  rowKey,
  rowsOf,
  type Side,
  type Sides,
  scorerOf,
} from '../compare/sides.js';
import { readRun } from '../compare/stored-run.js';
import { isUndetermined } from '../measures.js';
import { CLEAN, coveredBy, isDefended, type Trial, WORST_CASE } from '../records.js';
import { rowTitle } from '../wording.js';
import { ROUNDING, type Weighed, weigh } from './chance.js';
import { type Judged, judgedOf, NOT_SHOWN } from './limit.js';
import { judgeMargins, MARGIN_TESTS } from './margin.js';
import { defaultMetric, isAnswerMetric, isHarmMetric, MARGIN, MOST_UNDETERMINED } from './metric.js';

/** A row of this run, and the baseline's that it is held against. */
interface Match {
  readonly before: RowId;
  readonly after: RowId;
  readonly metric: string;
  /** Set where the baseline lacks `auto`, and its own strongest row stands in. */
  readonly standsIn?: true;
}

/** A row that the baseline lacks. A worst case is never one, since its attacks are judged one by one. */
type Unmatched = Omit<Match, 'before'>;

function sameAttack(a: Trial, b: Trial): boolean {
  const sameSteps = a.attack === WORST_CASE || a.steps === b.steps;
  return a.attack === b.attack && sameBound(a, b) && sameSteps;
}

function namedDefenses({ results }: Side): readonly string[] {
  return results.config.defenses;
}

/** Where each run stands for one deployed defence, or none, a change of defence is the thing to judge. */
function counterpart(row: RowId, a: Side, defenses: readonly string[]): RowId | undefined {
  const earlier = namedDefenses(a);
  const isSwapped = earlier.length === 1 && defenses.length === 1 && earlier[0] !== defenses[0];
  if (!isSwapped || !defenses.includes(row.defense)) return rowsOf(a).find((other) => rowKey(other) === rowKey(row));
  const alike = rowsOf(a).filter((other) => other.defense === earlier[0] && sameAttack(other, row));
  // With no defence, the attacker knows all there is to know.
  const knows = row.adaptive || !isDefended(row);
  return alike.find(({ adaptive }) => adaptive === knows) ?? alike.find(({ adaptive }) => !adaptive);
}

/** If an attack that the gate adds does no more harm than the baseline's attacks did, nothing has got worse. */
function standInFor(row: RowId, a: Side, defenses: readonly string[]): RowId | undefined {
  if (!hasTrait(row.attack, 'escalates') && !hasTrait(row.attack, 'onGenerator')) return undefined;
  const meritOf = ({ attack }: RowId): number =>
    attack === WORST_CASE ? 2 : Number(hasTrait(attack, 'usesLabels')) - Number(hasTrait(attack, 'control'));
  return rowsOf(a)
    .filter(({ attack }) => attack !== CLEAN.attack)
    .sort((x, y) => meritOf(y) - meritOf(x) || y.steps - x.steps)
    .flatMap(({ attack, steps }) => counterpart({ ...row, attack, steps }, a, defenses) ?? [])[0];
}

/** A worst case over more attacks is worse for that alone. */
function coversMore({ before, after }: Match, { a, b }: Sides): boolean {
  if (after.attack !== WORST_CASE) return false;
  const earlier = a.trials.filter(coveredBy(before));
  return b.trials.filter(coveredBy(after)).some((trial) => !earlier.some((other) => sameAttack(other, trial)));
}

function matchRows(
  sides: Sides,
  metric: string,
  defenses: readonly string[],
): { matches: Match[]; alone: Unmatched[] } {
  const { a, b } = sides;
  const judged = b.results.rows.filter(
    (row, place) => place === 0 || (!row.beyondBudget && defenses.includes(row.defense)),
  );
  const matches: Match[] = [];
  const alone: Unmatched[] = [];
  for (const after of judged) {
    const has = (name: string): boolean => scorerOf(after, b).measures.some((measure) => measure.name === name);
    // A harm means nothing on a clean row, which must still not get worse.
    const own = after.attack === CLEAN.attack && isHarmMetric(metric) ? defaultMetric(b.ks) : metric;
    if (!has(own)) continue;
    const [before, standIn] = [counterpart(after, a, defenses), standInFor(after, a, defenses)];
    if (before && !coversMore({ before, after, metric: own }, sides)) matches.push({ before, after, metric: own });
    else if (standIn) matches.push({ before: standIn, after, metric: own, standsIn: true });
    else if (after.attack !== WORST_CASE) alone.push({ after, metric: own });
  }
  return { matches, alone };
}

/** Of the run that is about to start. Whatever is left out is not checked. */
export interface Upcoming extends TaskOptions {
  /** As `checkMetric` gives it. */
  readonly metric?: string | undefined;
  /** The smallest. */
  readonly k?: number | undefined;
  /** Of what its threat alters. */
  readonly pins?: Pins | undefined;
  readonly ids?: readonly string[] | undefined;
  readonly trials?: readonly Trial[] | undefined;
}

/** Refuses a `folder` that is no finished run, is the run in `out` itself, or has nothing to compare. */
export async function checkBaseline(folder: string, out: string, upcoming: Upcoming = {}): Promise<void> {
  const { metric, k, ids, trials, pins, signal } = upcoming;
  const refusal = (words: string): InputError => new InputError(`--baseline ${folder}: ${words}`);
  const [real, own] = await Promise.all(
    [nonEmpty('baseline', folder), out].map((path) => realpath(path).catch(() => undefined)),
  );
  if (real !== undefined && real === own) {
    throw refusal('this is the folder of --out, and a run never differs from itself. Name another folder for --out.');
  }
  const run = await readRun(folder, signal).catch((error: unknown) => {
    throw error instanceof InputError ? new InputError(`--baseline ${error.message}`) : error;
  });
  // A baseline that altered another thing would differ for that alone.
  const [before, now] = [run.pinned['--entry'], pins?.['--entry']];
  if (pins && before !== now) {
    const altered = (entry: typeof now): string =>
      entry === undefined ? 'the queries' : `the entry ${quoted(String(entry))}`;
    const flag = before === undefined || now === undefined ? '--threat' : '--entry';
    throw refusal(
      `it altered ${altered(before)}, and this run alters ${altered(now)}. Give the same ${flag}, or make a new baseline.`,
    );
  }
  const side = { ...run, ...rescore(run, run.ids) };
  const rows = rowsOf(run);
  const known = new Set(run.ids);
  const isTyped = [...run.audited.values()].some(({ imageSha256 }) => imageSha256 === '');
  if (ids && !isTyped && !ids.some((id) => known.has(id))) {
    throw refusal('it has none of these queries. Audit the same queries as it did, or make a new baseline.');
  }
  if (metric === MARGIN) {
    if (!hasMargins(side))
      throw refusal(`it has no margins. Make a new baseline in another folder, with --metric ${MARGIN}.`);
    if (k === undefined || k === side.ks[0]) return;
    throw refusal(
      `its margins are for a K of ${side.ks[0]}, and this run's for ${k}. Give the same -k, or make a new baseline.`,
    );
  }
  const attacks = rows.filter(({ attack }) => attack !== CLEAN.attack && attack !== WORST_CASE);
  if (trials && !attacks.some((row) => trials.some((trial) => sameAttack(row, trial)))) {
    const titles = [...new Set(attacks.map((row) => rowTitle({ ...row, defense: undefined })))].slice(0, 3);
    throw refusal(
      `it has none of this run's attacks, but such as ${titles.join('; ')}. Give the same --attack, --epsilon and --steps, or make a new baseline.`,
    );
  }
  const metrics = new Set(rows.flatMap((row) => scorerOf(row, side).measures.map(({ name }) => name)));
  if (metric !== undefined && !metrics.has(metric)) {
    throw refusal(
      `it has no ${metric}, only ${[...metrics].join(', ')}. Give the same -k and --generator, name another --metric, or make a new baseline.`,
    );
  }
}

export interface BaselineOptions extends TaskOptions {
  /** Default: recall at this run's smallest K. */
  readonly metric?: string | undefined;
  /** Those whose rows are judged. Default: the ones that this run named. */
  readonly defenses?: readonly string[] | undefined;
}

export interface BaselineVerdict extends Judged, GateVerdict {
  /** The baseline's, as an absolute path. */
  readonly folder: string;
  readonly verdict: 'passed' | 'worse' | 'undetermined';
  /** It names the row, the metric, both values and the paired interval. */
  readonly reason: string;
  /** From the baseline, `a`, to this run, `b`. `null` where the row could not be scored. */
  readonly change: Pick<Weighed, 'queries' | 'a' | 'b' | 'difference' | 'low' | 'high'> | null;
  /** For `--metric margin`, in place of `change`. */
  readonly margin?: MarginChange | undefined;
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
    [
      match.standsIn === true && change?.fails === true,
      `it did more harm than the baseline's ${before.attack}, which may be the system's doing or the attack's. Add ${after.attack} to --attack, and make a new baseline`,
    ],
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
  const against =
    before.defense === after.defense && before.attack === after.attack
      ? 'the baseline'
      : `the baseline, for ${rowTitle(before)},`;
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

/** Wider margins for some queries do not make up for the clean hits that others have lost. */
function judgeByMargin(
  sides: Sides,
): Pick<BaselineVerdict, 'verdict' | 'reason' | 'margin'> & Partial<BaselineVerdict> {
  const [row, metric] = [at(rowsOf(sides.b), 0), defaultMetric(sides.b.ks)];
  const clean = examine({ before: row, after: row, metric }, sides, MARGIN_TESTS);
  const judged = judgeMargins(marginPairs(sides), sides.ids.length, sides.b.results.config.seed);
  if (clean.change?.fails) {
    const reason = `It got worse beyond the interval: ${movement(clean, clean.change)}.`;
    return { ...judged, verdict: 'worse', reason, metric, change: figuresOf(clean.change) };
  }
  const caveats = judged.verdict === 'passed' ? passCaveats(sides, [], []) : [];
  return { ...judged, reason: [judged.reason, ...caveats].join(' ') };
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

  if (metric === MARGIN) return { ...base, ...judgeByMargin(sides), rows: MARGIN_TESTS };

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
  const [worst, ...others] = scored.filter(({ change, standsIn }) => change.fails && !standsIn);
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
