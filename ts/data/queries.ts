import type { Fields } from './fields.js';
import { IdColumn } from './ids.js';
import { findImage } from './image-paths.js';
import { IMAGE_NAMES, type Layout } from './layout.js';
import { Problems } from './problems.js';
import { readRecords } from './records.js';

export interface Query {
  readonly id: string;
  /** An absolute path. */
  readonly image: string;
  /** May be empty. */
  readonly question: string;
  /** Repeats are kept, since the VQA score counts them. */
  readonly answers: readonly string[];
  /** Ids of the right corpus entries. */
  readonly gold: readonly string[];
  /** Where the query stands, as in "queries.csv, line 14". */
  readonly place: string;
}

const LAYOUT: Layout = {
  what: 'query file',
  fields: {
    id: ['query_id', 'question_id', 'qid', 'data_id', 'uid', 'uuid', 'key'],
    image: [...IMAGE_NAMES, 'query_img_path', 'image_name', 'file_name', 'file_path', 'file', 'path'],
    question: ['question_text', 'query', 'query_text', 'query_txt', 'prompt', 'text'],
    answers: ['answer', 'gold_answers', 'gold_answer', 'expected_answer', 'correct_answer', 'ground_truth'],
    gold: ['gold_ids', 'gold_id', 'gold_passages', 'relevant', 'relevant_ids', 'positive_ids', 'pos_cand_list'],
  },
  required: [['id'], ['image']],
  containers: ['queries', 'questions'],
};

/** Reads queries. One error lists the file's repeated ids, missing fields and missing images. */
export async function readQueries(file: string): Promise<Query[]> {
  const problems = new Problems(file);
  const ids = new IdColumn();
  const goldIds = new IdColumn();
  const queries: Query[] = [];
  let anyQuestion = false;
  let suspect: Fields | undefined;
  for await (const record of readRecords(file, LAYOUT, problems)) {
    const id = ids.unique(record);
    const image = record.required('image');
    queries.push({
      id,
      image: image && (await findImage(image, record, file)),
      question: record.optional('question'),
      answers: record.list('answers', '|'),
      gold: record.list('gold', '|').map((gold) => goldIds.note(gold, record)),
      place: record.place,
    });
    anyQuestion ||= record.has('question');
    if (!anyQuestion && record.unknownNames().length > 0) suspect ??= record;
  }
  // Questions under a name not known here would otherwise be audited as empty, without a word.
  if (!anyQuestion) suspect?.complainAbsent('question');
  problems.throwIfAny();
  return queries.map((query) => ({
    ...query,
    id: ids.restore(query.id),
    gold: query.gold.map((gold) => goldIds.restore(gold)),
  }));
}
