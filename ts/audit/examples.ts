import { resolve } from 'node:path';
import { at } from '../base/arrays.js';
import type { Collection } from '../rag/collection.js';
import type { Outcome, QueryExample } from '../report/types.js';
import { type AuditRecord, imagePath } from './records.js';
import { type Finished, smallestEpsilonOf } from './results.js';

/** Each query's records, with the texts and paths that the report shows. */
export async function examplesOf(
  folder: string,
  all: readonly Finished[],
  entries: Collection,
): Promise<QueryExample[]> {
  async function outcomeOf(record: AuditRecord): Promise<Outcome> {
    const texts = await entries.texts(record.retrieved);
    const passages = record.retrieved.map((id, place) => ({
      id,
      text: texts[place] ?? '',
      score: at(record.scores, place),
      positive: at(record.positive, place),
    }));
    return { image: resolve(folder, imagePath(record.id, record)), passages, rank: record.rank };
  }

  const examples: QueryExample[] = [];
  for (const item of all) {
    const attacked = item.attacked.map(async (record) => {
      const { attack, epsilon, steps, gradients, failure } = record;
      return { attack, epsilon, steps, gradients, failure, ...(await outcomeOf(record)) };
    });
    const { id, question, answers } = item.query;
    const clean = await outcomeOf(item.clean);
    examples.push({
      id,
      question,
      answers,
      clean,
      attacked: await Promise.all(attacked),
      smallestEpsilon: smallestEpsilonOf(item),
    });
  }
  return examples;
}
