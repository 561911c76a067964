/** A store over the rows that a client gives. LanceDB, Chroma and Qdrant each supply only `Rows`. */

import { createHash } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { LRUCache } from 'lru-cache';
import { spaced } from '../../base/arrays.js';
import { InputError } from '../../base/errors.js';
import { lazy } from '../../base/lazy.js';
import { firstFew, flagOf } from '../../base/wording.js';
import { cacheImage } from '../../data/image-cache.js';
import { quoted } from '../../data/problems.js';
import { cosine, isUsable, type Vector } from '../../metrics/vectors.js';
import { sha256 } from '../../store/checksum.js';
import type { Hit } from '../collection.js';
import { failureOf } from './checked.js';
import { type Columns, type Distance, LISTED } from './columns.js';
import { filterOf, type StoreFilter } from './filter.js';
import { type Content, contentOf, type Fields, fieldOf, findPath, likelyPath, namesIn, textOf } from './layout.js';
import type { Store, StoreContext, StoredEntry, StoreEntry, StoreFacts } from './store.js';

/** A row may hold a whole image, so pages start small, and grow to about `PAGE_BYTES`. */
const PAGE_ROWS = { first: 16, most: 2048 };
const PAGE_BYTES = 2 ** 24;
/** An attack finds the same entries at every step, so their texts and vectors are kept. */
const KEPT_BYTES = 2 ** 27;

interface Row {
  /** The store's own id. */
  readonly key: string;
  readonly fields: Fields;
  readonly vector?: Vector | undefined;
}

/** The field at `path` has one of the values, each read as the field's type. */
export interface Match {
  readonly path: readonly string[];
  readonly values: readonly string[];
}

interface Selection {
  readonly matches: readonly Match[];
  /** Only these. Some may be of a form that no key has. */
  readonly keys?: readonly string[] | undefined;
  readonly vectors?: boolean;
}

export interface Rows {
  readonly name: string;
  /** How many there are, with or without a vector. */
  readonly count: number;
  /** Which vectors are searched. */
  readonly vectors: string;
  readonly distance: Distance;
  /** The approximate index, with the settings of its search. */
  readonly index: string | undefined;
  /** Whether `nearest` can leave the index aside. */
  readonly searchesExactly: boolean;
  /** The field that serves as the id, in place of the key, unless a flag names one. */
  readonly idField?: string | undefined;
  /** The rows that have a vector, in a fixed order. `size()` is how many the next page should have. */
  pages(selection: Selection, size: () => number): AsyncIterable<readonly Row[]>;
  /** Keys, best first. */
  nearest(query: Vector, k: number, matches: readonly Match[], exact: boolean): Promise<string[]>;
  close?(): void;
}

export type RowOptions = Columns & StoreContext;

/** What a value of `--where` may stand for, in a store whose fields have no fixed type. */
export function readingsOf(value: string): (string | number | boolean)[] {
  if (/^(true|false)$/i.test(value)) return [value, /^t/i.test(value)];
  const isNumber = /^-?(0|[1-9]\d*)(\.\d+)?$/.test(value) && Math.abs(Number(value)) <= Number.MAX_SAFE_INTEGER;
  return isNumber ? [value, Number(value)] : [value];
}

/** The one that a flag names, or else the only one. `what` is as in "table". */
export function chooseAmong(
  place: string,
  what: string,
  flag: string,
  names: readonly string[],
  wanted: string | undefined,
): string {
  const chosen = wanted ?? (names.length === 1 ? names[0] : undefined);
  if (chosen !== undefined && names.includes(chosen)) return chosen;
  if (names.length === 0) throw new InputError(`${place}: there is no ${what} here. Name another with --index.`);
  const cause = wanted === undefined ? `there is more than one ${what}` : `there is no ${what} ${quoted(wanted)}`;
  throw new InputError(`${place}: ${cause}. Give ${flag} one of ${firstFew(names.map(quoted), LISTED)}.`);
}

/** Roughly, as they cross the network. */
function bytesOf(value: unknown): number {
  if (typeof value === 'string') return value.length;
  if (ArrayBuffer.isView(value)) return value.byteLength * 4;
  return typeof value === 'object' && value
    ? Object.values(value).reduce((all: number, each) => all + bytesOf(each), 8)
    : 8;
}

/** An entry's image is a file, so one that a row holds is copied into the cache. */
async function fileOf(image: Content['image']): Promise<string | undefined> {
  if (typeof image === 'object') return cacheImage(image);
  return image?.startsWith('file:///') ? fileURLToPath(image) : image;
}

