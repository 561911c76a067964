import { undefended } from '../rows.js';
import type { Summary } from '../types.js';
import { adviceOf } from './advice.js';
import { rankDefenses, rankingGrid } from './ranking.js';
import { smallestEpsilonOf } from './smallest.js';
import { threatOf } from './threat.js';
import type { Decision } from './types.js';
import type { DecisionView } from './views.js';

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

export function decisionView(summary: Summary): DecisionView {
  const decision = decide(summary);
  return { ...decision, ranking: decision.defenses.length > 0 ? rankingGrid(summary, decision.defenses) : undefined };
}
