/** The built-in attacks, and the reading of `--attack`. */

import { resolve } from 'node:path';
import { badArgument } from '../base/errors.js';
import { optionsOf } from '../base/schema.js';
import { anyattack } from './anyattack.js';
import type { AttackComponent, AttackTraits } from './attack.js';
import { auto } from './auto.js';
import { direct } from './direct.js';
import { generatorOnly, joint } from './generator.js';
import { hv, hvStage1, hvStage2 } from './hv.js';
import { lmm } from './lmm.js';
import { type FilesChoice, type ModuleChoice, namesFiles, namesModule, ROW_NAMES } from './names.js';
import { ownAttack } from './own/component.js';
import { filesAttack, filesFolderOf, rowNames, withHome } from './own/files.js';
import { loadModule } from './own/module.js';
import type { CustomAttack } from './own/objective.js';
import type { WholeAttack } from './own/whole.js';
import { patch } from './patch.js';
import { random } from './random.js';
import { targeted } from './targeted.js';
import { text } from './text/text.js';
import { universal } from './universal.js';
import { xtransfer } from './xtransfer.js';

export const ATTACKS = [
  hv,
  hvStage1,
  hvStage2,
  lmm,
  direct,
  auto,
  targeted,
  generatorOnly,
  joint,
  patch,
  text,
  random,
  xtransfer,
  anyattack,
  universal,
];

export const ATTACK_OPTIONS = optionsOf(ATTACKS);
export const ATTACK_NAMES = ATTACKS.map(({ name }) => name);
export type AttackName = (typeof ATTACK_NAMES)[number];
export type AttackChoice = AttackName | FilesChoice | ModuleChoice | CustomAttack | WholeAttack;

/** The names of the built-in attacks that have a trait, for a remedy. */
export function attacksWith(trait: keyof AttackTraits): string[] {
  return ATTACKS.filter((attack) => attack[trait]).map(({ name }) => name);
}

/** The attack to name in a remedy. */
export const SUGGESTED = direct.name;

/** Whether a row's attack is a built-in one with that trait. */
export function hasTrait(name: string, trait: keyof AttackTraits): boolean {
  return attacksWith(trait).includes(name);
}

/** Whether a row's attack is aimed at the generator alone, so that retrieval says nothing of its strength. */
export function sparesRetriever(name: string): boolean {
  return ATTACKS.some((attack) => attack.name === name && attack.onGenerator === 'alone');
}

function builtIn(choice: unknown, besidePath: boolean): AttackComponent {
  const attack = ATTACKS.find(({ name }) => name === choice);
  if (attack) return attack;
  const comma = besidePath ? ' (a comma ends a path on the command line)' : '';
  throw badArgument(
    'attack',
    `one of ${ATTACK_NAMES.join(', ')}, files:DIR or a .mjs, .js or .cjs file${comma}`,
    choice,
  );
}

/** In the order given, with repeats dropped. */
export async function chooseAttacks(given: AttackChoice | readonly AttackChoice[]): Promise<AttackComponent[]> {
  const choices = [...new Set<unknown>([given].flat())];
  const folders = rowNames(choices.filter(namesFiles).map(filesFolderOf));
  const modules = new Set<string>();
  const chosen = new Map<string, AttackComponent>();
  const add = (attack: AttackComponent): unknown => chosen.set(attack.name, attack);
  for (const choice of choices) {
    const taken = [...ATTACK_NAMES, ...ROW_NAMES, ...folders.values(), ...chosen.keys()];
    if (namesFiles(choice)) {
      const folder = filesFolderOf(choice);
      add(filesAttack(folders.get(resolve(folder)) ?? 'files', folder));
    } else if (namesModule(choice)) {
      const module = await loadModule(withHome(choice));
      if (!modules.has(module.file)) add(ownAttack(module.exported, taken, module));
      modules.add(module.file);
    } else if (typeof choice === 'object' && choice !== null) add(ownAttack(choice, taken));
    else add(builtIn(choice, folders.size > 0));
  }
  if (chosen.size === 0) throw badArgument('attack', 'at least one value', given);
  return [...chosen.values()];
}
