/** A store whose replies are checked, and whose failures are worded. */
import { resolve } from 'node:path';
import { z } from 'zod';
import { at, chunks } from '../../base/arrays.js';
import { EnvironmentError, InputError } from '../../base/errors.js';
import { wordsWithCause } from '../../base/quote.js';
import type { Entry } from '../../data/corpus.js';
import { isUrl } from '../../data/image-paths.js';
import type { Vector } from '../../metrics/vectors.js';
import { PRECISIONS } from '../../models/tower.js';
import type { Hit } from '../collection.js';
import { FUSIONS } from '../fusion.js';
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
    mostHits: z.int().positive(),
    cosine: z.boolean(),
    retriever: z.string(),
    fusion: z.enum(FUSIONS),
    textWeight: z.number().nonnegative(),
    precision: z.enum(PRECISIONS),
    fingerprint: z.string(),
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

  /** Image paths start from `root`. */
  constructor(
    private readonly store: Store,
    private readonly root: string,
    private readonly owned: boolean,
  ) {
    const lacks = (['search', 'get', 'list'] as const).filter((method) => typeof store?.[method] !== 'function');
    const missing = [...(typeof store?.name === 'string' ? [] : ['name']), ...lacks.map((method) => `${method}()`)];
    if (missing.length > 0) {
      throw new InputError(`--index: the store has no ${missing.join(', ')}. docs/stores.md says what one needs.`);
    }
    this.name = withoutLogins(store.name);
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
    // A signed URL's query is a secret, and no picture is ever fetched.
    const path = isUrl(image) ? withoutLogins(image.replace(/\?.*/s, '')) : resolve(this.root, image);
    return { id, text, ...(image !== '' && { image: path }), ...(fields && { fields }) };
  }

  async search(query: Vector, k: number, deep: boolean): Promise<Hit[]> {
    return (await this.#call('search', HITS, () => this.store.search(query.slice(), k, { deep }))).slice(0, k);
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
    if (this.owned && this.#open) (async () => this.store.close?.())().catch(() => {});
    this.#open = false;
  }
}
