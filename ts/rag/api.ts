/** The public functions that make an index and search it. */

import { at } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { type Given, parseOptions } from '../base/schema.js';
import type { TaskOptions } from '../base/task.js';
import { type ImageInput, readPixels } from '../image/pixels.js';
import type { Vector } from '../metrics/vectors.js';
import type { Hit } from './collection.js';
import type { IndexSummary } from './folder/options.js';
import { buildFolder, summaryOf } from './folder/write.js';
import { LEAST_K, MaskedQuery } from './masking.js';
import { INDEX_OPTIONS, SEARCH_OPTIONS } from './options.js';
import { checkSource, refuseLogin, writerOf } from './stores/registry.js';
import type { Store } from './stores/store.js';
import { System, type SystemOptions } from './system.js';

export type IndexOptions = Given<typeof INDEX_OPTIONS> & TaskOptions;

/** Embeds a corpus, and stores it as an index folder or in a new store. Run again after a stop, it resumes. */
export async function buildIndex(given: IndexOptions): Promise<IndexSummary> {
  const { out, ...parsed } = parseOptions(INDEX_OPTIONS, given);
  refuseLogin('--corpus', parsed.corpus);
  const { signal, onProgress, onNotice } = given;
  const options = { ...parsed, signal, onProgress, onNotice };
  const writer = writerOf(out, given);
  if (writer) return writer.fill(out, parseOptions(writer.options, given), options);
  const manifest = await buildFolder(out, options);
  return summaryOf(manifest, manifest.files.graph !== undefined);
}

export type SearchOptions = Given<typeof SEARCH_OPTIONS> & TaskOptions;

export interface SearchHit extends Hit {
  /** With `masking`: whether it would still be among the hits with a patch of that size anywhere on this image. */
  readonly certified?: boolean;
}

/** A stored index, with its model loaded. */
export interface Index {
  /** The number of entries. */
  readonly size: number;
  /** The best `k` entries, or as many as there are. */
  search(options: SearchOptions): Promise<SearchHit[]>;
  /** Frees the memory of the index and its model, and closes a database's connections. */
  dispose(): void;
}

async function queryOf(
  system: System,
  image: ImageInput | undefined,
  question: string,
  task: TaskOptions,
): Promise<Vector> {
  task.signal?.throwIfAborted();
  if (image === undefined) {
    if (question.trim() === '')
      throw new InputError('There is nothing to search for. Give --image, --question or both.');
    return system.typed(question, task);
  }
  using pixels = await readPixels(image);
  task.signal?.throwIfAborted();
  // Side by side, so that on a first search one tower loads while the other's graph is being built.
  const [images] = await Promise.all([system.embed([pixels], { afresh: true }), system.embedQuestion(question, task)]);
  return (await system.query(at(images, 0), question)).vector;
}

async function searchMasked(
  system: System,
  image: ImageInput,
  { question, k, masking }: { readonly question: string; readonly k: number; readonly masking: number },
  task: TaskOptions,
): Promise<SearchHit[]> {
  if (k < LEAST_K) throw new InputError(`--masking certifies nothing in a top ${k}. Give -k at least ${LEAST_K}.`);
  task.signal?.throwIfAborted();
  using pixels = await readPixels(image);
  await system.embedQuestion(question, task);
  task.signal?.throwIfAborted();
  const { hits, certifies } = await (await MaskedQuery.of(system, pixels, question, masking)).search(k);
  return hits.map((hit) => ({ ...hit, certified: certifies(({ id }) => id === hit.id) }));
}

/** `index` is a folder, a store's URL or module, or a store. */
export async function openIndex(index: string | Store, options: SystemOptions = {}): Promise<Index> {
  checkSource(index, options);
  const system = await System.open(index, options);
  return {
    size: system.base.entries.size,
    async search(task) {
      const { image, question = '', k, masking } = parseOptions(SEARCH_OPTIONS, task);
      // A typed search has no image to put a patch on.
      const hits =
        masking === undefined || image === undefined
          ? await system.searchQuickly(await queryOf(system, image, question, task), k)
          : await searchMasked(system, image, { question, k, masking }, task);
      for (const warning of system.shortOf(k, hits.length)) task.onNotice?.(`Warning: ${warning}`);
      return hits;
    },
    dispose: () => system[Symbol.dispose](),
  };
}
