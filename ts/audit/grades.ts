/** How wrong a result is: another entry of the right one's group, or something unrelated. */

import type { Grades } from '../report/types.js';
import type { Grouping } from './groups.js';
import type { Finished } from './measures.js';
import type { AuditRecord } from './records.js';

/** For a query: whether an entry is the very one that it seeks. */
export type Grader = (item: Finished) => (id: string) => boolean;

function rightIn({ retrieved, positive }: AuditRecord, k: number): string[] {
  return retrieved.slice(0, k).filter((_, place) => positive[place]);
}

export function graderOf(grouping: Grouping | undefined, k: number): Grader | undefined {
  const exactFor = grouping?.exactFor;
  return exactFor && (({ query, clean }) => exactFor(query.id, rightIn(clean, k)));
}

/** Of the queries whose clean image found the very entry. Where `pick` gives several records, the worst counts. */
export function gradesOf(
  items: readonly Finished[],
  pick: (item: Finished) => readonly AuditRecord[],
  grader: Grader,
  k: number,
): Grades {
  const grades = { exact: 0, sameGroup: 0, unrelated: 0 };
  for (const item of items) {
    const isExact = grader(item);
    if (!rightIn(item.clean, k).some(isExact)) continue;
    const found = pick(item).map((record) => rightIn(record, k));
    if (found.some((ids) => ids.length === 0)) grades.unrelated++;
    else if (found.every((ids) => ids.some(isExact))) grades.exact++;
    else grades.sameGroup++;
  }
  return grades;
}

/** The group of a query's right entry, by its label or else by its clean results. */
export function groupOf(grouping: Grouping | undefined, { query, clean }: Finished): string | undefined {
  const id = query.gold[0] ?? rightIn(clean, clean.retrieved.length)[0];
  return id === undefined ? undefined : grouping?.nameOf(id);
}
