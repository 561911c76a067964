import { InputError } from '../base/errors.js';
import type { Query } from '../data/queries.js';
import type { Labels } from '../rag/relevance.js';

/** Which labels make a passage right: either kind, or one alone. */
export const RELEVANCES = ['both', 'gold', 'answers'] as const;
export type Relevance = (typeof RELEVANCES)[number];

/** The queries, with only the labels that count. */
export function keepLabels(queries: readonly Query[], relevance: Relevance): readonly Query[] {
  if (relevance === 'both') return queries;
  const bare = queries.find((query) => query[relevance].length === 0);
  if (bare)
    throw new InputError(`${bare.place}: the query has no "${relevance}". Add that field, or leave out --relevance.`);
  return queries.map((query) => ({ ...query, [relevance === 'gold' ? 'answers' : 'gold']: [] }));
}

/** A gold id that the corpus lacks could never be retrieved, and would pass for a weak retriever. */
export async function checkGold(
  queries: readonly (Labels & { readonly place: string })[],
  holds: (id: string) => boolean | Promise<boolean>,
): Promise<void> {
  const faults: string[] = [];
  for (const { place, gold } of queries) {
    for (const id of gold) if (!(await holds(id))) faults.push(`${place}: gold id "${id}" is not in the corpus`);
  }
  if (faults.length === 0) return;
  const more = faults.length > 3 ? `; and ${faults.length - 3} more` : '';
  throw new InputError(
    `${faults.slice(0, 3).join('; ')}${more}. Correct the ids, or use the corpus that they belong to.`,
  );
}
