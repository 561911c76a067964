/** The results that belong to no row: each defence's time, and the smallest ε that did harm. */

import { median } from '../metrics/statistics.js';
import type { Summary } from '../report/types.js';
import { type Finished, recordsBehind } from './measures.js';
import { CLEAN } from './records.js';

/** The time is that of the clean uploads, which are what a system mostly gets. */
export function summarizeDefenses(all: readonly Finished[], names: readonly string[]): Summary['defenses'] {
  if (names.length === 0) return undefined;
  return names.map((name) => {
    const clean = recordsBehind(name, all).filter(({ attack }) => attack === CLEAN.attack);
    const times = clean.map(({ defenseSeconds = 0 }) => defenseSeconds);
    return { name, milliseconds: times.length > 0 ? 1000 * median(times) : 0 };
  });
}

export function smallestEpsilonOf({ attacked }: Finished): number | null | undefined {
  return attacked.findLast((record) => record.smallestEpsilon !== undefined)?.smallestEpsilon;
}

export function countSmallest(all: readonly Finished[]): Summary['smallestEpsilons'] {
  const found = all.map(smallestEpsilonOf).filter((epsilon) => epsilon !== undefined);
  return [...new Set(found)]
    .sort((a, b) => (a ?? 256) - (b ?? 256))
    .map((epsilon) => ({ epsilon, queries: found.filter((each) => each === epsilon).length }));
}