interface Survey {
  readonly keys: readonly string[];
  readonly withImages: readonly string[];
  readonly version: string;
}

type Found = Omit<Hit, 'score'> & { readonly vector: Vector | undefined };

class RowStore implements Store {
  readonly name: string;
  readonly searchExact: Store['searchExact'];
  readonly #matches: readonly Match[];
  readonly #idField: string | undefined;
  readonly #survey = lazy(() => this.#readAll());
  readonly #found = new LRUCache<string, Found>({
    maxSize: KEPT_BYTES,
    sizeCalculation: ({ text, vector }) => 256 + text.length + (vector?.byteLength ?? 0),
  });
  #pageRows = PAGE_ROWS.first;

  /** `first` are a few rows, which show where the fields lie. */
  constructor(
    private readonly rows: Rows,
    private readonly first: readonly Fields[],
    private readonly filter: StoreFilter | undefined,
    private readonly options: RowOptions,
  ) {
    this.name = rows.name;
    this.searchExact = rows.searchesExactly ? (query, k) => this.#nearest(query, k, true) : undefined;
    this.#matches = Object.entries(filter ?? {}).map(([name, value]) => this.#match(name, [value]));
    this.#idField = options.idColumn ?? rows.idField;
    if (this.#idField !== undefined && first.length > 0 && !findPath(first, this.#idField))
      throw this.#fault(`there is no field ${quoted(this.#idField)}`, '--id-column');
  }

  #match(name: string, values: readonly string[]): Match {
    return { path: likelyPath(this.first, name), values };
  }

  #fault(cause: string, flag: string): InputError {
    const names = firstFew([...new Set(this.first.flatMap(namesIn))].map(quoted), LISTED) || 'none';
    return new InputError(`${this.name}: ${cause}. Name one with ${flag}. Its first rows have ${names}.`);
  }

  async *#read({ matches = [], ...selection }: Partial<Selection>): AsyncIterable<Row> {
    const all = { ...selection, matches: [...this.#matches, ...matches] };
    for await (const page of this.rows.pages(all, () => this.#pageRows)) {
      this.options.signal?.throwIfAborted();
      const fitting = Math.ceil((PAGE_BYTES * page.length) / bytesOf(page));
      if (page.length > 0) this.#pageRows = Math.min(fitting, 4 * this.#pageRows, PAGE_ROWS.most);
      yield* page;
    }
  }

  async *#byKeys(keys: readonly string[], vectors: boolean): AsyncIterable<Row> {
    for (let start = 0; start < keys.length; ) {
      const some = keys.slice(start, start + this.#pageRows);
      start += some.length;
      yield* this.#read({ keys: some, vectors });
    }
  }

  #idOf({ key, fields }: Row): string {
    return this.#idField === undefined ? key : textOf(fieldOf(fields, this.#idField));
  }

  async #entryOf(row: Row): Promise<StoreEntry> {
    const { text, image } = contentOf(row.fields, this.options);
    const { groupBy } = this.options;
    const group = groupBy === undefined ? '' : textOf(fieldOf(row.fields, groupBy));
    const fields = groupBy !== undefined && group !== '' ? { [groupBy]: group } : undefined;
    return { id: this.#idOf(row), text, image: await fileOf(image), fields };
  }

  /** The order is the store's own. The cosines come from the stored vectors, whatever its distance or quantisation. */
  async #nearest(query: Vector, k: number, exact: boolean): Promise<Hit[]> {
    const keys = await this.rows.nearest(query, k, this.#matches, exact);
    const found = new Map(keys.map((key) => [key, this.#found.get(key)]));
    const fresh = keys.filter((key) => !found.get(key));
    for await (const row of this.#byKeys(fresh, true)) {
      const vector = row.vector && isUsable(row.vector) ? row.vector : undefined;
      const each = { id: this.#idOf(row), text: contentOf(row.fields, this.options).text, vector };
      found.set(row.key, each);
      this.#found.set(row.key, each);
    }
    // A zero vector has no cosine.
    return [...found.values()].flatMap((each) =>
      each?.vector ? { id: each.id, text: each.text, score: cosine(query, each.vector) } : [],
    );
  }

  async search(query: Vector, k: number, { deep }: { readonly deep: boolean }): Promise<readonly Hit[]> {
    const hits = await this.#nearest(query, k, false);
    const isShort = deep && this.rows.index && hits.length < Math.min(k, (await this.#survey()).keys.length);
    return isShort && this.searchExact ? this.searchExact(query, k) : hits;
  }

  async get(ids: readonly string[]): Promise<StoredEntry[]> {
    const rows =
      this.#idField === undefined
        ? this.#byKeys(ids, true)
        : this.#read({ matches: [this.#match(this.#idField, ids)], vectors: true });
    const [wanted, entries] = [new Set(ids), [] as StoredEntry[]];
    // A store takes 01 for 1, and an id is a text.
    for await (const row of rows)
      if (row.vector && wanted.has(this.#idOf(row)))
        entries.push({ ...(await this.#entryOf(row)), vector: row.vector });
    return entries;
  }

  async *list(): AsyncIterable<StoreEntry> {
    for await (const row of this.#read({})) yield await this.#entryOf(row);
  }

  async sample(count: number, { withImage }: { readonly withImage: boolean }): Promise<StoreEntry[]> {
    const { keys, withImages } = await this.#survey();
    const chosen = spaced(withImage ? withImages : keys, count);
    const entries = new Map<string, StoreEntry>();
    for await (const row of this.#byKeys(chosen, false)) entries.set(row.key, await this.#entryOf(row));
    return chosen.flatMap((key) => entries.get(key) ?? []);
  }

  /** One pass, which reads no vector and keeps only ids. It also finds a flag that no row bears out. */
  async #readAll(): Promise<Survey> {
    const { options, rows } = this;
    const [keys, withImages, ids, hash] = [[] as string[], [] as string[], new Set<string>(), createHash('sha256')];
    const flags = ['textColumn', 'imageColumn', 'groupBy'] as const;
    let unseen = flags.flatMap((flag) =>
      (options[flag] ?? 'none') === 'none' ? [] : { flag, name: `${options[flag]}` },
    );
    let isBare = options.textColumn === undefined;
    for await (const row of this.#read({})) {
      const [id, { text, image }] = [this.#idOf(row), contentOf(row.fields, options)];
      if (id === '' || ids.has(id)) {
        const cause = id === '' ? 'a row has no id' : `several rows have the id ${quoted(id)}`;
        throw this.#fault(`${cause}, so another field must tell them apart`, '--id-column');
      }
      ids.add(id);
      keys.push(row.key);
      if (image !== undefined) withImages.push(row.key);
      hash.update(JSON.stringify([id, text, typeof image === 'object' ? sha256(image) : image]));
      unseen = unseen.filter(({ name }) => fieldOf(row.fields, name) === undefined);
      isBare &&= text === '' && image === undefined;
    }
    for (const { flag, name } of keys.length > 0 ? unseen : [])
      throw this.#fault(`no row has the field ${quoted(name)}`, flagOf(flag));
    if (isBare && keys.length > 0)
      throw this.#fault('no field is plainly the text or the image', '--text-column or --image-column');
    if (!this.filter && keys.length < rows.count)
      options.onNotice?.(
        `${this.name}: left out ${rows.count - keys.length} of ${rows.count} rows, for having no vector.`,
      );
    return { keys, withImages, version: hash.digest('hex') };
  }

  async describe(): Promise<StoreFacts> {
    const { keys, withImages, version } = await this.#survey();
    const { vectors, distance, index } = this.rows;
    return {
      size: keys.length,
      images: withImages.length,
      version,
      search: `${vectors} by ${distance}, ${index ?? 'exact'}`,
      approximate: index !== undefined,
      cosine: distance === 'cosine',
    };
  }

  async vectorsVersion(): Promise<string> {
    const hash = createHash('sha256');
    for await (const { vector } of this.#read({ vectors: true })) hash.update(vector ?? '');
    return hash.digest('hex');
  }

  close(): void {
    this.rows.close?.();
  }
}

export async function firstRows(rows: Rows, vectors: boolean): Promise<readonly Row[]> {
  for await (const page of rows.pages({ matches: [], vectors }, () => PAGE_ROWS.first))
    if (page.length > 0) return page.slice(0, PAGE_ROWS.first);
  return [];
}

/** It owns `rows`, and applies `--where`. */
export async function storeOver(rows: Rows, options: RowOptions): Promise<Store> {
  try {
    const first = (await firstRows(rows, false)).map(({ fields }) => fields);
    return new RowStore(rows, first, filterOf(options.where), options);
  } catch (error) {
    rows.close?.();
    throw failureOf(rows.name, 'reading its first rows', error);
  }
}
