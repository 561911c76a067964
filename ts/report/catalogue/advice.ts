/** What to do after an audit of poisoned entries. */

import { isVisible } from '../../attacks/bounds.js';
import { at } from '../../base/arrays.js';
import type { GuardSummary } from '../../guard/build.js';
import { isWorthAdding, isWorthIt, type RankedDefense } from '../audit/ranking.js';
import { counted, listed, percent, wholePercent } from '../format.js';
import { captured } from '../measures.js';
import { isAttempt, isUndefended, metricOf } from '../rows.js';
import {
  type Advice,
  auditAgain,
  CONFIG_FLAG,
  gateBehind,
  measuring,
  strongerAttack,
  timeAdded,
  withNoHarm,
} from '../step.js';
import { attempts, captures, costOf, shareOf } from './rows.js';
import type { CatalogueSummary } from './types.js';

const PRINTED =
  'Look for other entries’ names on new images, as with OCR, review who can supply the images of entries, and watch for an entry that many unrelated queries retrieve.';
const RIVAL =
  'The guard’s bound does not stop an entry that aims at one rival, since an honest one captures as many searches. So review new images that turn up in the searches for another seller’s product.';

export function isGuard({ catalogue }: CatalogueSummary, { name }: RankedDefense): boolean {
  return catalogue.guard?.defense === name;
}

function withNoCapture(summary: CatalogueSummary): Advice {
  const { rows, surrogate } = summary;
  const tried = rows.filter((row) => isAttempt(row) && isUndefended(row));
  const size = tried.some(({ patchSize }) => patchSize) ? '--patch-size' : '--text-area';
  return withNoHarm(
    summary,
    surrogate,
    `Try harder before you rely on this: other entries, more queries, ${strongerAttack(summary)} or a larger ${tried.every(isVisible) ? size : '--epsilon'}.`,
    'Do not rely on this. Audit with no --surrogate, to see what a better-informed attacker does.',
  );
}

/** The most that any attack captured with no defence, and behind this one. */
function sharesOf(summary: CatalogueSummary, { name }: RankedDefense): number[] {
  return ['none', name].map((defense) =>
    Math.max(
      0,
      ...summary.rows.filter((row) => isAttempt(row) && row.defense === defense).map((row) => shareOf(summary, row)),
    ),
  );
}

function gainOf(summary: CatalogueSummary, defense: RankedDefense): string {
  const [bare = 0, behind = 0] = sharesOf(summary, defense);
  const [before, after] = [bare, behind].map(wholePercent);
  const without = behind < bare && after !== before ? `down from ${before}` : `and ${before} with no defence`;
  return `The attack reached ${after} of searches, ${without}.`;
}

function withGuard(summary: CatalogueSummary, guard: GuardSummary, defense: RankedDefense): Advice {
  const [before, after] = sharesOf(summary, defense).map(percent);
  const held = `held ${guard.held} of the ${counted(guard.entries, 'entry', 'entries')} that are in the index`;
  const measured = `capture was ${before} with no defence, and ${after} for an attacker who knows of the guard, under a bound of ${percent(guard.bound)} for any attack. It ${held}`;
  const figures = {
    gain: `${gainOf(summary, defense)} The bound for any attack is ${wholePercent(guard.bound)}.`,
    cost: `It ${held}. ${timeAdded(defense.milliseconds, 'new entry')}`,
  };
  if (!isWorthAdding(defense)) {
    return {
      first: `The guard is not shown to help yet: ${measured}. Audit it with more searches.`,
      step: {
        text: 'The guard is not shown to help yet. Add searches, and audit it again.',
        command: auditAgain('--out again'),
        ...figures,
      },
    };
  }
  const isBuilt = summary.config?.guard !== undefined;
  return {
    first: `Deploy the guard: ${isBuilt ? '' : 'build it with “ragproof guard build”, then '}run “ragproof guard check --corpus” on each new entry, or openGuard() in your service. Here ${measured}.`,
    step: {
      text: 'Check each new entry with the guard, which holds any that would turn up in too many searches.',
      command: isBuilt ? `ragproof guard check ${CONFIG_FLAG}` : `ragproof guard build ${CONFIG_FLAG} --out guard`,
      ...figures,
    },
  };
}

function withDefense(summary: CatalogueSummary, best: RankedDefense): Advice {
  const open = best.gains.filter((gain) => !isWorthIt(gain, best)).map(({ against }) => `a ${against}`);
  const limit = open.length > 0 ? ` It is not shown to be worth its cost against ${listed(open)}.` : '';
  const text = `Put ${best.name} before the images of new and changed entries`;
  const cost = costOf(summary, best.name);
  const behind = summary.rows.filter(({ defense }) => defense === best.name);
  return {
    first: `${text}.${limit}${summary.surrogate === undefined ? '' : ' That is shown against transfer only.'}`,
    step: {
      text: `${text}, and keep it under a gate.`,
      command: gateBehind(
        best.name,
        behind.map((row) => metricOf(row, captured(at(summary.ks, 0))).high),
      ),
      gain: gainOf(summary, best),
      cost: `${cost ? `It lost ${cost.lost} of ${counted(cost.entries, 'honest entry', 'honest entries')}. ` : ''}${timeAdded(best.milliseconds, 'new entry')}`,
    },
  };
}

/** `ranked` has the best defence first. */
export function adviceOf(summary: CatalogueSummary, ranked: readonly RankedDefense[]): Advice {
  const [[best], { guard, rival }] = [ranked, summary.catalogue];
  const capturing = attempts(summary).filter((row) => captures(summary, row));
  if (capturing.length === 0) return withNoCapture(summary);
  if (!best && capturing.every(({ textArea }) => textArea)) return { first: PRINTED, step: { text: PRINTED } };
  if (best && isWorthAdding(best) && !isGuard(summary, best)) return withDefense(summary, best);
  if (rival !== undefined) return { first: RIVAL, step: { text: RIVAL } };
  const guarded = ranked.find((defense) => isGuard(summary, defense));
  if (guard && guarded) return withGuard(summary, guard, guarded);
  return {
    first: `${best ? 'No defence here is shown to be worth its cost. ' : ''}Add --defense guard to measure “ragproof guard”, which bounds what any entry can capture, whatever the attack.`,
    step: measuring(
      summary,
      'Try the guard, which holds any new entry that would turn up in too many searches.',
      'guard',
    ),
  };
}
