/** A store whose replies are checked, and whose failures are worded. */
import { createHash } from 'node:crypto';
import { resolve } from 'node:path';
import { z } from 'zod';
import { at, chunks } from '../../base/arrays.js';
import { EnvironmentError, InputError } from '../../base/errors.js';
import { wordsWithCause } from '../../base/quote.js';
import type { Entry } from '../../data/corpus.js';
import { isUrl } from '../../data/image-cell.js';
import { quoted } from '../../data/problems.js';
import type { Vector } from '../../metrics/vectors.js';
import { PRECISIONS } from '../../models/tower.js';
import type { Hit } from '../collection.js';
import { FUSIONS } from '../fusion.js';
import { filterText, type StoreFilter } from './filter.js';
import type { Store, StoreFacts } from './store.js';

const IDS_AT_ONCE = 256;

const ID = z.union([z.string(), z.number(), z.bigint()]).transform(String);
const TEXT = z
  .string()
  .nullish()
  .transform((text) => text ?? '');
const ENTRY = z.object({ id: ID, text: TEXT, image: TEXT, fields: z.record(z.string(), ID).nullish() });
const VECTOR = z
  .custom<ArrayLike<number>>((value) => Array.isArray(value) || ArrayBuffer.isView(value), 'expected numbers')
  .transform((value) => Float32Array.from(value));
const STORED = z.array(ENTRY.extend({ vector: VECTOR }));
const HITS = z.array(z.object({ id: ID, score: z.number(), text: TEXT }));
export const FACTS = z
  .object({
    size: z.int().nonnegative(),
    images: z.int().nonnegative(),
    version: z.string(),
    search: z.string(),
    approximate: z.boolean(),
    filtered: z.boolean(),
    mostHits: z.int().positive(),
    cosine: z.boolean(),
    retriever: z.string(),
    fusion: z.enum(FUSIONS),
    textWeight: z.number().nonnegative(),
    precision: z.enum(PRECISIONS),
    fingerprint: z.string(),
    commit: z.string(),
    cutTexts: z.int().nonnegative(),
  })
  .partial();

export type Stored = Entry & { readonly vector: Vector };

