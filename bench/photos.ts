import { at, range } from '../dist/base/arrays.js';
import { readQueries } from '../dist/data/queries.js';
import type { Context } from './context.js';

/** The images of the first queries, repeated if there are too few. */
export async function photoFiles(context: Context, count: number): Promise<string[]> {
  const queries = await readQueries(context.queries);
  return range(count).map((index) => at(queries, index % queries.length).image);
}
