/** A user's attack, from a module or the API, checked and made ready to run. */
import { parse } from 'node:path';
import { badArgument, InputError } from '../../base/errors.js';
import type { ChosenAttack } from '../catalogue.js';
import { type CustomAttack, customAttack } from '../custom.js';
import { isRowName, toRowName } from '../names.js';
import { blameOn } from './blame.js';
import type { AttackModule } from './module.js';
import type { WholeAttack } from './types.js';
import { wholeAttack } from './whole.js';

function nameOf(given: object, taken: readonly string[], module: AttackModule | undefined): string {
  const usual = module ? toRowName(parse(module.path).name) || 'custom' : 'craft' in given ? 'custom' : undefined;
  const { name = usual } = given as { name?: unknown };
  if (isRowName(name) && !taken.includes(name)) return name;
  if (name !== undefined && name === usual) {
    throw new InputError(`The name ${name} is in use. Give the attack another, as in { name: 'my-${name}', … }.`);
  }
  throw badArgument("an attack's name", 'up to 40 lower-case letters, digits, - or _, and no name in use', name);
}

function check(given: object, taken: readonly string[], module: AttackModule | undefined): ChosenAttack {
  const name = nameOf(given, taken, module);
  const { craft, objective, stepless } = given as Partial<WholeAttack & CustomAttack>;
  const blame = blameOn(name, module);
  if (!('craft' in given)) {
    if (typeof objective !== 'function') throw badArgument(`the objective of ${name}`, 'a function', objective);
    const attack = customAttack(name, given as CustomAttack, module && blame);
    return { ...attack, name, source: module?.text ?? String(objective) };
  }
  if (objective !== undefined) throw new InputError(`${name} has both craft and objective. Keep one.`);
  if (typeof craft !== 'function') throw badArgument(`the craft of ${name}`, 'a function', craft);
  if (stepless !== undefined && typeof stepless !== 'boolean') {
    throw badArgument(`the stepless of ${name}`, 'true or false', stepless);
  }
  return { ...wholeAttack(name, given as WholeAttack, blame), name, source: module?.text ?? String(craft) };
}

/** `taken`: the names that other rows have. */
export function ownAttack(given: object, taken: readonly string[], module?: AttackModule): ChosenAttack {
  try {
    return { ...check(given, taken, module), imports: module?.imports };
  } catch (error) {
    throw module && error instanceof InputError ? new InputError(`${module.path}: ${error.message}`) : error;
  }
}
