/** A store as a knowledge base. It holds one vector an entry, so texts and images are embedded apart on demand. */

import { at, keepLatest } from '../../base/arrays.js';
import { EnvironmentError, InputError } from '../../base/errors.js';
import { lazy } from '../../base/lazy.js';
import { Scope } from '../../base/scope.js';
import type { Entry } from '../../data/corpus.js';
import { quoted } from '../../data/problems.js';
import { isReadable } from '../../image/decode.js';
import { isUsable, unit, type Vector } from '../../metrics/vectors.js';
import { embedImages, TextCache } from '../../models/embed.js';
import type { Encoder } from '../../models/encoder.js';
import type { Precision } from '../../models/tower.js';
import { type Collection, type Hit, LocalCollection } from '../collection.js';
import type { KnowledgeBase } from '../folder/read.js';
import type { CheckedStore, Stored } from './checked.js';
import type { StoreContext } from './store.js';

/** An attack asks for the same few entries at every step. */
const KEPT_ENTRIES = 4096;
/** A store with no exact search of its own is read through for one, up to this many entries. */
const MOST_SCANNED = 100_000;

export interface Survey {
  readonly size: number;
  readonly images: number;
  /** All of a small store, and a fixed part of a large one. */
  readonly sample: readonly Entry[];
  /** The same, of those that have an image. */
  readonly withImages: readonly Entry[];
  /** Whether each vector is its text's embedding, and nothing else. */
  readonly textual: boolean;
  /** Whether a query must be of unit length, like the vectors, for a distance to mean what it does in the store. */
  readonly unitQueries: boolean;
  /** Whether its hits come in the order of their cosines. */
  readonly byCosine: boolean;
  /** Whether a filter may leave its search short. */
  readonly filtered: boolean;
  readonly precision: Precision;
}

class StoreCollection implements Collection {
  readonly #kept = new Map<string, Stored>();
  readonly size: number;
  readonly searchExact: Collection['searchExact'];

  constructor(
    private readonly store: CheckedStore,
    private readonly survey: Survey,
    private readonly signal: AbortSignal | undefined,
  ) {
    this.size = survey.size;
    const canScan = survey.byCosine && survey.size <= MOST_SCANNED;
    this.searchExact = store.searchesExactly ? this.#askExactly : canScan ? this.#scan : undefined;
  }

