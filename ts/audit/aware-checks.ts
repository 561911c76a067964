/** An audit's checks on its aware attackers, after Tramèr et al. (arXiv 2002.08347): a weak one flatters a defence. */

import { hasTrait } from '../attacks/registry.js';
import { at } from '../base/arrays.js';
import { signTest } from './gate/chance.js';
import { type Finished, retrievalMeasures } from './measures.js';
import type { AttackTrial } from './plan.js';
import { CLEAN, isDefended, type Trial } from './records.js';
import { rowTitle, unawareOnly } from './wording.js';

/** Three queries against none is the least that a one-sided sign test finds this unlikely. */
const CHANCE = 1 / 8;
/** A gap of at least this many queries, and this share of all, is reported whatever chance could explain. */
const CLEAR_QUERIES = 2;
const CLEAR_SHARE = 0.25;

/** `lost` queries fell to the other attack alone, and `won` to the aware one alone. */
export function isClearlyWeaker(won: number, lost: number, queries: number): boolean {
  return signTest(won, lost) <= CHANCE + 1e-9 || lost - won >= Math.max(CLEAR_QUERIES, CLEAR_SHARE * queries);
}

/** The trials behind the same defence that an aware one could have copied, and so must not lose to. */
function rivalName(aware: AttackTrial, other: AttackTrial): string | undefined {
  if (other.defense !== aware.defense) return undefined;
  const alike = other.attack === aware.attack && other.steps === aware.steps;
  if (alike && !other.adaptive && other.epsilon === aware.epsilon) return 'the unaware attack';
  if (alike && other.adaptive && other.epsilon < aware.epsilon) return `itself at ε = ${other.epsilon}`;
  return hasTrait(other.attack, 'control') && other.epsilon === aware.epsilon ? 'random noise' : undefined;
}

/** A sentence for each reason to doubt the figures behind a defence, at `k`. */
export function awareChecks(all: readonly Finished[], trials: readonly AttackTrial[], k: number): string[] {
  const recall = at(retrievalMeasures([k]), 0);
  const warnings: string[] = [];
  for (const [place, aware] of trials.entries()) {
    if (!aware.adaptive) continue;
    if (all.every(({ attacked }) => at(attacked, place).ignoredDefense)) warnings.push(ignoredDefense(aware));
    for (const [otherPlace, other] of trials.entries()) {
      const rival = rivalName(aware, other);
      if (!rival) continue;
      const gaps = all.flatMap((item) => {
        const pair = [at(item.attacked, place), at(item.attacked, otherPlace)];
        if (pair.some(({ failure }) => failure)) return [];
        const harms = pair.map((record) =>
          hasTrait(aware.attack, 'targeted') ? Number(record.targetRank === 1) : 1 - (recall.score(record, item) ?? 0),
        );
        return [at(harms, 0) - at(harms, 1)];
      });
      const [won, lost] = [gaps.filter((gap) => gap > 0).length, gaps.filter((gap) => gap < 0).length];
      if (!isClearlyWeaker(won, lost, gaps.length)) continue;
      warnings.push(
        `The evaluation is at fault: ${rowTitle(aware)} did less harm than ${rival}, which worked on ${lost} queries where it did not, against ${won} the other way. Its figure is no evidence for the defence. Give it more --steps, or more --samples if the defence is random.`,
      );
      break;
    }
  }
  const defenses = trials.filter((trial) => isDefended(trial) && trial.attack === CLEAN.attack);
  return [...warnings, ...defenses.flatMap(({ defense = '' }) => unawareOnly(defense, trials) ?? [])];
}

export function ignoredDefense({ attack, defense }: Trial): string {
  return `${attack} asked nothing of ${defense}, so its aware row is no evidence that the defence works. Use context.defense in the attack.`;
}
