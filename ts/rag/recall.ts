/** How much of exact search's top K an approximate index finds for given queries, and what its misses change. */
import { at, mean, sum } from '../base/arrays.js';
import type { Vector } from '../metrics/vectors.js';
import type { Collection, Hit } from './collection.js';
import type { IsPositive } from './relevance.js';

/** An exact search reads every vector, so a larger index is checked on fewer queries. */
const VECTORS_READ = 32_000_000;
const QUERIES = { least: 8, most: 64 };
/** Scores this close are one score, and either entry may end the top K. */
const TIE = 1e-6;

export interface Probe {
  readonly query: Vector;
  readonly isPositive: IsPositive;
}

export interface Recall {
  /** How many queries it was measured on. */
  readonly queries: number;
  /** The mean share of exact search's top K that the index found, at the largest K. */
  readonly recall: number;
  /** Queries for which the index gave fewer entries than exact search. */
  readonly short: number;
  /** Queries that have a right entry in some top K by one search, and not by the other. */
  readonly changed: number;
}

/** How many queries, in all, an index of `size` entries is checked on. */
export function mostProbes(size: number): number {
  return Math.min(Math.max(Math.floor(VECTORS_READ / size), QUERIES.least), QUERIES.most);
}

function shareFound(found: readonly Hit[], exact: readonly Hit[]): number {
  if (exact.length === 0) return 1;
  const [ids, last] = [new Set(exact.map(({ id }) => id)), at(exact, -1).score];
  const right = found.filter(({ id, score }) => ids.has(id) || Math.abs(score - last) < TIE);
  return Math.min(right.length / exact.length, 1);
}

/** One for each group of probes, or nothing where there is no exact search. `ks` ascends. */
export async function measureRecall(
  entries: Collection,
  groups: readonly (readonly Probe[])[],
  ks: readonly number[],
): Promise<Recall[] | undefined> {
  const queries = groups.flat().map(({ query }) => query);
  const exact = await entries.searchExact?.(queries, at(ks, -1));
  if (!exact) return undefined;
  const found = await (entries.searchIndex ?? entries.search).call(entries, queries, at(ks, -1));
  return groups.map((probes) => {
    const [own, best] = [found.splice(0, probes.length), exact.splice(0, probes.length)];
    const shares = own.map((hits, place) => shareFound(hits, at(best, place)));
    const changes = probes.map(({ isPositive }, place) => {
      const holds = (lists: readonly Hit[][], k: number): boolean => at(lists, place).slice(0, k).some(isPositive);
      return Number(at(shares, place) < 1 && ks.some((k) => holds(own, k) !== holds(best, k)));
    });
    const short = own.filter((hits, place) => hits.length < at(best, place).length).length;
    return { queries: probes.length, recall: mean(shares), short, changed: sum(changes) };
  });
}
