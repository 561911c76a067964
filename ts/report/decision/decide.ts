import { undefended } from '../rows.js';
import type { Summary } from '../types.js';
import { adviceOf } from './advice.js';
import { rankDefenses } from './ranking.js';
import { smallestEpsilonOf } from './smallest.js';
import { threatOf } from './threat.js';
import type { Decision } from './types.js';

export type { Decision } from './types.js';

/** Who attacks whom, how little is enough, which defences are worth their cost, and what to do first. */
export function decide(summary: Summary): Decision {
  const defenses = rankDefenses(summary);
  return {
    ...threatOf(summary),
    smallestEpsilon: smallestEpsilonOf(undefended(summary)),
    defenses,
    first: adviceOf(summary, defenses),
  };
}
