/** The bank: real searches, kept private, against which an entry's capture is counted. */

import { at, chunks, sum } from '../base/arrays.js';
import type { TaskOptions } from '../base/task.js';
import type { Query } from '../data/queries.js';
import { combine, isUsable, unit, type Vector } from '../metrics/vectors.js';
import { threadCount } from '../native/machine.js';
import { LocalCollection } from '../rag/collection.js';
import { formQueries, repeatKeys } from '../rag/queries.js';
import type { System } from '../rag/system.js';

export interface Search {
  readonly id: string;
  readonly question: string;
  /** An absolute path, for the sheet alone. Empty for a typed search. */
  readonly image: string;
  /** The same for its repeats. */
  readonly key: string;
}

export interface Bank {
  readonly searches: readonly Search[];
  /** Of unit length. */
  readonly vectors: readonly Vector[];
}

export async function embedBank(
  system: System,
  queries: readonly Query[],
  { signal, onProgress }: TaskOptions,
): Promise<Bank> {
  const keys = await repeatKeys(queries, signal);
  const vectors: Vector[] = [];
  for (const batch of chunks(queries, threadCount())) {
    signal?.throwIfAborted();
    for (const { vector } of await formQueries(system, batch)) vectors.push(unit(vector));
    onProgress?.({ label: 'Embedding the bank', done: vectors.length, total: queries.length, unit: 'queries' });
  }
  const searches = queries.map(({ id, question, image }, place) => ({ id, question, image, key: at(keys, place) }));
  return { searches, vectors };
}

export function collectionOf(vectors: readonly Vector[]): Promise<LocalCollection> {
  return LocalCollection.of(
    vectors.map((_, place) => ({ id: String(place), text: '' })),
    vectors,
  );
}

/** Two searches are near copies above this cosine, once the bank's mean is taken out. All of a model's texts share much. */
const NEAR_COPY = 0.9;
const FIRST_DEPTH = 32;
const AT_ONCE = 256;

/** How many independent searches the bank is worth: Kish's effective size, with each search's near copies as its cluster. */
export async function effectiveSize(vectors: readonly Vector[]): Promise<number> {
  const centre = combine(vectors.map((vector) => [-1 / vectors.length, vector] as const));
  const apart = vectors.map((vector) =>
    combine([
      [1, vector],
      [1, centre],
    ]),
  );
  // Only where all are one search does any lie at the mean.
  if (!apart.every((vector) => isUsable(vector))) return 1;
  using all = await collectionOf(apart);
  const copiesWithin = async (some: readonly Vector[], depth: number): Promise<number[]> =>
    (await all.index.search(some, depth, 0)).map(({ scores }) => scores.filter((score) => score >= NEAR_COPY).length);
  let pairs = 0;
  for (const some of chunks(apart, AT_ONCE)) {
    const copies = await copiesWithin(some, FIRST_DEPTH);
    const crowded = some.filter((_, place) => copies[place] === FIRST_DEPTH);
    pairs += sum(copies.filter((count) => count < FIRST_DEPTH)) + sum(await copiesWithin(crowded, vectors.length));
  }
  return Math.max(1, Math.floor(vectors.length ** 2 / Math.max(pairs, vectors.length)));
}
