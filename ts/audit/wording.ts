/** What the notes, the settings, the departures, the checks and the gates share. */

import { basename } from 'node:path';
import { levelsText } from '../report/format.js';
import type { AuditConfig } from './config.js';
import { CLEAN, isDefended, type Trial, UNDEFENDED, WORST_CASE } from './records.js';

/** The statements whose condition holds. */
export function those(...statements: readonly (readonly [holds: boolean, statement: string])[]): string[] {
  return statements.filter(([holds]) => holds).map(([, statement]) => statement);
}

/** Whether the run has any of the named attacks. `hv` stands for its single stages too. */
export function usesOf({ attacks }: AuditConfig): (...names: string[]) => boolean {
  return (...names) => attacks.some((attack) => names.includes(attack.replace(/^hv-stage[12]$/, 'hv')));
}

export function bankOf({ captions }: AuditConfig): string {
  return captions ? `the captions in ${basename(captions)}` : "the knowledge base's texts";
}

export function secondPictureOf({ generatorPerturbation }: AuditConfig): string {
  return generatorPerturbation ? basename(generatorPerturbation) : 'the built-in universal perturbation';
}

export function rowTitle(trial: Trial): string {
  const { attack, patchSize, steps, defense, adaptive } = trial;
  if (attack === CLEAN.attack) return `the clean images${isDefended(trial) ? ` behind ${defense}` : ''}`;
  const bound = patchSize === undefined ? `ε = ${levelsText(trial)}` : `${patchSize} px`;
  const behind = isDefended(trial) ? ` (${adaptive ? 'aware' : 'unaware'} of ${defense})` : '';
  return `${attack}${behind} at ${bound}${steps > 0 && attack !== WORST_CASE ? `, ${steps} steps` : ''}`;
}

/** A warning, if no attacker knew of the defence. */
export function unawareOnly(defense: string, trials: readonly Trial[]): string | undefined {
  if (defense === UNDEFENDED || trials.some((trial) => trial.defense === defense && trial.adaptive)) return undefined;
  const remedy = trials.some(({ steps }) => steps > 0) ? 'Leave out --no-adaptive' : 'Add direct to --attack';
  return `No attacker knew of ${defense}, so its figures are no evidence that it works. ${remedy}.`;
}
