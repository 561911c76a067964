/** `--baseline` with `--metric margin`: whether the system has become easier to mislead. */

import { type MarginChange, marginMovement } from '../../report/comparison.js';
import { queryCount, wholePercent } from '../../report/format.js';
import { marginChange, sharesOf } from '../compare/margins.js';
import type { Pair } from '../compare/sides.js';
import { weigh } from './chance.js';

/** The margins, and the clean recall. */
export const MARGIN_TESTS = 2;
/** A smaller fall is near the search's own resolution, however many queries share it. */
const TOLERANCE = 0.05;

interface MarginVerdict {
  readonly verdict: 'passed' | 'worse' | 'undetermined';
  readonly reason: string;
  readonly margin?: MarginChange;
}

function fell(pairs: readonly Pair[], seed: number): boolean {
  const shares = sharesOf(pairs);
  return shares.length > 0 && weigh(shares, false, MARGIN_TESTS, seed).fails;
}

/** `pairs` are the margins of as many of the `queries` as have one in both runs. */
export function judgeMargins(pairs: readonly Pair[], queries: number, seed: number): MarginVerdict {
  const lacking = `The margin is lacking for ${queries - pairs.length} of ${queryCount(queries)} in one run or both, where it was not searched for or the gradient was zero or NaN. Audit both anew with --metric margin.`;
  if (pairs.length === 0) return { verdict: 'undetermined', reason: lacking };
  const margin = marginChange(pairs, seed);
  const movement = marginMovement(margin);
  if (margin.ratio !== null && margin.ratio < 1 - TOLERANCE && fell(pairs, seed)) {
    return { verdict: 'worse', reason: `It is easier to mislead: ${movement}.`, margin };
  }
  if (pairs.length < queries) return { verdict: 'undetermined', reason: lacking, margin };
  const atWorst = pairs.map(([before]): Pair => [before, 0]);
  if (!fell(atWorst, seed)) {
    const hits = pairs.filter(([before]) => before > 0).length;
    const reason = `This gate could not have failed, since the baseline has a hit for only ${queryCount(hits)}. Audit more queries.`;
    return { verdict: 'undetermined', reason, margin };
  }
  const reason = `The margins did not fall beyond both chance and ${wholePercent(TOLERANCE)}: ${movement}.`;
  return { verdict: 'passed', reason, margin };
}
