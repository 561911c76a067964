/** What a vector store must do to be audited. docs/stores.md has an example. */
import type { Precision } from '../../models/tower.js';
import type { Hit } from '../collection.js';
import type { Fusion } from '../fusion.js';
import type { StoreFilter } from './filter.js';

export interface StoreEntry {
  readonly id: string;
  /** Empty for an entry that is an image alone. */
  readonly text: string;
  /** The path of its image, if that went into its vector. */
  readonly image?: string | undefined;
  /** What `groupBy` can name. */
  readonly fields?: Readonly<Record<string, string>> | undefined;
}

export interface StoredEntry extends StoreEntry {
  readonly vector: ArrayLike<number>;
}

/** What a store knows of itself. */
export interface StoreFacts {
  /** Give all three, or the entries are listed to find them. `version` changes whenever the entries or their vectors do. */
  readonly size?: number | undefined;
  /** Entries that have an image. */
  readonly images?: number | undefined;
  readonly version?: string | undefined;
  /** How it searches, in a few words. A run is pinned to them, and its report states them. */
  readonly search?: string | undefined;
  /** `false` spares the check of its recall. */
  readonly approximate?: boolean | undefined;
  /** Whether a filter may leave a search short of `k`. The search is then made again with `deep`. */
  readonly filtered?: boolean | undefined;
  /** The most hits that a search can give. */
  readonly mostHits?: number | undefined;
  /** `false`: the order of its hits depends on the vectors' lengths, as with an inner product or a distance. */
  readonly cosine?: boolean | undefined;
  /** How its vectors were made, in place of the options of these names. */
  readonly retriever?: string | undefined;
  readonly fusion?: Fusion | undefined;
  readonly textWeight?: number | undefined;
  readonly precision?: Precision | undefined;
  /** As an index's manifest has them. */
  readonly fingerprint?: string | undefined;
  readonly commit?: string | undefined;
  readonly cutTexts?: number | undefined;
}

/** It is only read. Several calls may be in flight at once. */
export interface Store {
  /** For messages and reports. */
  readonly name: string;
  /**
   * The best `k`, as your application would find them, each with its cosine. With `deep`, ranks beyond the top K are
   * wanted: search as widely as it takes to give `k`.
   */
  search(query: Float32Array, k: number, options: { readonly deep: boolean }): Promise<readonly Hit[]>;
  /** Those that exist, in any order. */
  get(ids: readonly string[]): Promise<readonly StoredEntry[]>;
  /** Every entry, in the same order each time. */
  list(): Iterable<StoreEntry> | AsyncIterable<StoreEntry>;
  describe?(): Promise<StoreFacts>;
  /** Up to `count` entries from all over the store, the same each time, in the order of `list`, which it spares. */
  sample?(count: number, options: { readonly withImage: boolean }): Promise<readonly StoreEntry[]>;
  /** This store, with only the entries that have all these values, in every method. `where` is refused without it. */
  where?(filter: StoreFilter): Store | Promise<Store>;
  /** The true best `k`, against which the recall of `search` is measured. */
  searchExact?(query: Float32Array, k: number): Promise<readonly Hit[]>;
  /** Changes whenever a vector does, for a store whose `version` does not. */
  vectorsVersion?(): Promise<string>;
  /** Called on a store that a module made. One that you pass in is yours to close. */
  close?(): void | Promise<void>;
}
