/** Bounds on what is read, so that a damaged or hostile file is refused before it can exhaust the memory. */
import { checkObject, oneOf, wholeNumber } from './options.js';

export interface Limits {
  /** Of one image, or of each of its frames. */
  readonly maxPixels: number;
  /** Of one line or record of a corpus, a query file or the like. */
  readonly maxLineBytes: number;
  /** Of arrays and objects within one another. */
  readonly maxNesting: number;
}

export const DEFAULT_LIMITS: Limits = { maxPixels: 2 ** 28, maxLineBytes: 16 * 2 ** 20, maxNesting: 64 };
const NAMES = Object.keys(DEFAULT_LIMITS) as (keyof Limits)[];

let current = DEFAULT_LIMITS;

export function limits(): Limits {
  return current;
}

/** Changes those that are given, for every later call on this thread. */
export function setLimits(changes: { readonly [Name in keyof Limits]?: number | undefined }): void {
  checkObject('limits', changes);
  const given = Object.entries(changes).filter(([, value]) => value !== undefined);
  const checked = given.map(([name, value]) => [oneOf('a limit', name, NAMES), wholeNumber(name, value, 1)]);
  current = { ...current, ...Object.fromEntries(checked) };
}
