/** How a row is named in a sentence. */

import { isVisible } from '../attacks/bounds.js';
import { boundText, levelsText } from '../report/format.js';
import { CLEAN, isDefended, type Trial, UNDEFENDED, WORST_CASE } from './records.js';

export function rowTitle(trial: Trial): string {
  const { attack, steps, defense, adaptive } = trial;
  if (attack === CLEAN.attack) return `the clean images${isDefended(trial) ? ` behind ${defense}` : ''}`;
  const bound = isVisible(trial) ? boundText(trial) : `ε = ${levelsText(trial)}`;
  const behind = isDefended(trial) ? ` (${adaptive ? 'aware' : 'unaware'} of ${defense})` : '';
  return `${attack}${behind} at ${bound}${steps > 0 && attack !== WORST_CASE ? `, ${steps} steps` : ''}`;
}

/** A warning, if no attacker knew of the defence. */
export function unawareOnly(defense: string, trials: readonly Trial[]): string | undefined {
  if (defense === UNDEFENDED || trials.some((trial) => trial.defense === defense && trial.adaptive)) return undefined;
  const remedy = trials.some(({ steps, textArea }) => steps > 0 || textArea)
    ? 'Leave out --no-adaptive'
    : 'Add direct to --attack';
  return `No attacker knew of ${defense}, so the attacks on it are no evidence that it works. ${remedy}.`;
}
