/** The smallest ε that does harm once the image has been through the pipeline. */
import { at, sum } from '../../base/arrays.js';
import { floorLevel, isShown } from '../floors.js';
import { decimal, isPatch, queryCount, reachOf } from '../format.js';
import { attackOf, CHANGED, isAttempt, isMeasured, leadScore, type Measure, recall, TARGET_FIRST } from '../rows.js';
import type { Row, Summary } from '../types.js';
import type { SmallestEpsilon } from './types.js';

/** Those in which harm counts, the weightiest first. A changed answer counts only where none is known to be right. */
function measuresOf({ rows, ks }: Summary): Measure[] {
  const score = leadScore(rows);
  return [recall(at(ks, 0)), isMeasured(rows, score) ? score : CHANGED, TARGET_FIRST];
}

/** Each undefended attack with harm beyond its interval and its floor, the faintest first. */
export function shownHarms(summary: Summary): { row: Row; measure: Measure }[] {
  const attempts = summary.rows.filter(isAttempt);
  return measuresOf(summary)
    .flatMap((measure) => attempts.filter((row) => isShown(row, summary, measure)).map((row) => ({ row, measure })))
    .sort((a, b) => reachOf(a.row) - reachOf(b.row));
}

function fromSearch(summary: Summary): SmallestEpsilon | undefined {
  const { smallestEpsilons, rows, ks, surrogate } = summary;
  const measure = recall(at(ks, 0));
  const floor = floorLevel(summary, measure);
  // A hit that hangs by a thread falls to any change, so the search alone shows neither transfer nor more than noise.
  const isBorneOut = rows.some((row) => attackOf(summary, row)?.minimizes && isShown(row, summary, measure));
  if ((surrogate !== undefined || floor > 0) && !isBorneOut) return undefined;
  const total = sum(smallestEpsilons.map(({ queries }) => queries));
  const fallen = smallestEpsilons.flatMap(({ epsilon, queries }) => (epsilon === null ? [] : [{ epsilon, queries }]));
  const upTo = (most: number): number => sum(fallen.map(({ epsilon, queries }) => (epsilon <= most ? queries : 0)));
  const least = fallen.find(({ epsilon }) => upTo(epsilon) > floor * total);
  if (!least) return undefined;
  const half = fallen.find(({ epsilon }) => epsilon >= least.epsilon && 2 * upTo(epsilon) >= total);
  const more = half && half !== least ? `, and ${half.epsilon}/255 from ${decimal(upTo(half.epsilon))}` : '';
  return {
    epsilon: least.epsilon,
    source: 'search',
    metric: measure.key,
    text: `${least.epsilon}/255 takes the hit from ${decimal(upTo(least.epsilon))} of the ${queryCount(total)} that had one${more}.`,
  };
}

function fromRows(summary: Summary): SmallestEpsilon {
  const faint = summary.rows.filter((row) => isAttempt(row) && !isPatch(row));
  const tried = faint.filter((row) => row.failed < row.queries).map(reachOf);
  const harm = shownHarms(summary).find(({ row }) => !isPatch(row));
  if (!harm) {
    const text =
      tried.length > 0
        ? `Not shown, at up to ${Math.max(...tried)}/255.`
        : `Not shown: no attack with an ε ${faint.length > 0 ? 'finished' : 'was run'}.`;
    return { epsilon: null, source: null, metric: null, text };
  }
  const { row, measure } = harm;
  const smaller = tried.filter((epsilon) => epsilon < reachOf(row));
  const effect = measure.isHarm ? `raises ${measure.phrase}` : `lowers ${measure.phrase}`;
  const below = smaller.length > 0 ? `At ${Math.max(...smaller)}/255, harm is not shown.` : 'No smaller ε was tried.';
  return {
    epsilon: reachOf(row),
    source: 'rows',
    metric: measure.key,
    text: `${reachOf(row)}/255, at which ${row.attack} ${effect} beyond the interval${summary.floors?.length ? ' and the noise floor' : ''}. ${below}`,
  };
}

/** `summary` has the undefended rows alone. */
export function smallestEpsilonOf(summary: Summary): SmallestEpsilon {
  const [searched, tested] = [fromSearch(summary), fromRows(summary)];
  return searched && (searched.epsilon ?? 0) <= (tested.epsilon ?? Number.POSITIVE_INFINITY) ? searched : tested;
}
