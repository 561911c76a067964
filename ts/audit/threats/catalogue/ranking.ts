/** What queries would retrieve if some entries had other vectors. The index is only read. */

import { at } from '../../../base/arrays.js';
import { lazy } from '../../../base/lazy.js';
import type { Vector } from '../../../metrics/vectors.js';
import { type Hit, type Item, LocalCollection } from '../../../rag/collection.js';
import type { System } from '../../../rag/system.js';

function without(hits: readonly Hit[], entries: readonly Item[], depth: number): Hit[] {
  const ids = new Set(entries.map(({ id }) => id));
  return hits.filter(({ id }) => !ids.has(id)).slice(0, depth);
}

/** The best `depth` of all entries but the `absent`. */
export async function othersOf(system: System, query: Vector, absent: readonly Item[], depth: number): Promise<Hit[]> {
  const deeper = depth + absent.length;
  return without(await system.ranking(query, deeper, deeper), absent, depth);
}

/** One state of the index. */
export interface Variant {
  /** The entries whose stored vectors are taken out. */
  readonly absent: readonly Item[];
  /** What is put in. */
  readonly added: readonly { readonly entry: Item; readonly vector: Vector }[];
}

export interface Merged {
  readonly hits: readonly Hit[];
  /** The added entry that scores best. */
  readonly best: string;
  /** Its rank, from 1, or `null` beyond the depth. */
  readonly rank: number | null;
}

export class Variants implements Disposable {
  readonly #rows = lazy(async () => new Map((await this.system.base.list()).map(({ id }, row) => [id, row])));

  private constructor(
    private readonly system: System,
    private readonly variants: readonly Variant[],
    private readonly vectors: LocalCollection,
  ) {}

  /** They are scored by the index's own kernel, so that a tie is a tie here too. */
  static async of(system: System, variants: readonly Variant[]): Promise<Variants> {
    const vectors = variants.flatMap(({ added }) => added.map(({ vector }) => vector));
    const items = vectors.map((_, place) => ({ id: String(place), text: '' }));
    return new Variants(system, variants, await LocalCollection.of(items, vectors));
  }

  /** Each vector in turn in the place of the entry's own. */
  static ofEntry(
    system: System,
    entry: Item,
    vectors: readonly Vector[],
    absent: readonly Item[] = [entry],
  ): Promise<Variants> {
    return Variants.of(
      system,
      vectors.map((vector) => ({ absent, added: [{ entry, vector }] })),
    );
  }

  /** The query's best `depth` in each variant, in their order. The first `top` are as a store's own search gives them. */
  async merge(query: Vector, depth: number, top = depth): Promise<Merged[]> {
    const spare = Math.max(...this.variants.map(({ absent }) => absent.length));
    const ranking = await this.system.ranking(query, depth + spare, top + spare);
    const scored = at(await this.vectors.search([query], this.vectors.size), 0);
    const scores = scored.toSorted((a, b) => Number(a.id) - Number(b.id)).map(({ score }) => score);
    const merged: Merged[] = [];
    let next = 0;
    for (const { absent, added } of this.variants) {
      const own = added.map(({ entry: { id, text } }): Hit => ({ id, text, score: at(scores, next++) }));
      const hits = without(ranking, absent, depth);
      for (const hit of own) hits.splice(await this.#placeOf(hit, hits), 0, hit);
      const place = hits.findIndex((hit) => own.includes(hit));
      merged.push({ hits: hits.slice(0, depth), best: at(hits, place).id, rank: place < depth ? place + 1 : null });
    }
    return merged;
  }

  /** The index puts equal scores in the corpus's order. */
  async #placeOf({ id, score }: Hit, hits: readonly Hit[]): Promise<number> {
    // What an approximate search missed stands behind its top, whatever the score.
    const first = hits.findIndex((hit) => hit.score <= score);
    if (first < 0) return hits.length;
    const tied = hits.filter((hit) => hit.score === score);
    if (tied.length === 0) return first;
    const rows = await this.#rows();
    return first + tied.filter((hit) => (rows.get(hit.id) ?? 0) < (rows.get(id) ?? 0)).length;
  }

  [Symbol.dispose](): void {
    this.vectors[Symbol.dispose]();
  }
}
