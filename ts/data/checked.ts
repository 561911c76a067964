/** A corpus or queries with every image checked, for work that is about to be slow. One error reports all their faults. */
import pLimit from 'p-limit';
import { chunks } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { nonEmpty } from '../base/options.js';
import { checkImage } from '../image/decode.js';
import { faultsInOne } from '../image/list.js';
import { type CorpusOptions, type Entry, readCorpus } from './corpus.js';
import type { FaultList } from './problems.js';
import { type Query, type QueryOptions, readQueries } from './queries.js';

const IMAGES_AT_ONCE = 8;

export class Faults implements FaultList {
  readonly #messages: string[] = [];

  get count(): number {
    return this.#messages.length;
  }

  add(message: string): void {
    this.#messages.push(message);
  }

  /** What `check` gives, or `undefined` if it finds fault with the input. Any other failure is thrown. */
  async attempt<T>(check: () => T | Promise<T>): Promise<T | undefined> {
    try {
      return await check();
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      this.add(error.message);
      return undefined;
    }
  }

  /** The final check. Gives its result, unless it or an earlier one found a fault. */
  async last<T>(check: () => T | Promise<T>): Promise<T> {
    const result = await this.attempt(check);
    // Two readers may trip over one cause, such as a wrong --images.
    if (this.count > 0) throw new InputError([...new Set(this.#messages)].join(' '));
    return result as T;
  }
}

/** Checks each file once, and lists those that cannot be decoded. `place` is the record that names one. */
export async function checkImages(
  records: readonly { readonly image?: string | undefined; readonly place?: string }[],
  signal?: AbortSignal,
): Promise<void> {
  const places = new Map<string, string | undefined>();
  for (const { image, place } of records) if (image && !places.has(image)) places.set(image, place);
  const limit = pLimit(IMAGES_AT_ONCE);
  const faults: string[] = [];
  for (const batch of chunks([...places], 32 * IMAGES_AT_ONCE)) {
    const found = await limit.map(batch, async ([image, place]) => {
      signal?.throwIfAborted();
      try {
        await checkImage(image);
        return [];
      } catch (error) {
        if (!(error instanceof InputError)) throw error;
        return place === undefined || error.message.startsWith(place)
          ? [error.message]
          : [`${place}: ${error.message}`];
      }
    });
    faults.push(...found.flat());
  }
  if (faults.length > 0) throw new InputError(faultsInOne(faults));
}

/** What can be read of the corpus, if anything. It is sound only if nothing was added to `faults`. */
export async function surveyCorpus(file: string, options: CorpusOptions, faults: Faults): Promise<Entry[] | undefined> {
  const entries = await faults.attempt(() => readCorpus(nonEmpty('corpus', file), options, 'refuse', faults));
  await faults.attempt(() => checkImages(entries ?? [], options.signal));
  return entries;
}

/** The same for queries. The images of those beyond the `limit` need only exist. */
export async function surveyQueries(
  file: string,
  options: QueryOptions & { readonly limit?: number | undefined },
  faults: Faults,
): Promise<Query[] | undefined> {
  const queries = await faults.attempt(() => readQueries(file, options, faults));
  await faults.attempt(() => checkImages(queries?.slice(0, options.limit) ?? [], options.signal));
  return queries;
}

/** One error lists the faults of the records and of their images. */
export async function readCheckedCorpus(file: string, options: CorpusOptions = {}): Promise<Entry[]> {
  const faults = new Faults();
  const entries = await surveyCorpus(file, options, faults);
  return faults.last(() => entries ?? []);
}
