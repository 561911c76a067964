import { at } from '../base/arrays.js';

/** Of at least one value. With an even count, it is the mean of the middle two. */
export function median(values: readonly number[]): number {
  const sorted = Float64Array.from(values).sort();
  const middle = (sorted.length - 1) / 2;
  return (at(sorted, Math.floor(middle)) + at(sorted, Math.ceil(middle))) / 2;
}

/** A `null` rank lies beyond the depth searched. So does the median, if it depends on one. */
export function medianRank(ranks: readonly (number | null)[]): number | null {
  if (ranks.length === 0) return null;
  const found = median(ranks.map((rank) => rank ?? Number.POSITIVE_INFINITY));
  return Number.isFinite(found) ? found : null;
}
