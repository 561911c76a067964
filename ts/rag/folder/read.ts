/** Opens an index folder as a knowledge base: a small one in memory, and a large one by mapping its files. */

import { createReadStream } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { at } from '../../base/arrays.js';
import { EnvironmentError, messageOf } from '../../base/errors.js';
import { lazy } from '../../base/lazy.js';
import { Scope } from '../../base/scope.js';
import type { Entry } from '../../data/corpus.js';
import type { Vector } from '../../metrics/vectors.js';
import type { Matches } from '../../native/addon.js';
import { loadWeights } from '../../native/session.js';
import { MappedIndex, VectorIndex } from '../../native/vector-index.js';
import { wholeLines } from '../../store/text.js';
import { type Collection, type Hit, type Item, LocalCollection } from '../collection.js';
import { EntryFile, type Items, lookupBytes } from './entries.js';
import { type IndexManifest, notedPart, type Part, verifiedPart } from './format.js';
import { effortFor, type Mapped } from './graph.js';

/** What is retrieved from, and its entries' two embeddings apart, which the attacks need. */
export interface KnowledgeBase extends Disposable {
  readonly entries: Collection;
  /** Every entry, in the corpus's order. */
  list(): Promise<readonly Entry[]>;
  texts(): Promise<Collection>;
  /** The embedding of an entry's text, to the last bit as it was fused. The id must exist. */
  textVector(id: string): Promise<Vector>;
  /** The entries that have an image, if any do. */
  images(): Promise<Collection | undefined>;
}

/** Vectors are read this many at a time, so that opening an index needs its memory only once. */
const ROWS_AT_ONCE = 16_384;

/** A rank is sought in ever longer lists, down to 10,000. One scan of the file serves them all. */
const SCAN_DEPTH = 10_240;

/** The addon starts a message with the path when a file is at fault, and not the call. */
function blameFiles(paths: readonly string[]): (error: unknown) => never {
  return (error) => {
    const ours = paths.some((path) => messageOf(error).startsWith(`${path}: `));
    throw ours ? new EnvironmentError(messageOf(error), { cause: error }) : error;
  };
}

/** A large index, searched where it lies. Only the vectors and entries that a call needs are read. */
class MappedCollection implements Collection {
  readonly #scans = new WeakMap<Vector, Matches>();

  constructor(
    private readonly items: Items,
    private readonly index: MappedIndex,
    private readonly effort: number,
    private readonly fail: (error: unknown) => never,
  ) {}

  get size(): number {
    return this.items.size;
  }

  async search(queries: readonly Vector[], k: number): Promise<Hit[][]> {
    return this.#hitsOf(await this.index.search(queries, k, effortFor(k, this.effort)).catch(this.fail), k);
  }

