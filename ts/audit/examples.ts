import { resolve } from 'node:path';
import { boundOf } from '../attacks/bounds.js';
import { at } from '../base/arrays.js';
import type { Collection } from '../rag/collection.js';
import type { System } from '../rag/system.js';
import { sameTrial } from '../report/rows.js';
import type {
  Answer,
  AttackOutcome,
  DefendedOutcome,
  EntryImage,
  Outcome,
  Passage,
  QueryExample,
  Target,
} from '../report/types.js';
import { graderOf, groupOf } from './grades.js';
import type { AuditQuery } from './labels.js';
import { answerScores, type Finished } from './measures.js';
import { type AuditRecord, generatorTrial, imagePath, isDefended, type Trial } from './records.js';
import { smallestEpsilonOf } from './results.js';
import type { Run } from './run.js';

export async function passagesOf(
  { retrieved, scores, positive }: AuditRecord,
  entries: Collection,
  isExact?: (id: string) => boolean,
): Promise<Passage[]> {
  const texts = await entries.texts(retrieved);
  return retrieved.map((id, place) => ({
    id,
    text: texts[place] ?? '',
    score: scores[place],
    positive: at(positive, place),
    sameGroup: isExact && at(positive, place) && !isExact(id),
  }));
}

export function entryImages(system: System): EntryImage | undefined {
  return system.manifest.images > 0 ? async (id) => (await system.entryOf(id))?.image : undefined;
}

export function answerOf(record: AuditRecord, query: AuditQuery): Answer | undefined {
  const { answer: text, undetermined } = record;
  if (text === null) return undetermined === undefined ? undefined : { text, undetermined };
  const scores = answerScores(record, query);
  return { text, right: scores && scores.em === 1 };
}

/** What became of the same attack, or of the clean image, behind each defence. */
function defendedOf(bare: AuditRecord, { query, attacked }: Finished): DefendedOutcome[] | undefined {
  const records = attacked.filter((record) => isDefended(record) && sameTrial(record, bare));
  if (records.length === 0) return undefined;
  return records.map((record) => {
    const { defense, adaptive, rank, rejected, failure } = record;
    return { defense, adaptive, rank, rejected, failure, answer: answerOf(record, query) };
  });
}

/** Each query's records, with the texts and paths that the report shows. */
export async function examplesOf(
  { spec, system, grouping }: Run,
  all: readonly Finished[],
  trials: readonly Trial[],
): Promise<QueryExample[]> {
  const [folder, { entries }, grader] = [spec.out, system.base, graderOf(grouping, at(spec.k, 0))];
  async function outcomeOf(record: AuditRecord, item: Finished): Promise<Outcome> {
    const image = resolve(folder, imagePath(record.id, record));
    return {
      image,
      passages: await passagesOf(record, entries, grader?.(item)),
      rank: record.rank,
      answer: answerOf(record, item.query),
      defended: defendedOf(record, item),
    };
  }

  async function targetOf({ target: id, targetRank: rank = null, followed }: AuditRecord): Promise<Target | undefined> {
    return id === undefined ? undefined : { id, text: (await entries.texts([id]))[0] ?? '', rank, followed };
  }

  const examples: QueryExample[] = [];
  for (const item of all) {
    const attacked = item.attacked
      .filter((record) => !isDefended(record))
      .map(async (record): Promise<AttackOutcome> => {
        const { id, attack, steps, gradients, failure, words, image, generatorImage = image } = record;
        return {
          ...{ attack, ...boundOf(record), steps, gradients, failure, words },
          reach: trials.find((trial) => sameTrial(trial, record))?.reach,
          ...(await outcomeOf(record, item)),
          generatorImage: generatorImage === image ? undefined : resolve(folder, imagePath(id, generatorTrial(record))),
          target: await targetOf(record),
        };
      });
    const { id, question, expected } = item.query;
    const clean = await outcomeOf(item.clean, item);
    examples.push({
      id,
      question,
      answers: expected.answers,
      group: groupOf(grouping, item),
      clean,
      attacked: await Promise.all(attacked),
      smallestEpsilon: smallestEpsilonOf(item, at(spec.k, 0)),
      margin: item.attacked.findLast(({ margin }) => margin !== undefined)?.margin,
    });
  }
  return examples;
}
