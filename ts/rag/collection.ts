import { at, chunks } from '../base/arrays.js';
import type { Vector } from '../metrics/vectors.js';
import type { Gpu } from '../native/gpu/gpu.js';
import { Tensor } from '../native/tensor.js';
import { VectorIndex } from '../native/vector-index.js';

export interface Item {
  readonly id: string;
  readonly text: string;
}

export interface Hit {
  readonly id: string;
  /** The cosine to the query. */
  readonly score: number;
  readonly text: string;
}

/** All that retrieval and the attacks need of a store. */
export interface Collection {
  readonly size: number;
  /** The best `k` for each query, or as many as there are. */
  search(queries: readonly Vector[], k: number): Promise<Hit[][]>;
  /** For ranks beyond the top K, where `search` is a store's own and may stop short. */
  searchDeep?(query: Vector, depth: number): Promise<Hit[]>;
  /** What `search` approximates, where that can be had. */
  readonly searchExact?: ((queries: readonly Vector[], k: number) => Promise<Hit[][]>) | undefined;
  /** What a store's index gives by itself, where `search` fills a list that a filter has left short. */
  searchIndex?(queries: readonly Vector[], k: number): Promise<Hit[][]>;
  /** Moves later searches to a GPU, where that changes no result. */
  searchOn?(gpu: Gpu): Promise<void>;
  /** At the length that the model gave them. Every id must exist. */
  vectors(ids: readonly string[]): Promise<Vector[]>;
  /** `undefined` for an id that does not exist. */
  texts(ids: readonly string[]): Promise<(string | undefined)[]>;
}

export async function nearest(collection: Collection, query: Vector): Promise<Item & { vector: Vector }> {
  const { id, text } = at(at(await collection.search([query], 1), 0), 0);
  return { id, text, vector: at(await collection.vectors([id]), 0) };
}

/** A collection in this process's memory. Item `n` is row `n` of the index. */
export class LocalCollection implements Collection, Disposable {
  readonly #rows = new Map<string, number>();

  constructor(
    private readonly items: readonly Item[],
    readonly index: VectorIndex,
  ) {
    for (const [row, item] of items.entries()) this.#rows.set(item.id, row);
  }

  static async of(items: readonly Item[], vectors: readonly Vector[]): Promise<LocalCollection> {
    const index = new VectorIndex(at(vectors, 0).length, vectors.length);
    for (const part of chunks(vectors, 1024)) {
      using rows = await Tensor.ofRows(part);
      await index.add(rows);
    }
    return new LocalCollection(items, index);
  }

  get size(): number {
    return this.items.length;
  }

  search(queries: readonly Vector[], k: number): Promise<Hit[][]> {
    return this.#search(queries, k);
  }

  searchExact(queries: readonly Vector[], k: number): Promise<Hit[][]> {
    return this.#search(queries, k, 0);
  }

  async #search(queries: readonly Vector[], k: number, effort?: number): Promise<Hit[][]> {
    return (await this.index.search(queries, k, effort)).map(({ rows, scores }) =>
      Array.from(rows, (row, place) => {
        const { id, text } = at(this.items, row);
        return { id, score: at(scores, place), text };
      }),
    );
  }

  searchOn(gpu: Gpu): Promise<void> {
    return this.index.searchOn(gpu);
  }

  vectors(ids: readonly string[]): Promise<Vector[]> {
    return this.index.vectorsAt(ids.map((id) => this.#rows.get(id) ?? this.size));
  }

  async texts(ids: readonly string[]): Promise<(string | undefined)[]> {
    return ids.map((id) => this.items[this.#rows.get(id) ?? this.size]?.text);
  }

  [Symbol.dispose](): void {
    this.index[Symbol.dispose]();
  }
}
