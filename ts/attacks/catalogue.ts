import { badArgument } from '../base/errors.js';
import { oneOf } from '../base/options.js';
import type { TaskOptions } from '../base/task.js';
import type { Query } from '../data/queries.js';
import type { Attack } from './attack.js';
import { anyattack, stored } from './baselines.js';
import { type CustomAttack, checkCustomAttack, customAttack } from './custom.js';
import { direct } from './direct.js';
import { hv, modalityStage, semanticStage } from './hv.js';
import { lmm } from './lmm.js';
import { ATTACK_NAMES, type AttackName, ROW_NAMES } from './names.js';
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

export type AttackChoice = AttackName | CustomAttack;

/** An attack as a caller asked for it. */
export interface ChosenAttack extends Attack {
  readonly name: string;
  /** A user's own code as text, or a digest of their files, so that a resumed run can tell when it has changed. */
  readonly source?: string;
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

/** In the order given, with repeats dropped. */
export async function chooseAttacks(given: AttackChoice | readonly AttackChoice[]): Promise<Map<string, ChosenAttack>> {
  const chosen = new Map<string, ChosenAttack>();
  for (const choice of new Set<unknown>([given].flat())) {
    if (typeof choice === 'object' && choice !== null) {
      const custom = checkCustomAttack(choice, [...ATTACK_NAMES, ...ROW_NAMES, ...chosen.keys()]);
      chosen.set(custom.name, { ...customAttack(custom), name: custom.name, source: String(custom.objective) });
    } else {
      const name = oneOf('attack', choice, ATTACK_NAMES);
      chosen.set(name, { ...ATTACKS[name], name });
    }
  }
  if (chosen.size === 0) throw badArgument('attack', 'at least one value', given);
  return chosen;
}
