/** A user's attack, from a module or the API, checked and made ready to run. */

import { parse } from 'node:path';
import { badArgument, InputError } from '../../base/errors.js';
import { contentPin } from '../../base/schema.js';
import { sha256 } from '../../store/checksum.js';
import type { Attack, AttackComponent } from '../attack.js';
import { isRowName, toRowName } from '../names.js';
import { type AttackModule, blameOn } from './module.js';
import { type CustomAttack, customAttack } from './objective.js';
import { type WholeAttack, wholeAttack } from './whole.js';

function nameOf(given: object, taken: readonly string[], module: AttackModule | undefined): string {
  const usual = module ? toRowName(parse(module.path).name) || 'custom' : 'craft' in given ? 'custom' : undefined;
  const { name = usual } = given as { name?: unknown };
  if (isRowName(name) && !taken.includes(name)) return name;
  if (name !== undefined && name === usual) {
    throw new InputError(`The name ${name} is in use. Give the attack another, as in { name: 'my-${name}', … }.`);
  }
  throw badArgument("an attack's name", 'up to 40 lower-case letters, digits, - or _, and no name in use', name);
}

function attackOf(name: string, given: object, module: AttackModule | undefined): { attack: Attack; code: unknown } {
  const { craft, objective, stepless } = given as Partial<WholeAttack & CustomAttack>;
  const blame = blameOn(name, module);
  if (!('craft' in given)) {
    if (typeof objective !== 'function') throw badArgument(`the objective of ${name}`, 'a function', objective);
    return { attack: customAttack(name, given as CustomAttack, module && blame), code: objective };
  }
  if (objective !== undefined) throw new InputError(`${name} has both craft and objective. Keep one.`);
  if (typeof craft !== 'function') throw badArgument(`the craft of ${name}`, 'a function', craft);
  if (stepless !== undefined && typeof stepless !== 'boolean') {
    throw badArgument(`the stepless of ${name}`, 'true or false', stepless);
  }
  return { attack: wholeAttack(name, given as WholeAttack, blame), code: craft };
}

/** `taken`: the names that other rows have. */
export function ownAttack(given: object, taken: readonly string[], module?: AttackModule): AttackComponent {
  try {
    const name = nameOf(given, taken, module);
    const { attack, code } = attackOf(name, given, module);
    const pins = {
      [`the objective of ${name}`]: contentPin(sha256(module?.text ?? String(code))),
      ...(module && { [`what ${name} imports`]: contentPin(module.imports) }),
    };
    return { name, summary: 'An attack of your own.', options: {}, open: () => ({ ...attack, pins: () => pins }) };
  } catch (error) {
    throw module && error instanceof InputError ? new InputError(`${module.path}: ${error.message}`) : error;
  }
}
