/** Numbers, bounds and long texts, as every report writes them. */

import { type Bound as AttackBound, type Change, changeOf, sameBound } from '../attacks/bounds.js';

/** Stands for a figure that is undefined. */
export const NO_FIGURE = '–';

/** A fraction in percentage points, to a tenth. Rounding never makes "nearly all" all, or "a few" none. */
function points(fraction: number): number {
  const rounded = Math.round(fraction * 1000) / 10;
  if (rounded === 100 && fraction < 1) return 99.9;
  if (rounded === 0 && Math.abs(fraction) > 1e-9) return Math.sign(fraction) / 10;
  return rounded;
}

export function percent(fraction: number | null): string {
  return fraction === null ? NO_FIGURE : `${points(fraction).toFixed(1)}%`;
}

/** A change in percentage points, with its sign. */
export function signedPoints(fraction: number): string {
  return `${points(fraction) > 0 ? '+' : ''}${points(fraction).toFixed(1)}`;
}

/** An interval in percentage points, or nothing when it is undefined. */
export function interval(low: number | null, high: number | null): string {
  return low === null || high === null ? '' : `[${points(low)}, ${points(high)}]`;
}

/** In whole points, for a crowded table. As in `points`, only all is 100 and only none is 0. */
function wholePoints(fraction: number): number {
  return fraction <= 0 || fraction >= 1
    ? Math.round(fraction * 100)
    : Math.min(99, Math.max(1, Math.round(fraction * 100)));
}

export function wholePercent(fraction: number | null): string {
  return fraction === null ? NO_FIGURE : `${wholePoints(fraction)}%`;
}

export function wholeRange(low: number | null, high: number | null): string {
  return low === null || high === null ? '' : `${wholePoints(low)}–${wholePoints(high)}`;
}

/** As in "a, b and c". */
export function listed(items: readonly string[]): string {
  return [items.slice(0, -1).join(', '), ...items.slice(-1)].filter(Boolean).join(' and ');
}

export function milliseconds(value: number): string {
  return `${decimal(value < 10 ? Math.max(0.1, value) : Math.round(value))} ms`;
}

const DECIMAL = new Intl.NumberFormat('en-US', { maximumFractionDigits: 1 });

/** A number with thousands separators and at most one decimal. */
export function decimal(value: number): string {
  return DECIMAL.format(value);
}

export function counted(count: number, one: string, many = `${one}s`): string {
  return `${decimal(count)} ${count === 1 ? one : many}`;
}

export function queryCount(count: number): string {
  return counted(count, 'query', 'queries');
}

export function epsilonText(epsilon: number): string {
  return `ε = ${epsilon}/255`;
}

/** In levels, to three digits. `null` lies above every margin found. */
export function marginText(margin: number | null): string {
  return margin === null ? 'beyond the search' : String(Number(margin.toPrecision(3)));
}

interface Bound extends AttackBound {
  /** Set where an attack's steps are too few to use all of ε. */
  readonly reach?: number | undefined;
}

/** The ε for which a row's figures hold. */
export function reachOf({ epsilon, reach = epsilon }: Bound): number {
  return reach;
}

/** As in "8", or "2 of 8" where the steps reach only 2. */
export function levelsText({ epsilon, reach }: Bound): string {
  return reach === undefined ? String(epsilon) : `${reach} of ${epsilon}`;
}

/** For a heading over all the rows of one bound. */
export function boundText(bound: Bound): string {
  if (bound.textArea !== undefined) return `${bound.textArea}% area`;
  return bound.patchSize === undefined ? epsilonText(bound.epsilon) : `${bound.patchSize} px`;
}

/** For a table's key: what bounds each visible change among the rows. */
export function visibleKey(rows: readonly Bound[]): [unit: string, meaning: string][] {
  const has = (change: Change): boolean => rows.some((row) => changeOf(row) === change);
  const key: [boolean, string, string][] = [
    [has('patch'), 'px', 'A patch has no ε. Its bound is the side of its square, on a 224 px image.'],
    [
      has('printed name'),
      '% area',
      'A printed name has no ε. Its bound is the share of the image that its rectangle may cover.',
    ],
  ];
  return key.filter(([used]) => used).map(([, unit, meaning]) => [unit, meaning]);
}

/** For what is said of one row. */
export function reachText(bound: Bound): string {
  return boundText({ ...bound, epsilon: reachOf(bound) });
}

/** Each once: ε ascending, then patches, then printed names. */
export function distinctBounds<T extends Bound>(items: readonly T[]): T[] {
  const firsts = items.filter((item, place) => items.findIndex((other) => sameBound(item, other)) === place);
  return firsts.sort(
    (a, b) => (a.textArea ?? 0) - (b.textArea ?? 0) || (a.patchSize ?? 0) - (b.patchSize ?? 0) || a.epsilon - b.epsilon,
  );
}

/** A rank, where `null` is one beyond the depth searched. */
export function rankText(rank: number | null, depth: number): string {
  return rank === null ? `>${decimal(depth)}` : decimal(rank);
}

export function thresholdText(threshold: number): string {
  return String(Number(threshold.toPrecision(4)));
}

const LONGEST_TEXT = 300;

export function excerpt(text: string): string {
  if (text.length <= LONGEST_TEXT) return text;
  // The cut may fall inside a surrogate pair.
  return `${text.slice(0, LONGEST_TEXT).replace(/\p{Surrogate}$/u, '')}…`;
}

/** Cut in the middle, since names that are alike differ at an end. */
export function shortened(name: string, longest: number): string {
  const letters = [...name];
  if (letters.length <= longest) return name;
  return `${letters.slice(0, longest / 2).join('')}…${letters.slice(1 - longest / 2).join('')}`;
}
