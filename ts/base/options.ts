/** Checks for what callers pass in. Each returns the value, or throws an `InputError` that names the option. */
import { badArgument } from './errors.js';

export function wholeNumber(name: string, value: unknown, least: number): number {
  if (typeof value === 'number' && Number.isSafeInteger(value) && value >= least) return value;
  throw badArgument(name, `a whole number of at least ${least}`, value);
}

export function wholeBetween(name: string, value: unknown, least: number, most: number): number {
  if (typeof value === 'number' && Number.isInteger(value) && value >= least && value <= most) return value;
  throw badArgument(name, `a whole number from ${least} to ${most}`, value);
}

export function oneOf<T extends string>(name: string, value: unknown, choices: readonly T[]): T {
  const choice = choices.find((each) => each === value);
  if (choice !== undefined) return choice;
  throw badArgument(name, `one of ${choices.join(', ')}`, value);
}

export function nonEmpty(name: string, value: unknown): string {
  if (typeof value === 'string' && value !== '') return value;
  throw badArgument(name, 'a path or name', value);
}

export function someText(name: string, value: unknown): string {
  if (typeof value === 'string' && value.trim() !== '') return value;
  throw badArgument(name, 'some text', value);
}

/** One value or several, checked, with repeats dropped. */
export function listOf<T, Checked>(name: string, given: T | readonly T[], check: (value: T) => Checked): Checked[] {
  const values = [given].flat() as T[];
  if (values.length === 0) throw badArgument(name, 'at least one value', given);
  return [...new Set(values.map((value) => check(value)))];
}

export function positive(name: string, value: unknown, unit: string): number {
  if (typeof value === 'number' && Number.isFinite(value) && value > 0) return value;
  throw badArgument(name, `a positive number of ${unit}`, value);
}

export function checkObject(name: string, value: unknown): void {
  if (typeof value !== 'object' || value === null) throw badArgument(name, 'an object', value);
}
