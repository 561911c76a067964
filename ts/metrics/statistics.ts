/** Means with bootstrap intervals, paired differences and medians. */
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus';
import { at, sum } from '../base/arrays.js';

/** A mean and its ASR* = (clean - attacked) / clean, each with a 95% interval. `null` is "undefined". */
export interface Estimate {
  readonly value: number | null;
  readonly low: number | null;
  readonly high: number | null;
  readonly asr: number | null;
  readonly asrLow: number | null;
  readonly asrHigh: number | null;
}

type Interval = readonly [low: number, high: number];

const RESAMPLES = 2000;
const TAIL = 0.025;
const RATIO_ROUNDING = 1e-9;
const NO_ASR = { asr: null, asrLow: null, asrHigh: null };

/**
 * Paired percentile bootstrap over queries. `values` and `clean` hold one score from 0 to 1 for each query, in the
 * same order. Where the queries all agree the bootstrap gives a point, so the exact binomial bound is used.
 */
export function estimate(values: readonly number[], clean: readonly number[] | undefined, seed: number): Estimate {
  if (clean !== undefined && clean.length !== values.length) {
    throw new RangeError(`Cannot pair ${values.length} scores with ${clean.length} clean scores.`);
  }
  if (values.length === 0) return { value: null, low: null, high: null, ...NO_ASR };

  const { means, ratios } = resample(values, clean ?? values, seed);
  const value = sum(values) / values.length;
  const unanimous = values.every((score) => score === values[0]);
  const unseen = unseenShare(values.length);
  const [low, high] = unanimous ? [value * (1 - unseen), value + (1 - value) * unseen] : percentiles(means, value);
  if (clean === undefined || sum(clean) === 0) return { value, low, high, ...NO_ASR };

  const ratio = sum(values) / sum(clean);
  const spread = percentiles(ratios, ratio);
  const [least, most] = spread[1] - spread[0] < RATIO_ROUNDING ? exactRatio(values, clean) : spread;
  // With every attacked score alike, the resamples show the doubt in the clean score only.
  const floor = unanimous ? Math.min(least, ratio * (1 - unseen)) : least;
  return { value, low, high, asr: 1 - ratio, asrLow: 1 - most, asrHigh: 1 - floor };
}

/** How common an outcome may be that never came up in `trials` (Clopper-Pearson). */
function unseenShare(trials: number): number {
  return 1 - TAIL ** (1 / trials);
}

/** Bounds attacked / clean when every query gives the same ratio. */
function exactRatio(values: readonly number[], clean: readonly number[]): Interval {
  const ratio = sum(values) / sum(clean);
  // Only a query with a clean hit had anything to lose, so those are the trials.
  const unseen = unseenShare(clean.filter((score) => score > 0).length);
  if (ratio === 0) return [0, unseen];
  const room = values.filter((score) => score < 1).map((score) => 1 - score);
  const gain = room.length === 0 ? 0 : unseenShare(room.length) * sum(room);
  return [ratio * (1 - unseen), ratio + gain / sum(clean)];
}

/** Each resample's mean, and its attacked / clean where that is defined. */
function resample(values: readonly number[], clean: readonly number[], seed: number) {
  const random = xoroshiro128plus(seed);
  // The first outputs of a small seed are poorly mixed.
  random.jump();
  const count = values.length;
  const scale = count / 2 ** 32;
  const attacked = Float64Array.from(values);
  const baseline = Float64Array.from(clean);
  const means: number[] = [];
  const ratios: number[] = [];
  for (let round = 0; round < RESAMPLES; round++) {
    let attackedSum = 0;
    let baselineSum = 0;
    for (let draw = 0; draw < count; draw++) {
      const query = Math.floor((random.next() >>> 0) * scale);
      attackedSum += attacked[query] ?? 0;
      baselineSum += baseline[query] ?? 0;
    }
    means.push(attackedSum / count);
    if (baselineSum > 0) ratios.push(attackedSum / baselineSum);
  }
  return { means, ratios };
}

/** The middle 95% of the samples, widened if need be to hold the point estimate. */
function percentiles(samples: readonly number[], point: number): Interval {
  const sorted = Float64Array.from(samples).sort();
  const cut = Math.floor(sorted.length * TAIL);
  return [Math.min(at(sorted, cut), point), Math.max(at(sorted, -1 - cut), point)];
}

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
const DIFFERENCE_ROUNDING = 1e-12;

/** Paired bootstrap of scores from 0 to 1, a pair for each query. There must be at least one. */
export function pairedDifference(pairs: readonly (readonly [a: number, b: number])[], seed: number): Difference {
  const mean = (side: number): number => sum(pairs.map((pair) => at(pair, side))) / pairs.length;
  const rounded = (value: number): number => (Math.abs(value) < DIFFERENCE_ROUNDING ? 0 : value);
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

/** Of at least one value. With an even count, it is the mean of the middle two. */
export function median(values: readonly number[]): number {
  const sorted = Float64Array.from(values).sort();
  const middle = (sorted.length - 1) / 2;
  return (at(sorted, Math.floor(middle)) + at(sorted, Math.ceil(middle))) / 2;
}

/** The two values that lie around the median 95% of the time, whatever their distribution. Under 6 values, none do. */
export function medianInterval(values: readonly number[]): Interval | undefined {
  const sorted = Float64Array.from(values).sort();
  const count = sorted.length;
  let [rank, tail, logTerm] = [-1, 0, -count * Math.LN2];
  for (tail += Math.exp(logTerm); tail <= TAIL; tail += Math.exp(logTerm)) {
    rank++;
    logTerm += Math.log((count - rank) / (rank + 1));
  }
  return rank < 0 ? undefined : [at(sorted, rank), at(sorted, -1 - rank)];
}

/** A `null` rank lies beyond the depth searched. So does the median, if it depends on one. */
export function medianRank(ranks: readonly (number | null)[]): number | null {
  if (ranks.length === 0) return null;
  const found = median(ranks.map((rank) => rank ?? Number.POSITIVE_INFINITY));
  return Number.isFinite(found) ? found : null;
}
