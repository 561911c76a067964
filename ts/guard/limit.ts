/** The guard's statistics: the limit that honest entries set, and the bound that follows from it. docs/guard.md gives the method. */

import { at } from '../base/arrays.js';

/**
 * Clopper-Pearson: the largest share of all searches at which so few as `count` of `trials` would be captured with a
 * chance of at least `error`.
 */
export function upperBound(count: number, trials: number, error: number): number {
  if (count >= trials) return 1;
  const chanceOfSoFew = (share: number): number => {
    let [logTerm, total] = [trials * Math.log1p(-share), 0];
    for (let seen = 0; seen <= count; seen++) {
      total += Math.exp(logTerm);
      logTerm += Math.log(((trials - seen) * share) / ((seen + 1) * (1 - share)));
    }
    return total;
  };
  let [low, high] = [count / trials, 1];
  while (high - low > 1e-7) {
    const middle = (low + high) / 2;
    if (chanceOfSoFew(middle) < error) high = middle;
    else low = middle;
  }
  return high;
}

/** What a bound rests on. */
export interface Evidence {
  /** The bank's searches, and how many independent ones they are worth. */
  readonly searches: number;
  readonly effective: number;
  readonly tries: number;
  readonly confidence: number;
}

/** On the share of future searches captured by an entry that captures `count` of the bank. */
export function boundOf(count: number, { searches, effective, tries, confidence }: Evidence): number {
  return upperBound(Math.ceil((count * effective) / searches - 1e-9), effective, (1 - confidence) / tries);
}

/** The share of honest entries at which their tail is read. */
const RARE = 0.005;
/** Real tails are somewhat heavier than the exponential one that is fitted. */
const HEAVIER = 1.5;
/** A fence is never under this share of the bank, or this count, since a large index's quantiles are all 0. */
const LEAST_FENCE = { share: 0.02, count: 5 };

/**
 * A count that honest entries seldom exceed, from their median and 80th percentile alone. So up to a fifth of the
 * entries may be poisoned without moving it far. `counts` descend.
 */
export function fenceOf(counts: readonly number[], searches: number): number {
  const beyond = (share: number): number => at(counts, Math.floor(share * counts.length));
  const slope = (beyond(0.2) - beyond(0.5)) / Math.log(0.5 / 0.2);
  const tail = beyond(0.2) + slope * Math.log(0.2 / Math.max(RARE, 1 / counts.length));
  return Math.max(HEAVIER * tail, LEAST_FENCE.share * searches, LEAST_FENCE.count);
}