  #asked(query: Vector): Vector {
    return this.survey.unitQueries ? unit(query) : query;
  }

  /** One at a time, since each may keep a core of the server busy. */
  async #askExactly(queries: readonly Vector[], k: number): Promise<Hit[][]> {
    const all: Hit[][] = [];
    for (const query of queries) {
      this.signal?.throwIfAborted();
      all.push(await this.store.searchExact(this.#asked(query), Math.min(k, this.size)));
    }
    return all;
  }

  async #scan(queries: readonly Vector[], k: number): Promise<Hit[][]> {
    let best = queries.map((): Hit[] => []);
    for await (const page of this.store.pages(this.signal)) {
      const usable = page.filter(({ vector }) => isUsable(vector));
      if (usable.length === 0) continue;
      using some = await LocalCollection.of(
        usable,
        usable.map(({ vector }) => vector),
      );
      const found = await some.search(queries, k);
      best = best.map((hits, place) => [...hits, ...at(found, place)].sort((a, b) => b.score - a.score).slice(0, k));
    }
    return best;
  }

  #search(query: Vector, k: number, deep: boolean): Promise<Hit[]> {
    return this.store.search(this.#asked(query), Math.min(k, this.size), deep);
  }

  search(queries: readonly Vector[], k: number): Promise<Hit[][]> {
    return this.survey.filtered ? this.searchInFull(queries, k) : this.searchIndex(queries, k);
  }

  /** A list that comes short is searched for again, more widely. */
  async searchInFull(queries: readonly Vector[], k: number): Promise<Hit[][]> {
    const found = await this.searchIndex(queries, k);
    return Promise.all(
      found.map((hits, place) =>
        hits.length < Math.min(k, this.size) ? this.searchDeep(at(queries, place), k) : hits,
      ),
    );
  }

  searchIndex(queries: readonly Vector[], k: number): Promise<Hit[][]> {
    return Promise.all(queries.map((query) => this.#search(query, k, false)));
  }

  searchDeep(query: Vector, depth: number): Promise<Hit[]> {
    return this.#search(query, depth, true);
  }

  async #get(ids: readonly string[]): Promise<(Stored | undefined)[]> {
    const known = ids.map((id) => this.#kept.get(id));
    const fresh = await this.store.get(ids.filter((_, place) => !known[place]));
    for (const [id, entry] of fresh) this.#kept.set(id, entry);
    keepLatest(this.#kept, KEPT_ENTRIES);
    return ids.map((id, place) => known[place] ?? fresh.get(id));
  }

  async all(ids: readonly string[]): Promise<Stored[]> {
    return (await this.#get(ids)).map((entry, place) => {
      if (entry) return entry;
      throw new EnvironmentError(
        `${this.store.name}: the entry ${quoted(at(ids, place))} was there, and now cannot be fetched. Audit a store that does not change meanwhile, such as a copy.`,
      );
    });
  }

  async vectors(ids: readonly string[]): Promise<Vector[]> {
    return (await this.all(ids)).map(({ vector }) => vector);
  }

  async texts(ids: readonly string[]): Promise<(string | undefined)[]> {
    return (await this.#get(ids)).map((entry) => entry?.text);
  }
}

/** It owns the store. Its `list` is the survey's sample, so that a large store is never read whole. */
export function baseOf(store: CheckedStore, survey: Survey, encoder: Encoder, task: StoreContext): KnowledgeBase {
  const { size, images, sample, withImages, precision } = survey;
  const scope = new Scope();
  scope.own(store);
  const entries = new StoreCollection(store, survey, task.signal);
  const words = new TextCache(encoder, precision);
  const { signal, onProgress, onNotice } = task;

  const bank = lazy(async () => {
    if (sample.length < size) {
      onNotice?.(`Captions come from ${sample.length} of the store's ${size} texts. Name others with --captions.`);
    }
    const texts = [...new Set(sample.map(({ text }) => text))];
    await words.embedAll(texts, "the store's texts", { signal, onProgress });
    return scope.own(await LocalCollection.of(sample, await Promise.all(sample.map(({ text }) => words.embed(text)))));
  });

  const texts: Collection = {
    size,
    texts: (ids) => entries.texts(ids),
    // A bank of captions is the attacker's own, so the store's cap on hits is not.
    search: async (queries, k) =>
      survey.textual ? entries.searchInFull(queries, k) : (await bank()).search(queries, k),
    vectors: async (ids) =>
      survey.textual
        ? entries.vectors(ids)
        : Promise.all((await entries.all(ids)).map(({ text }) => words.embed(text))),
  };

  async function pool(): Promise<Collection | undefined> {
    if (images === 0) return undefined;
    const found: (Entry & { image: string })[] = [];
    for (const { image = '', ...entry } of withImages) if (await isReadable(image)) found.push({ ...entry, image });
    if (found.length === 0) {
      throw new InputError(
        `${store.name}: this attack needs reference images, and the store's cannot be read, such as ${quoted(withImages[0]?.image ?? '')}. Name the folder that its paths start from with --image-root, or any folder of photos with --references.`,
      );
    }
    if (found.length < images) {
      onNotice?.(`References are ${found.length} of the store's ${images} images. Name others with --references.`);
    }
    const files = found.map(({ image }) => image);
    const vectors = await embedImages(encoder, files, { signal, onProgress, precision, what: 'references' });
    return scope.own(await LocalCollection.of(found, vectors));
  }

  const listed = [...new Map([...sample, ...withImages].map((entry) => [entry.id, entry])).values()];
  return {
    entries,
    list: async () => listed,
    texts: async () => texts,
    textVector: async (id) => at(await texts.vectors([id]), 0),
    images: lazy(pool),
    [Symbol.dispose]: () => scope[Symbol.dispose](),
  };
}
