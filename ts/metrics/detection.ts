/** How well scores part patched images from clean ones. An image is flagged when its score is at least the threshold. */
import { at, sum } from '../base/arrays.js';

export interface RocPoint {
  /** The lowest score flagged. The curve's first point flags nothing, and has `Infinity`. */
  readonly threshold: number;
  readonly falsePositiveRate: number;
  readonly detectionRate: number;
}

/** A share, with its exact 95% interval (Clopper-Pearson). */
export interface Rate {
  readonly count: number;
  readonly total: number;
  readonly value: number;
  readonly low: number;
  readonly high: number;
}

type Rectangle = readonly [x: number, y: number, width: number, height: number];

/** The significance level. */
const ALPHA = 0.05;

function descending(scores: readonly number[]): Float64Array {
  if (scores.length === 0 || scores.some(Number.isNaN)) throw new RangeError('Expected some scores, and no NaN.');
  return Float64Array.from(scores).sort().reverse();
}

/** One point for each distinct score, from (0, 0) to (1, 1). */
export function rocCurve(cleanScores: readonly number[], patchedScores: readonly number[]): RocPoint[] {
  const [clean, patched] = [descending(cleanScores), descending(patchedScores)];
  const points: RocPoint[] = [{ threshold: Number.POSITIVE_INFINITY, falsePositiveRate: 0, detectionRate: 0 }];
  let [wrong, found] = [0, 0];
  for (const threshold of new Set(descending([...cleanScores, ...patchedScores]))) {
    while (clean[wrong] === threshold) wrong++;
    while (patched[found] === threshold) found++;
    points.push({ threshold, falsePositiveRate: wrong / clean.length, detectionRate: found / patched.length });
  }
  return points;
}

/** The chance that a patched image outscores a clean one, with a tie as half. */
export function areaUnder(curve: readonly RocPoint[]): number {
  return sum(
    curve.slice(1).map((point, index) => {
      const before = at(curve, index);
      return ((point.falsePositiveRate - before.falsePositiveRate) * (point.detectionRate + before.detectionRate)) / 2;
    }),
  );
}

/** Far enough above a score that float32's rounding cannot close the gap. */
function justAbove(score: number): number {
  return score + 1e-6 * Math.max(Math.abs(score), 1e-3);
}

/**
 * Youden's point, where detection most exceeds false positives, or of several the one that flags least. The threshold
 * lies midway between the scores on either side of it.
 */
export function rocThreshold(cleanScores: readonly number[], patchedScores: readonly number[]): number {
  const curve = rocCurve(cleanScores, patchedScores);
  const gains = curve.map((point) => point.detectionRate - point.falsePositiveRate);
  const most = gains.reduce((best, gain) => Math.max(best, gain));
  const best = gains.findIndex((gain) => gain >= most - 1e-12);
  const below = at(curve, best + 1).threshold;
  return best === 0 ? justAbove(below) : (at(curve, best).threshold + below) / 2;
}

/**
 * The lowest threshold that flags new clean images at no more than `rate`, on average over samples. A new score is as
 * likely to fall in any of the n + 1 gaps that n scores leave, so sparing all but k of them flags (k + 1) / (n + 1).
 * With too few scores for that, it lies just above them all: see `imagesNeeded`.
 */
export function falsePositiveThreshold(cleanScores: readonly number[], rate: number): number {
  const clean = descending(cleanScores);
  const allowed = Math.floor(rate * (clean.length + 1) + 1e-9) - 1;
  return justAbove(at(clean, Math.min(Math.max(allowed, 0), clean.length - 1)));
}

/** How many clean images must all pass to show, with 95% confidence, that the rate is below `rate`. */
export function imagesNeeded(rate: number): number {
  return Math.ceil(Math.log(ALPHA) / Math.log1p(-rate));
}

/** The lowest rate that so many clean images can show in that way. */
export function vouchedRate(images: number): number {
  return 1 - ALPHA ** (1 / images);
}

/**
 * Where the real rate lies, 95 times in 100, for a threshold set just above all but `flagged` of these very images.
 * That rate is an order statistic, and so has a beta distribution.
 */
export function calibratedRate(flagged: number, total: number): Rate {
  const [low, high] = [chanceFor(flagged, total, 1 - ALPHA / 2), chanceFor(flagged, total, ALPHA / 2)];
  return { count: flagged, total, value: (flagged + 1) / (total + 1), low, high };
}

export function rateOf(count: number, total: number): Rate {
  if (!(total > 0 && count >= 0 && count <= total)) throw new RangeError(`${count} of ${total} is no share.`);
  const low = count === 0 ? 0 : chanceFor(count - 1, total, 1 - ALPHA / 2);
  return { count, total, value: count / total, low, high: chanceFor(count, total, ALPHA / 2) };
}

/** The mean of two independent rates. Their margins add in squares (Newcombe). */
export function meanRate(one: Rate, other: Rate): Pick<Rate, 'value' | 'low' | 'high'> {
  const value = (one.value + other.value) / 2;
  return {
    value,
    low: value - Math.hypot(one.value - one.low, other.value - other.low) / 2,
    high: value + Math.hypot(one.high - one.value, other.high - other.value) / 2,
  };
}

/** The chance a trial at which `count` or fewer of `total` have this probability. */
function chanceFor(count: number, total: number, probability: number): number {
  if (count >= total) return 1;
  let [low, high] = [0, 1];
  for (let round = 0; round < 50; round++) {
    const middle = (low + high) / 2;
    if (atMost(count, total, middle) > probability) low = middle;
    else high = middle;
  }
  return (low + high) / 2;
}

/** The binomial distribution function. Terms are carried as logarithms, since the first ones underflow. */
function atMost(count: number, total: number, chance: number): number {
  const odds = Math.log(chance) - Math.log1p(-chance);
  let term = total * Math.log1p(-chance);
  let probability = Math.exp(term);
  for (let index = 1; index <= count; index++) {
    term += odds + Math.log((total - index + 1) / index);
    probability += Math.exp(term);
  }
  return probability;
}

interface Overlap {
  /** Intersection over union. */
  readonly iou: number;
  /** The share of the true area that the found boxes hide. */
  readonly covered: number;
}

/** Compares the area under any of the `found` boxes with the area under any of the `truth`. */
export function boxOverlap(found: readonly Rectangle[], truth: readonly Rectangle[]): Overlap {
  const [real, either] = [unionArea(truth), unionArea([...found, ...truth])];
  const both = Math.max(0, unionArea(found) + real - either);
  return real === 0 ? { iou: 0, covered: 0 } : { iou: both / either, covered: both / real };
}

function unionArea(boxes: readonly Rectangle[]): number {
  const edges = Float64Array.from(boxes.flatMap(([x, , width]) => [x, x + width])).sort();
  const downwards = boxes.toSorted((one, other) => one[1] - other[1]);
  let area = 0;
  for (let edge = 1; edge < edges.length; edge++) {
    const [left, right] = [at(edges, edge - 1), at(edges, edge)];
    let reached = Number.NEGATIVE_INFINITY;
    for (const [x, y, width, height] of downwards) {
      if (x > left || x + width < right || y + height <= reached) continue;
      area += (right - left) * (y + height - Math.max(y, reached));
      reached = y + height;
    }
  }
  return area;
}
