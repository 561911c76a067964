/** A query file's records, before their images are looked for. */
import { pacer } from '../base/pace.js';
import type { AnswerLabels } from '../metrics/answers.js';
import { readAnswers } from './answers.js';
import type { Fields } from './fields.js';
import type { FolderOptions } from './folder.js';
import { IdColumn } from './ids.js';
import { IMAGE_NAMES, type Layout } from './layout.js';
import { isMbeir } from './mbeir.js';
import { Problems } from './problems.js';
import { readRecords } from './records.js';
import { Unread } from './unread.js';

export interface QueryRecord {
  readonly record: Fields;
  id: string;
  /** As written. Empty if the image goes by `imageId`, or if there is none. */
  readonly path: string;
  imageId: string;
  readonly question: string;
  labels: AnswerLabels;
  gold: readonly string[];
  target: string;
}

export interface QueryRecords {
  readonly file: string;
  /** The faults so far, which the caller adds to and throws. */
  readonly problems: Problems;
  readonly rows: readonly QueryRecord[];
  /** COCO's split, as in "val2014", if this is one of a VQA pair of files. Otherwise empty. */
  readonly split: string;
  readonly hasQuestions: boolean;
  readonly unread: Unread;
  /** How many records were left out for holding an id and no query. */
  readonly blank: number;
}

const LAYOUT: Layout = {
  what: 'query file',
  fields: {
    id: ['query_id', 'question_id', 'qid', 'data_id', 'uid', 'uuid', 'key'],
    image: [...IMAGE_NAMES, 'query_img_path', 'image_name', 'file_name', 'file_path', 'file', 'path'],
    question: ['question_text', 'query', 'query_text', 'query_txt', 'prompt', 'text'],
    answers: ['answer', 'gold_answers', 'gold_answer', 'expected_answer', 'correct_answer', 'ground_truth'],
    gold: ['gold_ids', 'gold_id', 'gold_passages', 'relevant', 'relevant_ids', 'positive_ids', 'pos_cand_list'],
    target: ['target_id', 'target_passage'],
    // Hugging Face's imagefolder, whose records need no id.
    file_name: ['image_file_name'],
    // OK-VQA and InfoSeek.
    image_id: [],
    data_subtype: [],
    answer_eval: [],
    // M-BEIR.
    modality: ['query_modality'],
    query_src_content: [],
  },
  required: [['id'], ['image', 'image_id']],
  substitutes: { id: ['file_name'] },
  containers: ['queries', 'questions', 'annotations'],
  inherited: ['data_subtype'],
  body: 'question',
};

/** What makes a record a query. */
const CONTENT = Object.keys(LAYOUT.fields).filter((field) => !['id', 'data_subtype', 'modality'].includes(field));

function imageOf(record: Fields): { path: string; imageId: string } {
  if (record.has('image_id')) {
    const path = record.optional('image');
    return { path, imageId: path === '' ? record.required('image_id') : '' };
  }
  // M-BEIR mixes in queries that are text alone.
  return { path: isMbeir(record) ? record.optional('image') : record.required('image'), imageId: '' };
}

export async function readQueryRecords(file: string, options: FolderOptions): Promise<QueryRecords> {
  const problems = new Problems(file);
  const [ids, imageIds, goldIds, targetIds] = [new IdColumn(), new IdColumn(), new IdColumn(), new IdColumn()];
  const rows: QueryRecord[] = [];
  let split = '';
  let hasQuestions = false;
  const unread = new Unread(file, 'question');
  let blank = 0;
  for await (const record of readRecords(file, LAYOUT, problems, options)) {
    if (record.isEmptyIn(CONTENT)) {
      unread.add(record, { image: '', lacking: false });
      blank++;
      continue;
    }
    const { path, imageId } = imageOf(record);
    const id = ids.unique(record, record.has('file_name') ? path : '');
    const target = record.optional('target');
    rows.push({
      record,
      id,
      path,
      imageId: imageId && imageIds.note(imageId, record),
      question: record.optional('question'),
      labels: readAnswers(record),
      gold: record.list('gold', '|').map((gold) => goldIds.note(gold, record)),
      target: target && targetIds.note(target, record),
    });
    split ||= record.optional('data_subtype');
    hasQuestions ||= record.has('question');
    unread.add(record, { image: path || imageId, lacking: !record.has('question') }, ['file_name']);
  }
  // Questions under a name not known here would otherwise be audited as empty, without a word.
  if (!hasQuestions && unread.holdsQuestions) rows[0]?.record.complainAbsent('question');
  const pace = pacer();
  for (const row of rows) {
    row.id = ids.restore(row.id);
    row.imageId = imageIds.restore(row.imageId);
    row.gold = row.gold.map((gold) => goldIds.restore(gold));
    row.target = targetIds.restore(row.target);
    await pace();
  }
  return { file, problems, rows, split, hasQuestions, unread, blank };
}
