import { at } from '../base/arrays.js';

/** A `null` rank lies beyond the depth searched. So does the median, if it depends on one. */
export function medianRank(ranks: readonly (number | null)[]): number | null {
  if (ranks.length === 0) return null;
  const sorted = Float64Array.from(ranks, (rank) => rank ?? Number.POSITIVE_INFINITY).sort();
  const middle = (sorted.length - 1) / 2;
  const median = (at(sorted, Math.floor(middle)) + at(sorted, Math.ceil(middle))) / 2;
  return Number.isFinite(median) ? median : null;
}
