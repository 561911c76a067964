import { createReadStream } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { at } from '../base/arrays.js';
import { lazy } from '../base/lazy.js';
import { Scope } from '../base/scope.js';
import type { Entry } from '../data/corpus.js';
import type { Vector } from '../metrics/vectors.js';
import { loadWeights } from '../native/session.js';
import { VectorIndex } from '../native/vector-index.js';
import { wholeLines } from '../store/whole-lines.js';
import { type Collection, type Item, LocalCollection } from './collection.js';
import { type IndexManifest, type Part, verifiedPart } from './index-format.js';
import { listed, mapper, openMappedBase } from './mapped-base.js';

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
