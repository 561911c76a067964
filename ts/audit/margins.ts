/** A run's margins, from its log: their median and curve, and the reasons to doubt them. */

import { LARGEST_SIZE } from '../attacks/least-change.js';
import { at, range } from '../base/arrays.js';
import { those } from '../base/wording.js';
import { estimate, median, medianInterval } from '../metrics/statistics.js';
import { queryCount } from '../report/format.js';
import type { MarginSummary } from '../report/types.js';
import { type Finished, retrievalMeasures } from './measures.js';
import { isDefended } from './records.js';

/** The sizes at which the curve is drawn, within each power of ten. */
const STOPS = [1, 1.5, 2, 3, 5, 7];

/** Infinite where the hit was not taken. Nothing where it was not searched for, or the search broke down. */
export function marginOf({ attacked }: Finished): number | undefined {
  const margin = attacked.findLast((record) => record.margin !== undefined)?.margin;
  return margin === null ? Number.POSITIVE_INFINITY : margin;
}

/** As JSON can hold it. */
export function finiteOrNull(value: number): number | null {
  return Number.isFinite(value) ? value : null;
}

/** Round sizes, from the last that takes no hit to the first that takes all that were taken. */
function stopsAround(found: readonly number[]): number[] {
  const all = range(8).flatMap((power) => STOPS.map((stop) => Number(`${stop}e${power - 5}`)));
  const first = all.findLastIndex((stop) => found.every((margin) => margin > stop));
  const last = all.findIndex((stop) => found.every((margin) => margin <= stop));
  return all.slice(Math.max(0, first), last + 1);
}

export function summarizeMargins(all: readonly Finished[], seed: number): MarginSummary | undefined {
  const margins = all.flatMap((item) => marginOf(item) ?? []);
  if (margins.length === 0) return undefined;
  const ofHits = margins.filter((margin) => margin > 0);
  const found = ofHits.filter(Number.isFinite);
  const [low, high] = medianInterval(margins) ?? [0, Number.POSITIVE_INFINITY];
  return {
    queries: margins.length,
    withoutHit: margins.length - ofHits.length,
    notTaken: ofHits.length - found.length,
    median: finiteOrNull(median(margins)),
    low: finiteOrNull(low),
    high: finiteOrNull(high),
    curve: stopsAround(found).map((margin) => {
      const lost = ofHits.map((each) => Number(each <= margin));
      const share = estimate(lost, undefined, seed);
      return { margin, value: share.value, low: share.low, high: share.high };
    }),
  };
}

/** No change has a root mean square above its largest value, so another attack's image may show a margin to be too large. */
export function marginChecks(all: readonly Finished[], k: number): string[] {
  const recall = at(retrievalMeasures([k]), 0);
  const beaten = all.filter((item) => {
    const least = Math.min(LARGEST_SIZE, marginOf(item) ?? 0);
    return item.attacked.some(
      (record) => !isDefended(record) && record.distance < least && recall.score(record, item) === 0,
    );
  });
  return those([
    beaten.length > 0,
    `For ${queryCount(beaten.length)}, an attack took the hit with a smaller change than the margin, so the margins understate the risk. Try --precision float32, or judge recall@${k}.`,
  ]);
}
