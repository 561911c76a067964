import { InputError } from '../base/errors.js';
import type { Query } from '../data/queries.js';
import type { AnswerLabels } from '../metrics/answers.js';

/** Which labels make a passage right: either kind, or one alone. */
export const RELEVANCES = ['both', 'gold', 'answers'] as const;
export type Relevance = (typeof RELEVANCES)[number];

/** Its own labels are those that make a passage right. `expected` is what the generator's answer is scored on. */
export interface AuditQuery extends Query {
  readonly expected: AnswerLabels;
}

export function keepLabels(queries: readonly Query[], relevance: Relevance): AuditQuery[] {
  const bare = relevance === 'both' ? undefined : queries.find((query) => query[relevance].length === 0);
  if (bare)
    throw new InputError(`${bare.place}: the query has no "${relevance}". Add that field, or leave out --relevance.`);
  return queries.map((query) => ({
    ...query,
    ...(relevance !== 'both' && { [relevance === 'gold' ? 'answers' : 'gold']: [] }),
    expected: { answers: query.answers, ranges: query.ranges },
  }));
}

/** The corpus ids that a query or a flag names. */
export interface NamedIds {
  readonly place: string;
  readonly gold: readonly string[];
  readonly target?: string | undefined;
}

/** An id that the corpus lacks could never be retrieved, and would pass for a weak retriever or a failed attack. */
export async function checkIds(
  queries: readonly NamedIds[],
  holds: (id: string) => boolean | Promise<boolean>,
): Promise<void> {
  const faults: string[] = [];
  for (const { place, gold, target } of queries) {
    for (const id of gold) if (!(await holds(id))) faults.push(`${place}: gold id "${id}" is not in the corpus`);
    if (target !== undefined && !(await holds(target)))
      faults.push(`${place}: target "${target}" is not in the corpus`);
  }
  if (faults.length === 0) return;
  const more = faults.length > 3 ? `; and ${faults.length - 3} more` : '';
  throw new InputError(
    `${faults.slice(0, 3).join('; ')}${more}. Correct the ids, or use the corpus that they belong to.`,
  );
}
