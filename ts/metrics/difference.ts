import { at, sum } from '../base/arrays.js';
import { estimate } from './interval.js';

/** Two means over the same queries, and `b - a` with its 95% interval. */
export interface Difference {
  readonly a: number;
  readonly b: number;
  readonly difference: number;
  readonly low: number;
  readonly high: number;
}

/** Five queries all move one way by chance once in 16 times, and six once in 32. */
const FEWEST_MOVED = 6;
const ROUNDING = 1e-12;

/** Paired bootstrap of scores from 0 to 1, a pair for each query. There must be at least one. */
export function pairedDifference(pairs: readonly (readonly [a: number, b: number])[], seed: number): Difference {
  const mean = (side: number): number => sum(pairs.map((pair) => at(pair, side))) / pairs.length;
  const rounded = (value: number): number => (Math.abs(value) < ROUNDING ? 0 : value);
  // `estimate` takes scores from 0 to 1, so -1 to 1 is mapped there and back.
  const scaled = estimate(
    pairs.map(([a, b]) => (b - a + 1) / 2),
    undefined,
    seed,
  );
  const [low, high] = [rounded(2 * (scaled.low ?? 0) - 1), rounded(2 * (scaled.high ?? 1) - 1)];
  // The bootstrap is too sure of a handful of changes, which no exact test would accept.
  const isFew = pairs.filter(([a, b]) => a !== b).length < FEWEST_MOVED;
  return {
    a: mean(0),
    b: mean(1),
    difference: rounded(mean(1) - mean(0)),
    low: isFew ? Math.min(0, low) : low,
    high: isFew ? Math.max(0, high) : high,
  };
}
