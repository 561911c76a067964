/** Checks on what a binary file's header claims, before anything is allocated on its word. */
import { product } from '../base/arrays.js';

/** NumPy's own limit. */
export const MOST_AXES = 64;
const LONGEST_NAME = 200;

/** How many values a shape holds. Undefined if it is negative, or overflows, even beside a side of 0. */
export function countOf(shape: readonly number[]): number | undefined {
  if (shape.length > MOST_AXES || shape.some((side) => side < 0)) return undefined;
  return Number.isSafeInteger(8 * product(shape.filter((side) => side !== 0))) ? product(shape) : undefined;
}

/** A name from a file, fit for a message of one line. */
export function excerptOf(name: string): string {
  return name.slice(0, LONGEST_NAME).replace(/[\p{Cc}\s]+/gu, ' ') + (name.length > LONGEST_NAME ? '…' : '');
}

export interface Stretch {
  readonly offset: number;
  readonly length: number;
}

/** Two stretches of a file that share a byte, if any do. */
export function firstOverlap<T extends Stretch>(stretches: readonly T[]): [T, T] | undefined {
  let last: T | undefined;
  for (const next of stretches.filter(({ length }) => length > 0).sort((a, b) => a.offset - b.offset)) {
    if (last && next.offset < last.offset + last.length) return [last, next];
    last = next;
  }
  return undefined;
}
