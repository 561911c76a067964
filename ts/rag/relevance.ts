import { setImmediate } from 'node:timers/promises';
import { answerMatcher } from '../metrics/answers.js';
import type { Vector } from '../metrics/vectors.js';
import type { Hit, Item } from './collection.js';
import type { System } from './system.js';

interface Labels {
  readonly answers: readonly string[];
  readonly gold: readonly string[];
}

/** Whether an entry is a right passage for one query. */
export type IsPositive = (item: Item) => boolean;

/** How deep a right passage is looked for, to give its rank. */
export const RANK_DEPTH = 10_000;

export function isLabelled({ answers, gold }: Labels): boolean {
  return answers.length + gold.length > 0;
}

/** With no labels, `cleanTop` stands for the truth. */
export function relevanceOf(labels: Labels, cleanTop: readonly string[]): IsPositive {
  const named = new Set(isLabelled(labels) ? labels.gold : cleanTop);
  const holdsAnswer = labels.answers.length > 0 ? answerMatcher(labels.answers) : (): boolean => false;
  return ({ id, text }) => named.has(id) || holdsAnswer(text);
}

/** The best right passage and its rank from 1, unless it lies beyond `RANK_DEPTH`. */
export function bestPositive(system: System, query: Vector, isPositive: IsPositive): ReturnType<typeof bestIn> {
  return bestIn((depth) => system.ranking(query, depth), isPositive);
}

/** The same in any ranking. */
export async function bestIn(
  ranking: (depth: number) => Promise<Hit[]>,
  isPositive: IsPositive,
): Promise<{ hit: Hit; rank: number } | undefined> {
  for (let depth = 100; depth <= RANK_DEPTH; depth *= 10) {
    const hits = await ranking(depth);
    for (const [place, hit] of hits.entries()) {
      if (isPositive(hit)) return { hit, rank: place + 1 };
      if (place % 100 === 99) await setImmediate();
    }
    if (hits.length < depth) break;
  }
  return undefined;
}
