import type { Finding, Neighbour, Region } from './method.js';

/** The candidates, or the most suspect region if there are none. */
export function suspects({ best, regions }: Finding): readonly Region[] {
  return regions.length > 0 ? regions : [best];
}

/** The regions' neighbours, nearest first, with only the nearest of those that share a key. */
export function distinctNeighbours(
  regions: readonly Region[],
  key: (neighbour: Neighbour) => number | string = ({ patch }) => patch,
): Neighbour[] {
  const nearest = new Map<number | string, Neighbour>();
  for (const neighbour of regions.flatMap(({ neighbours }) => neighbours).sort((a, b) => b.similarity - a.similarity)) {
    if (!nearest.has(key(neighbour))) nearest.set(key(neighbour), neighbour);
  }
  return [...nearest.values()];
}
