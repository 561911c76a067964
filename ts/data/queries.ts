/** Reads queries: first their records, then their answers and images. */

import { InputError } from '../base/errors.js';
import { nonEmpty } from '../base/options.js';
import { pacer } from '../base/pace.js';
import type { TaskOptions } from '../base/task.js';
import type { AnswerLabels, NumberRange } from '../metrics/answers.js';
import { findCompanion, readAnnotations, readAnswers } from './answers.js';
import { type Fields, IdColumn, type OtherFields, otherFields } from './fields.js';
import type { FolderOptions } from './folder.js';
import { isFolder } from './image-folder.js';
import { findImagesById, ImagePaths, imageFolder, MissingImages, publishedName } from './image-paths.js';
import { IMAGE_NAMES, type Layout } from './layout.js';
import { type FaultList, Problems, quoted } from './problems.js';
import { readRecords } from './records.js';
import { Unread } from './unread.js';

interface QueryRecord {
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

interface QueryRecords {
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
  required: [['image', 'question']],
  substitutes: { image: ['image_id', 'file_name'] },
  containers: ['queries', 'questions', 'annotations'],
  inherited: ['data_subtype'],
  body: 'question',
  line: 'question',
};

/** What makes a record a query. */
const CONTENT = Object.keys(LAYOUT.fields).filter((field) => !['id', 'data_subtype', 'modality'].includes(field));

function imageOf(record: Fields): { path: string; imageId: string } {
  const isTyped = record.plain('question') !== '';
  const read = (field: string): string => (isTyped ? record.optional(field) : record.required(field));
  if (!record.has('image_id')) return { path: read('image'), imageId: '' };
  const path = record.optional('image');
  return { path, imageId: path === '' ? read('image_id') : '' };
}

async function readQueryRecords(file: string, options: FolderOptions): Promise<QueryRecords> {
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
    const id = ids.unique(record, path || String(record.row));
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

export interface Query {
  readonly id: string;
  /** An absolute path. Empty for a typed query, which is its `question` alone. */
  readonly image: string;
  /** May be empty. */
  readonly question: string;
  /** Repeats are kept, since the VQA score counts them. */
  readonly answers: readonly string[];
  /** A number within one of these is a right answer too. */
  readonly ranges?: readonly NumberRange[];
  /** Ids of the right corpus entries. */
  readonly gold: readonly string[];
  /** The id of the corpus entry that a targeted attack pulls up. */
  readonly target?: string;
  /** Absent when there are none. */
  readonly fields?: OtherFields;
  /** Where the query stands, as in "queries.csv, line 14". */
  readonly place: string;
}

export interface QueryOptions extends TaskOptions {
  /** The folder of the images. Default: the file's own, or a data set's usual one near it. */
  readonly images?: string | undefined;
  /** OK-VQA's annotations file. Default: the one beside the questions. */
  readonly annotations?: string | undefined;
  /** Leaves out the queries whose images are not found, rather than refusing the file. */
  readonly skipMissing?: boolean | undefined;
}

/**
 * Reads a file of queries, or a folder of photos. One error lists its repeated ids, missing fields and missing images.
 * With `faults`, that error is left there, and a query whose image is missing comes with an empty one, for further checks.
 */
export async function readQueries(file: string, options: QueryOptions = {}, faults?: FaultList): Promise<Query[]> {
  if (options.annotations !== undefined && (await isFolder(file))) {
    throw new InputError(`${file}: a folder of photos has no questions to annotate. Leave out --annotations.`);
  }
  const images = await imageFolder(options.images);
  let annotations = options.annotations === undefined ? undefined : nonEmpty('annotations', options.annotations);
  let records = await readQueryRecords(file, options);
  if (records.split !== '' && !records.hasQuestions && records.rows[0]?.record.has('answers')) {
    annotations ??= file;
    records = await readQueryRecords(await questionsBeside(records), options);
  }
  await addAnswers(records, annotations, options);
  return withImages(records, images, options, faults);
}

async function questionsBeside({ file, split, problems }: QueryRecords): Promise<string> {
  const questions = await findCompanion(file, 'questions', split);
  if (questions !== undefined) return questions;
  const remedy = 'Name the questions with --queries, and this file with --annotations.';
  throw problems.fatal(undefined, `these are annotations, and no questions file is beside them. ${remedy}`);
}

async function addAnswers(
  { file, rows, split }: QueryRecords,
  named: string | undefined,
  { onNotice }: TaskOptions,
): Promise<void> {
  if (named === undefined && (split === '' || rows.some(({ record }) => record.has('answers')))) return;
  const annotations = named ?? (await findCompanion(file, 'annotations', split));
  if (annotations === undefined) {
    onNotice?.(
      `${file}: no annotations file is beside it, so the queries have no answers. Name one with --annotations.`,
    );
    return;
  }
  const answers = await readAnnotations(annotations);
  const [first, ...others] = rows.filter(({ id }) => id !== '' && !answers.has(id));
  if (first) {
    const cause = `${annotations} has no answers for ${others.length + 1} of ${rows.length} questions, such as ${quoted(first.id)}`;
    first.record.complain(`${cause}. Name these questions' own file with --annotations.`);
  }
  for (const row of rows) row.labels = { answers: answers.get(row.id) ?? [] };
}

function toQuery({ id, question, labels, gold, target, record }: QueryRecord, image: string): Query {
  const { answers, ranges } = labels;
  return {
    id,
    image,
    question,
    answers,
    ...(ranges && { ranges }),
    gold,
    ...(target !== '' && { target }),
    ...otherFields(record, record.nameOf('file_name') === record.nameOf('image') ? [] : ['file_name']),
    place: record.place,
  };
}

async function withImages(
  { file, rows, split, problems, unread, blank }: QueryRecords,
  images: string | undefined,
  { skipMissing, signal, onNotice }: QueryOptions,
  faults: FaultList | undefined,
): Promise<Query[]> {
  const missing = new MissingImages();
  const byPath = new ImagePaths(file, images, missing);
  for (const notice of Object.values(await unread.notices(byPath))) if (notice) onNotice?.(notice);
  if (blank > 0)
    onNotice?.(`${file}: left out ${blank} of ${blank + rows.length} queries, for having no image, question or label.`);
  await unread.refuseLostImages(byPath);
  const ids = new Set(rows.map(({ imageId }) => imageId).filter((id) => id !== ''));
  const byId = await findImagesById(ids, { file, images, split, signal });
  const queries: Query[] = [];
  const all: Query[] = [];
  const pace = pacer();
  for (const row of rows) {
    signal?.throwIfAborted();
    const { path, imageId, record } = row;
    const image = path === '' ? imageId && byId.paths.get(imageId) : await byPath.find(path, record);
    const query = toQuery(row, image ?? '');
    if (image !== undefined || !skipMissing) all.push(query);
    if (image !== undefined) queries.push(query);
    else if (imageId !== '') missing.add(record, publishedName(imageId, split), byId.looked);
    await pace();
  }
  // With no image found, the folder is wrong, and the typed queries must not pass for the whole file.
  const someFound = queries.some(({ image }) => image !== '');
  if (!skipMissing || !someFound) {
    const skip = someFound ? ', or leave those queries out with --skip-missing' : '';
    missing.complain(rows.length, 'queries', `Name the folder of images with --images${skip}.`);
  }
  problems.throwIfAny(faults);
  if (problems.count > 0) return all;
  if (queries.length === 0) {
    throw problems.fatal(undefined, 'no query has an image or a question. Name another file.');
  }
  if (missing.count > 0)
    onNotice?.(`${file}: left out ${missing.count} of ${rows.length} queries, whose images were not found.`);
  return queries;
}
