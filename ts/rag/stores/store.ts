/** What a vector store must do to be audited, and how a kind of store describes itself to the registry. */

import { type Given, kind, type Options, option, type Parsed } from '../../base/schema.js';
import type { TaskOptions } from '../../base/task.js';
import type { Precision } from '../../models/tower.js';
import type { Hit } from '../collection.js';
import type { FolderOptions, IndexSummary } from '../folder/options.js';
import type { Fusion } from '../fusion.js';
import { filterOf, type StoreFilter, type Where } from './filter.js';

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

/** An option that says where the entries are. It counts through what it loads, and a worker gives its own. */
export const LOCATING = { pin: 'content', worker: 'own' } as const;

/** The options of every kind of store. */
export const SHARED_OPTIONS = {
  where: option(
    { ...kind.checked((where: Where) => filterOf(where)), many: 'whole' },
    {
      ...LOCATING,
      argument: '<field=value>',
      help: "only a store's entries with this value, as in collection=docs (repeatable)",
    },
  ),
  imageRoot: option(kind.path(), {
    ...LOCATING,
    argument: '<dir>',
    help: "folder that a store's image paths start from (default: the working folder)",
  }),
  textWeight: option(kind.nonNegative(), {
    ...LOCATING,
    argument: '<w>',
    help: "for a store: the weight that each entry's text had beside its image (default: 1)",
  }),
  allowMismatch: option(kind.boolean(), {
    pin: 'none',
    worker: 'own',
    help: "go on even if the retriever does not reproduce a store's vectors",
  }),
};

/** What a store is opened with, beside its own options: the shared ones, and others of the commands that bear on it. */
export interface StoreContext extends Given<typeof SHARED_OPTIONS>, TaskOptions {
  readonly retriever?: string | undefined;
  readonly fusion?: Fusion | undefined;
  readonly images?: string | undefined;
  readonly groupBy?: string | undefined;
  readonly poolSize?: number | undefined;
  /** To try a store out: where it holds several collections and none is chosen, one of them is taken. */
  readonly anyCollection?: boolean | undefined;
}

/** How `ragproof index` fills a new store of one kind. */
export interface StoreWriter<Own extends Options = Options> {
  /** Refused unless `--out` names this kind. */
  readonly options: Own;
  /** Where the entries go, with no secret. */
  placeOf(address: string, own: Parsed<Own>): string;
  fill(address: string, own: Parsed<Own>, options: FolderOptions): Promise<IndexSummary>;
}

/** A kind of store that `--index` can name. Every command loads this object, so `open` and `fill` import any client. */
export interface StoreKind<Own extends Options = Options> {
  /** As in "a PostgreSQL table". */
  readonly summary: string;
  /** Its addresses, for help and messages, as in "a URL that starts with postgres://". */
  readonly addresses: string;
  /** Whether an address is a path, and so starts from the working folder and must hold no login. */
  readonly isPath: boolean;
  /** Whether `open` applies `--where`. If not, the store's own `where()` is called, and what it gives is checked. */
  readonly filters: boolean;
  /** Refused unless `--index` names this kind. */
  readonly options: Own;
  readonly writer?: StoreWriter;
  recognises(address: string): boolean;
  /** The address with no secret. It refuses a malformed one, which `flag` gave. */
  nameOf(address: string, flag: string): string;
  open(address: string, own: Parsed<Own>, context: StoreContext): Promise<Store>;
}