/** A client's message, or a store's name, may repeat its URL. */
export function withoutLogins(text: string): string {
  return text
    .replace(/(:\/\/)\S*@/g, '$1')
    .replace(/(password|pwd|token|secret|key)=('[^']*'|[^\s&;]+)/gi, '$1=[hidden]');
}

export function wordsOf(error: unknown): string {
  return wordsWithCause(error, withoutLogins);
}

export function failureOf(name: string, what: string, error: unknown): Error {
  if (error instanceof InputError || error instanceof EnvironmentError) return error;
  if (error instanceof Error && error.name === 'AbortError') return error;
  return new EnvironmentError(`${name}: ${what} failed (${wordsOf(error)}). Check the store, and run again.`);
}

export class CheckedStore implements Disposable {
  readonly name: string;
  #open = true;

  /** Image paths start from `root`. `store` applies `filter` already. `whole` is the user's store that it came from. */
  constructor(
    private readonly store: Store,
    private readonly root: string,
    private readonly owned: boolean,
    readonly filter?: StoreFilter,
    private readonly whole?: Store,
  ) {
    const lacks = (['search', 'get', 'list'] as const).filter((method) => typeof store?.[method] !== 'function');
    const missing = [...(typeof store?.name === 'string' ? [] : ['name']), ...lacks.map((method) => `${method}()`)];
    if (missing.length > 0) {
      throw new InputError(`--index: the store has no ${missing.join(', ')}. docs/stores.md says what one needs.`);
    }
    this.name = withoutLogins(store.name);
  }

  /** It takes this one's place, and closes what this one would. */
  async where(filter: StoreFilter | undefined): Promise<CheckedStore> {
    if (!filter) return this;
    try {
      if (typeof this.store.where !== 'function') {
        throw new InputError(
          `${this.name}: this store has no where(), so it cannot apply --where. Add one, as docs/stores.md shows, or leave out --where.`,
        );
      }
      return new CheckedStore(await this.store.where({ ...filter }), this.root, this.owned, filter, this.store);
    } catch (error) {
      this[Symbol.dispose]();
      throw failureOf(this.name, 'where()', error);
    }
  }

  /** Only a user's own filter is in doubt, and only where an entry shows the field. */
  #checkFiltered(id: string, fields: Readonly<Record<string, string>>): void {
    if (!this.filter || !this.whole) return;
    const [field] =
      Object.entries(this.filter).find(([name, value]) => Object.hasOwn(fields, name) && fields[name] !== value) ?? [];
    if (field === undefined) return;
    throw new InputError(
      `${this.name}: where() let through the entry ${quoted(id)}, whose ${quoted(field)} does not match ${filterText(this.filter)}. Mend the store's filter.`,
    );
  }

  #read<T>(method: string, schema: z.ZodType<T>, reply: unknown): T {
    const { data, error } = schema.safeParse(reply);
    if (!error) return data;
    const { path, message } = at(error.issues, 0);
    throw new InputError(
      `${this.name}: ${method}() gave a reply of the wrong shape (${[path.join('.'), message].filter(Boolean).join(': ')}). docs/stores.md has the right one.`,
    );
  }

  async #call<T>(method: string, schema: z.ZodType<T>, call: () => unknown): Promise<T> {
    try {
      return this.#read(method, schema, await call());
    } catch (error) {
      throw failureOf(this.name, `${method}()`, error);
    }
  }

  #entryOf({ id, text, image, fields }: z.infer<typeof ENTRY>): Entry {
    if (fields) this.#checkFiltered(id, fields);
    // A signed URL's query is a secret, and no image is ever fetched.
    const path = isUrl(image) ? withoutLogins(image.replace(/\?.*/s, '')) : resolve(this.root, image);
    return { id, text, ...(image !== '' && { image: path }), ...(fields && { fields }) };
  }

  async search(query: Vector, k: number, deep: boolean): Promise<Hit[]> {
    return (await this.#call('search', HITS, () => this.store.search(query.slice(), k, { deep }))).slice(0, k);
  }

  get searchesExactly(): boolean {
    return typeof this.store.searchExact === 'function';
  }

  async searchExact(query: Vector, k: number): Promise<Hit[]> {
    return (await this.#call('searchExact', HITS, () => this.store.searchExact?.(query.slice(), k))).slice(0, k);
  }

  /** By id, those that exist. */
  async get(ids: readonly string[]): Promise<Map<string, Stored>> {
    const found = new Map<string, Stored>();
    for (const some of chunks([...new Set(ids)], IDS_AT_ONCE)) {
      for (const entry of await this.#call('get', STORED, () => this.store.get(some)))
        found.set(entry.id, { ...this.#entryOf(entry), vector: entry.vector });
    }
    return found;
  }

  async *list(): AsyncIterable<Entry> {
    try {
      for await (const entry of await this.store.list()) yield this.#entryOf(this.#read('list', ENTRY, entry));
    } catch (error) {
      throw failureOf(this.name, 'list()', error);
    }
  }

  /** Every entry with its vector, a page at a time, in the order of `list`. */
  async *pages(signal: AbortSignal | undefined): AsyncIterable<Stored[]> {
    const fetch = async (ids: readonly string[]): Promise<Stored[]> => {
      signal?.throwIfAborted();
      const found = await this.get(ids);
      return ids.flatMap((id) => found.get(id) ?? []);
    };
    const ids: string[] = [];
    for await (const { id } of this.list()) if (ids.push(id) === IDS_AT_ONCE) yield await fetch(ids.splice(0));
    yield await fetch(ids);
  }

  /** Changes whenever a vector does. They are all read, unless the store has a version for them. */
  async vectorsDigest({ version }: StoreFacts, signal: AbortSignal | undefined): Promise<string> {
    const stated = this.store.vectorsVersion
      ? await this.#call('vectorsVersion', z.string(), () => this.store.vectorsVersion?.())
      : version;
    const hash = createHash('sha256').update(stated ?? '');
    if (stated !== undefined) return hash.digest('hex');
    for await (const page of this.pages(signal)) for (const { vector } of page) hash.update(vector);
    return hash.digest('hex');
  }

  async describe(): Promise<StoreFacts> {
    return this.store.describe ? this.#call('describe', FACTS, () => this.store.describe?.()) : {};
  }

  /** `among` is how many there are to choose from. */
  async sample(count: number, withImage: boolean, among: number): Promise<Entry[]> {
    if (among === 0) return [];
    if (this.store.sample) {
      const entries = await this.#call('sample', z.array(ENTRY), () => this.store.sample?.(count, { withImage }));
      return entries.slice(0, count).map((entry) => this.#entryOf(entry));
    }
    const spaced: Entry[] = [];
    let seen = 0;
    for await (const entry of this.list()) {
      if (withImage && entry.image === undefined) continue;
      if (seen++ * count >= spaced.length * among && spaced.push(entry) === count) break;
    }
    return spaced;
  }

  /** All has been read by now, so a failure to close is no loss. */
  [Symbol.dispose](): void {
    if (this.owned && this.#open) (async () => (this.whole ?? this.store).close?.())().catch(() => {});
    this.#open = false;
  }
}
