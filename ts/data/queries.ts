/** Reads queries: first their records, then their answers and images. */

import { InputError } from '../base/errors.js';
import { nonEmpty } from '../base/options.js';
import { pacer } from '../base/pace.js';
import type { TaskOptions } from '../base/task.js';
import type { AnswerLabels, NumberRange } from '../metrics/answers.js';
import { pagePath } from '../store/pages.js';
import { findCompanion, readAnnotations, readAnswers } from './answers.js';
import { ColumnMap } from './columns.js';
import { type Fields, IdColumn, type OtherFields, otherFields } from './fields.js';
import { isFolder } from './image-folder.js';
import { findImagesById, ImagePaths, imageFolder, imagesOf, MissingImages, publishedName } from './image-paths.js';
import { IMAGE_NAMES, type Layout } from './layout.js';
import type { ReadOptions } from './options.js';
import { type FaultList, Problems, quoted } from './problems.js';
import { findQrels, readQrels } from './qrels.js';
import { readRecords } from './records.js';
import { Unread } from './unread.js';

interface QueryRecord {
  readonly record: Fields;
  readonly others: { fields?: OtherFields };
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
  rows: readonly QueryRecord[];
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
    // Questions about PDFs, as MMLongBench-Doc has them.
    pages: ['evidence_pages', 'gold_pages'],
    document: ['doc_id', 'document_id', 'pdf'],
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

/** Fields that are other fields too, for `--group-by`. */
const KEPT = ['pages', 'document'];

/** What makes a record a query. */
const CONTENT = Object.keys(LAYOUT.fields).filter(
  (field) => !['id', 'data_subtype', 'modality', 'pages', 'document'].includes(field),
);

async function imageOf(record: Fields): Promise<{ path: string; name: string; imageId: string }> {
  const images = await imagesOf(record, 'image');
  const [{ source: path, name } = { source: '', name: '' }] = images;
  if (images.length > 1) record.complain(`the query has ${images.length} images. Give each a record of its own.`);
  const field = record.has('image_id') && !record.isMapped('image') ? 'image_id' : 'image';
  if (path !== '') return { path, name, imageId: '' };
  const imageId = field === 'image_id' ? record.optional(field) : '';
  if (imageId === '' && record.plain('question') === '' && record.images('image').length === 0) {
    if (record.has(field)) record.complain(`"${field}" is empty. Fill it in, or remove the record.`);
    else if (record.has('question')) record.required('question');
    else record.complainAbsent('image', 'question');
  }
  return { path, name, imageId };
}

/** With `pages`, the right entries are those pages of the documents that `gold` names. */
function goldOf(record: Fields): string[] {
  const gold = record.list('gold', '|');
  if (!record.has('pages')) return gold;
  const documents = record.has('gold') ? gold : record.list('document');
  if (!record.isMapped('pages') && !/\.pdf$/i.test(documents[0] ?? '')) return gold;
  const pages = record.list('pages', '|').flatMap((cell) => cell.split(/[^\w.-]+/).filter(Boolean));
  if (pages.some((page) => !/^[1-9]\d*(\.0)?$/.test(page))) {
    record.complain(`"pages" is ${quoted(pages.join(', '))}. Give the numbers of pages, counted from 1.`);
  } else if (pages.length > 0 && documents.length !== 1) {
    record.complain('"pages" needs one document. Name its column with --query-columns gold=COLUMN.');
  }
  return documents.flatMap((name) => pages.map((page) => pagePath(name, Number(page))));
}

async function readQueryRecords(file: string, columnMap: ColumnMap, options: QueryOptions): Promise<QueryRecords> {
  const problems = new Problems(file);
  const [ids, imageIds, goldIds, targetIds] = [new IdColumn(), new IdColumn(), new IdColumn(), new IdColumn()];
  const rows: QueryRecord[] = [];
  let split = '';
  let hasQuestions = false;
  const unread = new Unread(file, 'question');
  let blank = 0;
  const layout = columnMap.apply(LAYOUT, file);
  for await (const record of readRecords(file, layout, problems, options)) {
    if (record.isEmptyIn(CONTENT)) {
      unread.add(record, { image: '', lacking: false });
      blank++;
      continue;
    }
    const { path, name, imageId } = await imageOf(record);
    const id = ids.unique(record, name);
    const target = record.optional('target');
    rows.push({
      record: record.withoutValues(),
      others: otherFields(record, [
        ...KEPT,
        ...(record.nameOf('file_name') === record.nameOf('image') ? [] : ['file_name']),
        ...(record.isMapped('gold') ? ['gold'] : []),
      ]),
      id,
      path,
      imageId: imageId && imageIds.note(imageId, record),
      question: record.optional('question'),
      labels: readAnswers(record),
      gold: goldOf(record).map((gold) => goldIds.note(gold, record)),
      target: target && targetIds.note(target, record),
    });
    split ||= record.optional('data_subtype');
    hasQuestions ||= record.has('question');
    const hasImage = path !== '' || imageId !== '';
    unread.add(
      record,
      { image: path || imageId, lacking: hasImage && !record.has('question') && !record.isMapped('question') },
      ['file_name'],
    );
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

export interface QueryOptions extends ReadOptions {
  /** OK-VQA's annotations file. Default: the one beside the questions. */
  readonly annotations?: string | undefined;
}

/** Of `columns` that describe a corpus too, the pairs that are for these queries. */
export async function columnsOfQueries(file: string, options: QueryOptions): Promise<string | undefined> {
  const columnMap = new ColumnMap(options);
  await readQueryRecords(file, columnMap, options);
  return columnMap.used();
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
  const { columnMap = new ColumnMap(options) } = options;
  let records = await readQueryRecords(file, columnMap, options);
  if (records.split !== '' && !records.hasQuestions && records.rows[0]?.record.has('answers')) {
    annotations ??= file;
    records = await readQueryRecords(await questionsBeside(records), columnMap, options);
  }
  if (!options.columnMap) columnMap.check();
  await addAnswers(records, annotations, options);
  await addQrels(records, options);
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

/** As in BEIR, the queries are those that the qrels judge, since one file holds the queries of every split. */
async function addQrels(records: QueryRecords, { qrels: named, onNotice }: QueryOptions): Promise<void> {
  const { file, rows, problems } = records;
  const qrels = named ?? (rows.some(({ record }) => record.has('gold')) ? undefined : await findQrels(file));
  if (qrels === undefined) return;
  const gold = await readQrels(qrels);
  records.rows = rows.filter(({ id }) => gold.has(id));
  if (records.rows.length === 0) {
    const ids = `Its ids are such as ${quoted([...gold.keys()][0] ?? '')}, and theirs such as ${quoted(rows[0]?.id ?? '')}`;
    throw problems.fatal(
      undefined,
      `${qrels} has a right entry for none of the queries. ${ids}. Name their own file with --qrels.`,
    );
  }
  for (const row of records.rows) row.gold = [...(gold.get(row.id) ?? [])];
  const rest = rows.length > records.rows.length ? ' The others are left out.' : '';
  onNotice?.(`${file}: ${records.rows.length} of ${rows.length} queries have their right entries in ${qrels}.${rest}`);
}

function toQuery({ id, question, labels, gold, target, record, others }: QueryRecord, image: string): Query {
  const { answers, ranges } = labels;
  return {
    id,
    image,
    question,
    answers,
    ...(ranges && { ranges }),
    gold,
    ...(target !== '' && { target }),
    ...others,
    place: record.place,
  };
}

async function withImages(
  { file, rows, split, problems, unread, blank }: QueryRecords,
  images: string | undefined,
  options: QueryOptions,
  faults: FaultList | undefined,
): Promise<Query[]> {
  const { skipMissing, signal, onNotice } = options;
  const missing = new MissingImages();
  const byPath = new ImagePaths(file, images, missing);
  for (const notice of Object.values(await unread.notices(byPath))) if (notice) onNotice?.(notice);
  if (blank > 0)
    onNotice?.(`${file}: left out ${blank} of ${blank + rows.length} queries, for having no image, question or label.`);
  await unread.refuseLostImages(byPath);
  const ids = new Set(rows.map(({ imageId }) => imageId).filter((id) => id !== ''));
  const byId = await findImagesById(ids, { file, images, split, signal });
  await byPath.fetch(
    rows.map(({ path }) => path),
    options,
  );
  const unfetched: (() => void)[] = [];
  const queries: Query[] = [];
  const all: Query[] = [];
  const pace = pacer();
  for (const row of rows) {
    signal?.throwIfAborted();
    const { path, imageId, record } = row;
    const located = path === '' ? undefined : await byPath.locate(path, record);
    if (located?.failure && located.fault) unfetched.push(located.fault);
    else located?.fault?.();
    const image = located ? (located.fault ? undefined : located.path) : imageId && byId.paths.get(imageId);
    const query = toQuery(row, image ?? '');
    if (image !== undefined || !skipMissing) all.push(query);
    if (image !== undefined) queries.push(query);
    else if (imageId !== '') missing.add(record, publishedName(imageId, split), byId.looked);
    await pace();
  }
  // With no image found, the folder is wrong, and the typed queries must not pass for the whole file.
  const someFound = queries.some(({ image }) => image !== '');
  byPath.complainOfUrls();
  if (!skipMissing || !someFound) {
    for (const note of unfetched) note();
    const skip = someFound ? ', or leave those queries out with --skip-missing' : '';
    missing.complain(rows.length, 'queries', `Name the folder of images with --images${skip}.`);
  }
  problems.throwIfAny(faults);
  if (problems.count > 0) return all;
  if (queries.length === 0) {
    throw problems.fatal(undefined, 'no query has an image or a question. Name another file.');
  }
  if (queries.length < rows.length)
    onNotice?.(
      `${file}: left out ${rows.length - queries.length} of ${rows.length} queries, whose images were not found.`,
    );
  return queries;
}
