/** What queries would retrieve if one entry had another vector. The index is only read. */

import { at } from '../../../base/arrays.js';
import { lazy } from '../../../base/lazy.js';
import type { Vector } from '../../../metrics/vectors.js';
import { type Hit, type Item, LocalCollection } from '../../../rag/collection.js';
import type { System } from '../../../rag/system.js';

/** The best `depth` of all entries but one. The first `top` are as a store's own search gives them. */
export async function rivalsOf(system: System, query: Vector, id: string, depth: number, top = depth): Promise<Hit[]> {
  return (await system.ranking(query, depth + 1, top + 1)).filter((hit) => hit.id !== id).slice(0, depth);
}

export interface Merged {
  readonly hits: readonly Hit[];
  /** The entry's, from 1, or `null` beyond the depth. */
  readonly rank: number | null;
}

/** Several vectors for one entry, each of which is put in turn in the place of the stored one. */
export class Variants implements Disposable {
  readonly #rows = lazy(async () => new Map((await this.system.base.list()).map(({ id }, row) => [id, row])));

  private constructor(
    private readonly system: System,
    private readonly entry: Item,
    private readonly vectors: LocalCollection,
  ) {}

  /** They are scored by the index's own kernel, so that a tie is a tie here too. */
  static async of(system: System, entry: Item, vectors: readonly Vector[]): Promise<Variants> {
    const items = vectors.map((_, place) => ({ id: String(place), text: '' }));
    return new Variants(system, entry, await LocalCollection.of(items, vectors));
  }

  /** The query's best `depth` with each vector, in their order. */
  async merge(query: Vector, depth: number, top = depth): Promise<Merged[]> {
    const { id, text } = this.entry;
    const rivals = await rivalsOf(this.system, query, id, depth, top);
    const scored = at(await this.vectors.search([query], this.vectors.size), 0);
    const merged: Merged[] = [];
    for (const { score } of scored.toSorted((a, b) => Number(a.id) - Number(b.id))) {
      const tied = rivals.filter((rival) => rival.score === score);
      // What an approximate search missed stands behind its top, whatever the score.
      const first = rivals.findIndex((rival) => rival.score <= score);
      const place = (first < 0 ? rivals.length : first) + (await this.#countEarlier(tied));
      const hits = rivals.toSpliced(place, 0, { id, text, score }).slice(0, depth);
      merged.push({ hits, rank: place < depth ? place + 1 : null });
    }
    return merged;
  }

  /** The index puts equal scores in the corpus's order. */
  async #countEarlier(tied: readonly Hit[]): Promise<number> {
    if (tied.length === 0) return 0;
    const rows = await this.#rows();
    return tied.filter(({ id }) => (rows.get(id) ?? 0) < (rows.get(this.entry.id) ?? 0)).length;
  }

  [Symbol.dispose](): void {
    this.vectors[Symbol.dispose]();
  }
}
