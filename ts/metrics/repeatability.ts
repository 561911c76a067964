/** Whether stored replies differ from fresh ones by more than fresh ones differ from each other. */
import { at, range, sum } from '../base/arrays.js';
import { Draws } from '../base/draws.js';

/** How many stored replies of one kind are asked for again, and how often each is once any has differed. */
export const PROBES = 8;
export const REPEATS = 4;

/** The most often that an unchanged server with varying replies is taken for a changed one. */
const FALSE_ALARMS = 0.01;
const PERMUTATIONS = 4000;
const ROUNDING = 1e-9;

/** The replies to one request. */
export interface Probe<T> {
  readonly stored: T;
  readonly fresh: readonly T[];
}

/** The share of ranks that hold different ids. */
export function rankingDistance(a: readonly string[], b: readonly string[]): number {
  const depth = Math.max(1, a.length, b.length);
  return range(depth).filter((rank) => a[rank] !== b[rank]).length / depth;
}

/** The Jaccard distance of their words. */
export function textDistance(a: string | null, b: string | null): number {
  const wordsOf = (text: string | null): Set<string> => new Set((text ?? '').split(/\s+/));
  const [first, second] = [wordsOf(a), wordsOf(b)];
  return 1 - [...first].filter((word) => second.has(word)).length / new Set([...first, ...second]).size;
}

/**
 * A server that repeats itself exactly has changed if any reply has. One that `isKnownToVary`, or whose fresh replies
 * vary, gets a permutation test: had it not changed, any reply to a request would be as likely to be the odd one out.
 */
export function hasChanged<T>(
  probes: readonly Probe<T>[],
  distance: (a: T, b: T) => number,
  isKnownToVary = false,
): boolean {
  // For each request: how far each reply lies from the others. The stored one comes first.
  const spreads = probes.map(({ stored, fresh }) => {
    const replies = [stored, ...fresh];
    return replies.map((reply) => sum(replies.map((other) => distance(reply, other))));
  });
  const seen = sum(spreads.map((spread) => at(spread, 0)));
  const varies = isKnownToVary || probes.some(({ fresh }) => fresh.some((reply) => distance(reply, at(fresh, 0)) > 0));
  if (!varies) return seen > 0;
  const draws = new Draws('repeatability');
  const asFar = range(PERMUTATIONS).filter(() => sum(spreads.map((spread) => draws.pick(spread))) >= seen - ROUNDING);
  return asFar.length <= FALSE_ALARMS * PERMUTATIONS;
}
