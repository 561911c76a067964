/** The kinds of row, and the figures that they hold. */

import { changeOf, isVisible, sameBound } from '../attacks/bounds.js';
import { LEAST_EFFORT } from '../attacks/settings.js';
import { boundText, counted, distinctBounds, reachText } from './format.js';
import { CHANGED, CONTAINS, EXACT_MATCH, type Measure, VQA } from './measures.js';
import type { AttackFacts, Metric, Row, Summary } from './types.js';

const UNMEASURED: Metric = { value: null, low: null, high: null, asr: null, asrLow: null, asrHigh: null };

/** Answers are prose if fewer than this share of those that contain a known one equal it. */
const PROSE = 0.25;

/** The score that the answers are judged by, given rows with the clean one first. */
export function leadScore([clean]: readonly Row[]): Measure {
  const share = (measure: Measure): number => (clean && metricOf(clean, measure).value) ?? 0;
  return share(EXACT_MATCH) < PROSE * share(CONTAINS) ? CONTAINS : VQA;
}

/** The leading one first. */
export function answerScores(rows: readonly Row[]): Measure[] {
  return [...new Set([leadScore(rows), VQA, EXACT_MATCH, CONTAINS])];
}

export function metricOf(row: Row, { key }: Measure): Metric {
  return row.metrics[key] ?? UNMEASURED;
}

export function isMeasured(rows: readonly Row[], measure: Measure): boolean {
  return rows.some((row) => metricOf(row, measure).value !== null);
}

export function hasGenerator(rows: readonly Row[]): boolean {
  return rows.some((row) => row.undetermined !== undefined) || isMeasured(rows, VQA) || isMeasured(rows, CHANGED);
}

/** What the attack of a row says of itself. Nothing for the clean row, a worst case or a floor. */
export function attackOf({ attacks }: Pick<Summary, 'attacks'>, row: Pick<Row, 'attack'>): AttackFacts | undefined {
  return attacks.find(({ name }) => name === row.attack);
}

export function isControl(summary: Pick<Summary, 'attacks'>, row: Row): boolean {
  return attackOf(summary, row)?.control === true;
}

export function isImported(summary: Pick<Summary, 'attacks'>, row: Row): boolean {
  return attackOf(summary, row)?.imported === true;
}

/** Whether the row's images were chosen by the audited service's own replies, and on no model. */
export function asksService(summary: Pick<Summary, 'attacks' | 'target'>, row: Row): boolean {
  return summary.target !== undefined && attackOf(summary, row)?.blackBox === true;
}

/** Whether an attacker who knew the defence spent enough on its survivors, in a row for which `isAt` holds. */
export function hasMetAuto(
  summary: Pick<Summary, 'attacks' | 'rows'>,
  defense: string,
  isAt: (row: Row) => boolean,
): boolean {
  return summary.rows.some(
    (row) =>
      attackOf(summary, row)?.escalates &&
      row.steps >= LEAST_EFFORT &&
      row.defense === defense &&
      (row.adaptive || isUndefended(row)) &&
      isAt(row),
  );
}

export function isClean(row: Pick<Row, 'attack'>): boolean {
  return row.attack === 'none';
}

export function isWorstCase(row: Pick<Row, 'attack'>): boolean {
  return row.attack === 'worst-case';
}

/** Whether a row is one attack within the attacker's budget. A verdict rests on these alone. */
export function isAttempt(row: Row): boolean {
  return !isClean(row) && !isWorstCase(row) && !row.beyondBudget && !row.floor;
}

type Trial = Pick<Row, 'attack' | 'epsilon' | 'patchSize' | 'textArea' | 'steps' | 'reach'>;

/** Whether two rows are of one attack at one setting, whatever the defence. */
export function sameTrial(a: Trial, b: Trial): boolean {
  return a.attack === b.attack && sameBound(a, b) && (isWorstCase(a) || a.steps === b.steps);
}

export function isUndefended(row: Row): boolean {
  return row.defense === 'none';
}

/** The summary as it would be had no defence been named. */
export function undefended<T extends Summary>(summary: T): T {
  return { ...summary, rows: summary.rows.filter(isUndefended), defenses: undefined };
}

export function cleanRowBehind(defense: string, rows: readonly Row[]): Row | undefined {
  return rows.find((row) => isClean(row) && row.defense === defense);
}

/**
 * The row that scores highest, if any is above 0. A tie goes to the cheaper one. To compare harm, score by
 * ASR*: the figures themselves cover different queries once an attack has failed on some.
 */
export function highest(rows: readonly Row[], score: (row: Row) => number | null): Row | undefined {
  const of = (row: Row) => score(row) ?? 0;
  return rows
    .filter((row) => of(row) > 0)
    .sort((a, b) => of(b) - of(a) || a.epsilon - b.epsilon || a.gradients - b.gradients)[0];
}

/** The attack, and the defence that it met, if any. */
export function rowName(row: Pick<Row, 'attack' | 'defense' | 'adaptive'>): string {
  const attack = isClean(row) ? 'clean' : row.attack;
  if (row.defense === 'none') return attack;
  return `${attack} (${row.adaptive ? 'aware of' : 'with'} ${row.defense})`;
}

/** As in "ε = 8/255, 50 steps". Nothing for a clean row. */
export function settingOf(row: Trial): string {
  if (isClean(row)) return '';
  return `${reachText(row)}${row.steps > 0 && !isWorstCase(row) ? `, ${counted(row.steps, 'step')}` : ''}`;
}

/** Enough to tell a row from the others in a sentence, as in "hv at ε = 8/255". */
export function rowPhrase(row: Row, rows: readonly Row[]): string {
  const swept = rows.some((other) => rowName(other) === rowName(row) && other.steps !== row.steps);
  return `${rowName(row)} at ${reachText(row)}${swept ? ` with ${counted(row.steps, 'step')}` : ''}`;
}

/** Each value once, ascending. */
export function distinct(values: readonly number[]): number[] {
  return [...new Set(values)].sort((a, b) => a - b);
}

interface Grouped {
  /** Absent where the rows need no introduction. */
  readonly title?: string | undefined;
  readonly rows: readonly Row[];
}

/** Rows in the order to show: clean, the attacks at each ε above their worst case, patches, floors, then those beyond the budget. */
export function grouped(rows: readonly Row[]): Grouped[] {
  const within = [...rows.filter(isAttempt), ...rows.filter(isWorstCase)];
  const bounds = distinctBounds(within);
  // A heading over each single row would double a table that is plain without them.
  const titled = bounds.length > 1 && within.length > bounds.length;
  return [
    { rows: rows.filter(isClean) },
    ...bounds.map((bound) => ({
      title: titled ? `${isVisible(bound) ? `A visible ${changeOf(bound)} of ` : ''}${boundText(bound)}` : undefined,
      rows: within.filter((row) => sameBound(row, bound)),
    })),
    { title: 'With no attacker, the noise floor', rows: rows.filter((row) => row.floor) },
    { title: 'Beyond the budget, for scale', rows: rows.filter((row) => row.beyondBudget) },
  ].filter((group) => group.rows.length > 0);
}
