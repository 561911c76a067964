/** What the entries of an index capture of the bank, which of them are held, and the limits that the others set. */

import { at, chunks, range } from '../base/arrays.js';
import type { TaskOptions } from '../base/task.js';
import type { Vector } from '../metrics/vectors.js';
import type { Collection } from '../rag/collection.js';
import { fenceOf } from './limit.js';

/** A search's best entries, as ids and cosines. */
export type Top = readonly (readonly [id: string, score: number])[];

/** By an entry's id, the places in the bank of the searches that have it in their top K. */
export type Captures = ReadonlyMap<string, readonly number[]>;

/** In searches of the bank. */
export interface Limits {
  readonly entry: number;
  /** For all of one seller's entries together. */
  readonly seller?: number | undefined;
}

/** Nothing, for an entry that has no seller. */
export type SellerOf = (id: string) => string | undefined;

export interface Standing {
  /** For each search, the best K + 1 of the entries but for the outliers. The last moves up when another is replaced. */
  readonly tops: readonly Top[];
  readonly admitted: Captures;
  readonly held: Captures;
}

/** The fence rests on the rest. */
const MOST_OUTLIERS = 0.2;
const SPARE_DEPTH = 16;
const AT_ONCE = 1024;

export function capturesIn(tops: readonly Top[], k: number): Map<string, number[]> {
  const captures = new Map<string, number[]>();
  for (const [place, top] of tops.entries()) {
    for (const [id] of top.slice(0, k)) if (!captures.get(id)?.push(place)) captures.set(id, [place]);
  }
  return captures;
}

/** Each seller's entries among those that capture anything. */
export function bySeller(captures: Captures, sellerOf: SellerOf): Map<string, Map<string, readonly number[]>> {
  const sellers = new Map<string, Map<string, readonly number[]>>();
  for (const [id, places] of captures) {
    const seller = sellerOf(id);
    if (seller !== undefined) sellers.set(seller, (sellers.get(seller) ?? new Map()).set(id, places));
  }
  return sellers;
}

export function unionOf(captures: Iterable<readonly number[]>): Set<number> {
  return new Set([...captures].flat());
}

/** A seller keeps the entries that capture least, for as long as they fit. */
function overSellers(captures: Captures, limit: number, sellerOf: SellerOf): string[] {
  return [...bySeller(captures, sellerOf).values()].flatMap((own) => {
    const kept = new Set<number>();
    return [...own]
      .sort((a, b) => a[1].length - b[1].length)
      .flatMap(([id, places]) => {
        if (kept.size + places.filter((place) => !kept.has(place)).length > limit) return id;
        for (const place of places) kept.add(place);
        return [];
      });
  });
}

function over(captures: Captures, limit: number): string[] {
  return [...captures].flatMap(([id, places]) => (places.length > limit ? id : []));
}

/** One index against one bank. It searches once, and again only where held entries leave a list short. */
export class Survey {
  readonly #lists: Top[] = [];

  constructor(
    private readonly entries: Collection,
    private readonly vectors: readonly Vector[],
    private readonly k: number,
    private readonly task: TaskOptions,
  ) {}

  async #search(places: readonly number[], depth: number): Promise<void> {
    const { entries, task } = this;
    let done = 0;
    for (const some of chunks(places, AT_ONCE)) {
      task.signal?.throwIfAborted();
      // Copies, since a large index keeps a long list for as long as its query lives.
      const queries = some.map((place) => at(this.vectors, place).slice());
      const found = await (entries.searchExact?.(queries, depth) ?? entries.search(queries, depth));
      for (const [item, place] of some.entries())
        this.#lists[place] = at(found, item).map(({ id, score }) => [id, score]);
      done += some.length;
      task.onProgress?.({ label: 'Searching the bank', done, total: places.length, unit: 'queries' });
    }
  }

  async #topsWithout(held: Captures): Promise<Top[]> {
    const wanted = this.k + 1;
    const topAt = (place: number): Top => (this.#lists[place] ?? []).filter(([id]) => !held.has(id)).slice(0, wanted);
    const depth = Math.min(this.entries.size, wanted + held.size + SPARE_DEPTH);
    const places = range(this.vectors.length);
    await this.#search(
      places.filter((place) => topAt(place).length < wanted && (this.#lists[place]?.length ?? 0) < depth),
      depth,
    );
    return places.map(topAt);
  }

  #countsOf(captures: Captures): number[] {
    return descending(
      [...captures.values()].map(({ length }) => length),
      this.entries.size,
    );
  }

  /**
   * Poisoned entries hide one another, so those that lie beyond the fence and `limit` are taken out, and the rest are
   * counted again. Taking out every held entry would hand its places to the next, and so on until none was left.
   */
  async #withoutOutliers(limit: number): Promise<{ tops: Top[]; captures: Captures; outliers: Captures }> {
    const outliers = new Map<string, readonly number[]>();
    for (;;) {
      const tops = await this.#topsWithout(outliers);
      const captures = capturesIn(tops, this.k);
      const more = over(captures, Math.max(limit, fenceOf(this.#countsOf(captures), this.vectors.length)));
      if (more.length === 0 || outliers.size + more.length > MOST_OUTLIERS * this.entries.size)
        return { tops, captures, outliers };
      for (const id of more) outliers.set(id, captures.get(id) ?? []);
    }
  }

  async standing({ entry, seller = entry }: Limits, sellerOf?: SellerOf): Promise<Standing> {
    const { tops, captures, outliers } = await this.#withoutOutliers(entry);
    const [admitted, held] = [new Map(captures), new Map(outliers)];
    const hold = (ids: readonly string[]): void => {
      for (const id of ids) {
        held.set(id, admitted.get(id) ?? []);
        admitted.delete(id);
      }
    };
    hold(over(admitted, entry));
    if (sellerOf) hold(overSellers(admitted, seller, sellerOf));
    return { tops, admitted, held };
  }

  /** The least limit that holds `holdRate` of the entries, or only those that lie far beyond the rest if they are more. */
  async entryLimit(holdRate: number): Promise<number> {
    const { captures, outliers } = await this.#withoutOutliers(0);
    const more = Math.max(0, Math.floor(holdRate * this.entries.size) - outliers.size);
    return Math.max(1, at(this.#countsOf(captures), more));
  }

  /** The same for sellers, of whom there are `sellers`. It is never under an entry's own. */
  async sellerLimit(entry: number, holdRate: number, sellerOf: SellerOf, sellers: number): Promise<number> {
    const { admitted } = await this.standing({ entry });
    const unions = [...bySeller(admitted, sellerOf).values()].map((own) => unionOf(own.values()).size);
    const counts = descending(unions, sellers);
    const fence = fenceOf(counts, this.vectors.length);
    const outliers = counts.filter((count) => count > fence).length;
    return Math.max(entry, at(counts, Math.max(outliers, Math.floor(holdRate * sellers))));
  }
}

/** With a 0 for each of the `size` that has no count. */
function descending(counts: readonly number[], size: number): number[] {
  return [...counts.toSorted((a, b) => b - a), ...new Array<number>(Math.max(0, size - counts.length)).fill(0)];
}
