/** A corpus or queries, with every image checked, for work that is about to be slow. */
import { nonEmpty } from '../base/options.js';
import { type CorpusOptions, type Entry, readCorpus } from './corpus.js';
import { checkImages, Faults } from './faults.js';
import { type Query, type QueryOptions, readQueries } from './queries.js';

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