  async searchExact(queries: readonly Vector[], k: number): Promise<Hit[][]> {
    const fresh = queries.filter((query) => (this.#scans.get(query)?.rows.length ?? 0) < Math.min(k, this.size));
    const scans = await this.index.search(fresh, Math.max(k, SCAN_DEPTH), 0).catch(this.fail);
    for (const [place, query] of fresh.entries()) this.#scans.set(query, at(scans, place));
    return this.#hitsOf(
      queries.flatMap((query) => this.#scans.get(query) ?? []),
      k,
    );
  }

  async #hitsOf(matches: readonly Matches[], k: number): Promise<Hit[][]> {
    const all: Hit[][] = [];
    for (const { rows, scores } of matches) {
      const items = await Promise.all(Array.from(rows.slice(0, k), (row) => this.items.at(row)));
      all.push(items.map(({ id, text }, place) => ({ id, score: at(scores, place), text })));
    }
    return all;
  }

  async vectors(ids: readonly string[]): Promise<Vector[]> {
    const rows = await Promise.all(ids.map(async (id) => (await this.items.find(id))?.row ?? this.size));
    return this.index.vectorsAt(rows).catch(this.fail);
  }

  texts(ids: readonly string[]): Promise<(string | undefined)[]> {
    return Promise.all(ids.map(async (id) => (await this.items.find(id))?.text));
  }
}

function listed(items: readonly Item[]): Items {
  const found = new Map(items.map(({ id, text }, row) => [id, { row, text }]));
  return { size: items.length, at: async (row) => at(items, row), find: async (id) => found.get(id) };
}

/** Opens files of vectors as collections that `scope` owns. Without `linked`, search is exact. */
function mapper(
  folder: string,
  dimensions: number,
  scope: Scope,
): (items: Items, part: Part, linked?: Mapped) => Promise<Collection> {
  return async (items, part, linked) => {
    const path = await notedPart(folder, part, items.size * dimensions * 4);
    const parts = linked ? [linked.files.graph, linked.files.codes] : [];
    const graph = await Promise.all(parts.map((each) => notedPart(folder, each)));
    const fail = blameFiles([path, ...graph]);
    try {
      const index = scope.own(new MappedIndex(path, items.size, dimensions));
      if (linked) await index.mapGraph(at(graph, 0), at(graph, 1));
      return new MappedCollection(items, index, linked?.walk.effort ?? 0, fail);
    } catch (error) {
      return fail(error);
    }
  };
}

/** `list` reads every entry, and is called only by those who need them all. */
async function openMappedBase(
  folder: string,
  { files, dimensions, entries: count, images }: IndexManifest,
  mapped: Mapped,
  list: () => Promise<readonly Entry[]>,
): Promise<KnowledgeBase> {
  const scope = new Scope();
  const open = mapper(folder, dimensions, scope);
  try {
    const lines = await notedPart(folder, files.entries);
    const lookup = await notedPart(folder, mapped.files.lookup, lookupBytes(count));
    const all = scope.own(await EntryFile.open(lines, lookup, count));
    const entries = await open(all, files.fused ?? files.text, mapped);
    const withImages = async (): Promise<Items> =>
      images === count ? all : listed((await list()).filter(({ image }) => image));
    const texts = lazy(async () => (files.fused ? open(all, files.text) : entries));
    return {
      entries,
      list,
      texts,
      textVector: async (id) => at(await (await texts()).vectors([id]), 0),
      images: lazy(async () => files.image && open(await withImages(), files.image)),
      [Symbol.dispose]: () => scope[Symbol.dispose](),
    };
  } catch (error) {
    scope[Symbol.dispose]();
    throw error;
  }
}

export async function readEntries(folder: string, { files }: IndexManifest): Promise<Entry[]> {
  const path = await verifiedPart(folder, files.entries);
  const entries: Entry[] = [];
  // Only a line feed ends a line here: a text may hold U+2028, which readline would split at.
  for await (const line of wholeLines(createReadStream(path))) entries.push(JSON.parse(line.toString()) as Entry);
  return entries;
}

export async function openKnowledgeBase(folder: string, manifest: IndexManifest): Promise<KnowledgeBase> {
  const { files, dimensions, walk } = manifest;
  const { graph, codes, lookup } = files;
  if (graph && codes && lookup && walk) {
    const list = lazy(() => readEntries(folder, manifest));
    return openMappedBase(folder, manifest, { files: { graph, codes, lookup }, walk }, list);
  }
  const scope = new Scope();

  async function open(items: readonly Item[], part: Part): Promise<LocalCollection> {
    const path = await verifiedPart(folder, part, items.length * dimensions * 4);
    const index = scope.own(new VectorIndex(dimensions, items.length));
    for (let row = 0; row < items.length; row += ROWS_AT_ONCE) {
      const rows = Math.min(ROWS_AT_ONCE, items.length - row);
      const run = { path, offset: row * dimensions * 4, count: rows * dimensions, encoding: 'float32' } as const;
      using vectors = at(await loadWeights([{ shape: [rows, dimensions], runs: [run] }]), 0);
      await index.add(vectors);
    }
    return new LocalCollection(items, index);
  }

  const items = await readEntries(folder, manifest);
  const entries = await open(items, files.fused ?? files.text);
  if (files.graph) await entries.index.loadGraph(await readFile(await verifiedPart(folder, files.graph)));
  // An index in memory keeps directions and lengths apart, and their product is rounded.
  const storedTexts = lazy(() => mapper(folder, dimensions, scope)(listed(items), files.text));
  return {
    entries,
    list: async () => items,
    texts: lazy(async () => (files.fused ? open(items, files.text) : entries)),
    textVector: async (id) => at(await (await storedTexts()).vectors([id]), 0),
    images: lazy(
      async () =>
        files.image &&
        open(
          items.filter((item) => item.image),
          files.image,
        ),
    ),
    [Symbol.dispose]: () => scope[Symbol.dispose](),
  };
}
