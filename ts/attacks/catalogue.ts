import { resolve } from 'node:path';
import { badArgument } from '../base/errors.js';
import type { TaskOptions } from '../base/task.js';
import type { Query } from '../data/queries.js';
import type { Attack } from './attack.js';
import { anyattack, stored } from './baselines.js';
import type { CustomAttack } from './custom.js';
import { direct } from './direct.js';
import { hv, modalityStage, semanticStage } from './hv.js';
import { lmm } from './lmm.js';
import {
  ATTACK_NAMES,
  type AttackName,
  type FilesChoice,
  type ModuleChoice,
  namesFiles,
  namesModule,
  ROW_NAMES,
} from './names.js';
import { filesAttack } from './outside/files.js';
import { loadModule } from './outside/module.js';
import { ownAttack } from './outside/own.js';
import { folderOf, rowNames, withHome } from './outside/paths.js';
import type { WholeAttack } from './outside/types.js';
import { patch } from './patches/retriever.js';
import { random } from './random.js';
import { targeted } from './targeted.js';

export const ATTACKS: Readonly<Record<AttackName, Attack>> = {
  hv: hv(modalityStage, semanticStage),
  'hv-stage1': hv(modalityStage),
  'hv-stage2': hv(semanticStage),
  lmm,
  direct,
  'direct-targeted': targeted,
  patch,
  random,
  xtransfer: stored('xtransfer'),
  universal: stored('universal'),
  anyattack,
};

export type AttackChoice = AttackName | FilesChoice | ModuleChoice | CustomAttack | WholeAttack;

/** An attack as a caller asked for it. */
export interface ChosenAttack extends Attack {
  readonly name: string;
  /** A user's own code as text, or a digest of their files, so that a resumed run can tell when it has changed. */
  readonly source?: string;
  /** For a module: a digest of the user's files that it imports. */
  readonly imports?: string | undefined;
  /** The only values of ε at which it has rows. */
  readonly epsilons?: readonly number[];
  /** Checks it against the queries before any model loads, and gives the attack to use. `queries` are those of `all` within the limit. */
  inspect?(
    queries: readonly Query[],
    all: readonly Query[],
    epsilons: readonly number[],
    task: TaskOptions,
  ): Promise<ChosenAttack>;
}

function builtIn(choice: unknown, besidePath: boolean): ChosenAttack {
  const name = ATTACK_NAMES.find((each) => each === choice);
  if (name) return { ...ATTACKS[name], name };
  const comma = besidePath ? ' (a comma ends a path on the command line)' : '';
  throw badArgument(
    'attack',
    `one of ${ATTACK_NAMES.join(', ')}, files:DIR or a .mjs, .js or .cjs file${comma}`,
    choice,
  );
}

/** In the order given, with repeats dropped. */
export async function chooseAttacks(given: AttackChoice | readonly AttackChoice[]): Promise<Map<string, ChosenAttack>> {
  const choices = [...new Set<unknown>([given].flat())];
  const folders = rowNames(choices.filter(namesFiles).map(folderOf));
  const modules = new Set<string>();
  const chosen = new Map<string, ChosenAttack>();
  const add = (attack: ChosenAttack): unknown => chosen.set(attack.name, attack);
  for (const choice of choices) {
    const taken = [...ATTACK_NAMES, ...ROW_NAMES, ...folders.values(), ...chosen.keys()];
    if (namesFiles(choice)) {
      const folder = folderOf(choice);
      add(filesAttack(folders.get(resolve(folder)) ?? 'files', folder));
    } else if (namesModule(choice)) {
      const module = await loadModule(withHome(choice));
      if (!modules.has(module.file)) add(ownAttack(module.exported, taken, module));
      modules.add(module.file);
    } else if (typeof choice === 'object' && choice !== null) add(ownAttack(choice, taken));
    else add(builtIn(choice, folders.size > 0));
  }
  if (chosen.size === 0) throw badArgument('attack', 'at least one value', given);
  return chosen;
}
