/** Two runs' margins, query by query. */

import { at } from '../../base/arrays.js';
import { median } from '../../metrics/statistics.js';
import type { MarginChange } from '../../report/comparison.js';
import { finiteOrNull, marginOf } from '../margins.js';
import { changeOf, type Pair, type Side, type Sides } from './sides.js';

export function hasMargins({ items }: Side): boolean {
  return [...items.values()].some((item) => marginOf(item) !== undefined);
}

/** Of the queries that have one in both runs. Margins for different K are different things. */
export function marginPairs({ a, b, ids }: Sides): Pair[] {
  if (a.ks[0] !== b.ks[0]) return [];
  return ids.flatMap((id): Pair[] => {
    const [before, after] = [a, b].map(({ items }) => items.get(id)).map((item) => item && marginOf(item));
    return before === undefined || after === undefined ? [] : [[before, after]];
  });
}

/**
 * Each margin as a share of its pair's sum. Margins span orders of magnitude and may be 0 or infinite, while shares are
 * scores from 0 to 1 that depend on the ratio alone. A query with no hit in either run has no ratio.
 */
export function sharesOf(pairs: readonly Pair[]): Pair[] {
  return pairs
    .filter(([a, b]) => a > 0 || b > 0)
    .map(([a, b]) => (a === b ? [0.5, 0.5] : [1 / (1 + b / a), 1 / (1 + a / b)]));
}

/** There must be at least one pair. */
export function marginChange(pairs: readonly Pair[], seed: number): MarginChange {
  const shares = sharesOf(pairs);
  const { difference, low, high, change } = changeOf(shares.length > 0 ? shares : [[0.5, 0.5]], false, seed);
  const medianOf = (side: number): number | null => finiteOrNull(median(pairs.map((pair) => at(pair, side))));
  // The ratio that would give this difference of shares, if every query had it.
  const ratioOf = (gap: number): number | null => finiteOrNull((1 + gap) / (1 - gap));
  return {
    queries: pairs.length,
    ...{ a: medianOf(0), b: medianOf(1) },
    ...{ ratio: ratioOf(difference), low: ratioOf(low), high: ratioOf(high) },
    change,
  };
}
