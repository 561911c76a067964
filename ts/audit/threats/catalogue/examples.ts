/** Some of the queries that the strongest attack captured, for the report. */

import { at } from '../../../base/arrays.js';
import type { Collection } from '../../../rag/collection.js';
import { isLabelled } from '../../../rag/relevance.js';
import { strongest } from '../../../report/catalogue/rows.js';
import type { Capture, CatalogueSummary } from '../../../report/catalogue/types.js';
import type { Outcome } from '../../../report/types.js';
import { passagesOf } from '../../examples.js';
import { type Finished, isWithin } from '../../measures.js';
import { type AuditRecord, keyOf } from '../../records.js';

const MOST_EXAMPLES = 12;

export async function capturesOf(
  summary: CatalogueSummary,
  finished: readonly Finished[],
  entries: Collection,
): Promise<Capture[]> {
  const [row, k] = [strongest(summary), at(summary.ks, 0)];
  async function outcomeOf(record: AuditRecord, labelled: boolean): Promise<Outcome> {
    // With no labels, all that was retrieved before would be marked right.
    const positive = record.positive.map((right) => labelled && right);
    return { image: record.image, passages: await passagesOf({ ...record, positive }, entries), rank: record.rank };
  }

  const captures: Capture[] = [];
  for (const { query, clean, attacked } of finished) {
    const after = row && attacked.find((record) => keyOf('', record) === keyOf('', row));
    if (!after || isWithin(clean.targetRank, k) || !isWithin(after.targetRank, k)) continue;
    const { id, question, image } = query;
    const ranks = [clean.targetRank ?? null, after.targetRank ?? null] as const;
    captures.push({
      id,
      question,
      image,
      ranks,
      before: await outcomeOf(clean, isLabelled(query)),
      after: await outcomeOf(after, isLabelled(query)),
    });
    if (captures.length === MOST_EXAMPLES) break;
  }
  return captures;
}
