import { at } from '../base/arrays.js';
import { wholeNumber } from '../base/options.js';
import type { TaskOptions } from '../base/task.js';
import { type ImageInput, readPixels } from '../image/pixels.js';
import { checkImageInput, checkText } from '../models/retriever.js';
import type { Hit } from './collection.js';
import { checkSource } from './stores/source.js';
import type { Store } from './stores/store.js';
import { System, type SystemOptions } from './system.js';

export interface SearchOptions extends TaskOptions {
  readonly image: ImageInput;
  readonly question?: string | undefined;
  /** Default: 5. */
  readonly k?: number | undefined;
}

/** A stored index, with its model loaded. */
export interface Index {
  /** The number of entries. */
  readonly size: number;
  /** The best `k` entries, or as many as there are. */
  search(options: SearchOptions): Promise<Hit[]>;
  /** Frees the memory of the index and its model, and closes a database's connections. */
  dispose(): void;
}

/** `index` is a folder, a PostgreSQL URL, a store's module, or a store. */
export async function openIndex(index: string | Store, options: SystemOptions = {}): Promise<Index> {
  checkSource(index, options);
  const system = await System.open(index, options);
  return {
    size: system.base.entries.size,
    async search({ image, question = '', k = 5, ...task }) {
      wholeNumber('k', k, 1);
      checkText('question', question);
      using pixels = await readPixels(checkImageInput('image', image));
      task.signal?.throwIfAborted();
      // Side by side, so that on a first search one tower loads while the other's graph is being built.
      const [images] = await Promise.all([system.embed([pixels]), system.embedQuestion(question, task)]);
      const query = await system.query(at(images, 0), question);
      const hits = await system.searchQuickly(query.vector, k);
      for (const warning of system.shortOf(k, hits.length)) task.onNotice?.(`Warning: ${warning}`);
      return hits;
    },
    dispose: () => system[Symbol.dispose](),
  };
}
