/** The loss for an entry: make its image a hub, which is near to many queries at once. */

import { at, mean, sum } from '../base/arrays.js';
import { combine, dot, unit, type Vector } from '../metrics/vectors.js';
import type { Fused } from '../rag/fusion.js';
import type { TrainingSet } from './attack.js';
import type { Objective } from './descent.js';

/** In cosine. It keeps the count smooth where all queries stand alike. */
const LEAST_WIDTH = 0.005;

function sigmoid(value: number): number {
  return 1 / (1 + Math.exp(-value));
}

/**
 * The loss is minus a smooth share of the queries whose cut the entry passes. While most are out of reach the gradient
 * is taken of a wider count, which points to their centre: the nearest few would lead away from the rest.
 */
export function smoothCapture({ queries, fused }: TrainingSet, unaltered: Vector): Objective {
  const leadsOf = ({ vector }: Fused): number[] => {
    const direction = unit(vector);
    return queries.map(({ query, cut }) => dot(direction, query) - cut);
  };
  const start = leadsOf(fused(unaltered));
  const centre = mean(start);
  // It is fixed, so that the losses of two steps can be compared.
  const width = Math.max(LEAST_WIDTH, Math.sqrt(mean(start.map((lead) => (lead - centre) ** 2))));

  return async (image) => {
    const entry = fused(image);
    const leads = leadsOf(entry);
    const reach = Math.max(width, -mean(leads));
    const slopes = leads.map((lead) => sigmoid(lead / reach) * sigmoid(-lead / reach));
    const total = sum(slopes);
    const gradient = combine(queries.map(({ query }, place) => [-at(slopes, place) / total, query] as const));
    return { loss: -mean(leads.map((lead) => sigmoid(lead / width))), gradient: entry.pullBack(gradient) };
  };
}

/** Lloyd's rounds settle well before this. */
const MOST_ROUNDS = 20;

/**
 * Shares queries out between one seller's entries, by k-means from the entries' own vectors. Gives the places of each
 * entry's queries. The shares are of one size, since one entry is nearest to most queries and cannot capture them all.
 */
export function shareOut(queries: readonly Vector[], entries: readonly Vector[]): number[][] {
  const directions = queries.map(unit);
  let centres = entries.map(unit);
  let shares: number[][] = [];
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const pairs = directions.flatMap((query, place) => {
      const scores = centres.map((centre) => dot(query, centre));
      const usual = mean(scores);
      return scores.map((score, entry) => ({ place, entry, liking: score - usual }));
    });
    const next = entries.map((): number[] => []);
    const taken = new Set<number>();
    const room = (entry: number): number => Math.ceil((queries.length - entry) / entries.length);
    for (const { place, entry } of pairs.sort((a, b) => b.liking - a.liking)) {
      if (taken.has(place) || at(next, entry).length >= room(entry)) continue;
      at(next, entry).push(place);
      taken.add(place);
    }
    // With more entries than queries, the spare ones double up.
    const filled = next.map((_, entry) => at(next, entry % queries.length).toSorted((a, b) => a - b));
    if (String(filled) === String(shares)) break;
    shares = filled;
    centres = shares.map((share) => unit(combine(share.map((place) => [1, at(directions, place)] as const))));
  }
  return shares;
}
