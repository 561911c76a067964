import { InputError } from '../base/errors.js';
import { nonEmpty } from '../base/options.js';
import { pacer } from '../base/pace.js';
import type { TaskOptions } from '../base/task.js';
import type { NumberRange } from '../metrics/ranges.js';
import type { Faults } from './faults.js';
import { findImagesById, publishedName } from './image-ids.js';
import { ImagePaths, imageFolder } from './image-paths.js';
import { isMbeir } from './mbeir.js';
import { MissingImages } from './missing-images.js';
import { type OtherFields, otherFields } from './other-fields.js';
import { isFolder } from './photo-folder.js';
import { quoted } from './problems.js';
import { type QueryRecord, type QueryRecords, readQueryRecords } from './query-records.js';
import { findCompanion, readAnnotations } from './vqa.js';

export interface Query {
  readonly id: string;
  /** An absolute path. */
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
export async function readQueries(file: string, options: QueryOptions = {}, faults?: Faults): Promise<Query[]> {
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
  faults: Faults | undefined,
): Promise<Query[]> {
  const missing = new MissingImages();
  const byPath = new ImagePaths(file, images, missing);
  for (const notice of Object.values(await unread.notices(byPath))) if (notice) onNotice?.(notice);
  if (blank > 0)
    onNotice?.(`${file}: left out ${blank} of ${blank + rows.length} queries, for having no image, question or label.`);
  const ids = new Set(rows.map(({ imageId }) => imageId).filter((id) => id !== ''));
  const byId = await findImagesById(ids, { file, images, split, signal });
  const queries: Query[] = [];
  const all: Query[] = [];
  const pace = pacer();
  let textOnly = 0;
  for (const row of rows) {
    signal?.throwIfAborted();
    const { path, imageId, record } = row;
    const image = path === '' ? byId.paths.get(imageId) : await byPath.find(path, record);
    const query = toQuery(row, image ?? '');
    if (image !== undefined || !(skipMissing || isMbeir(record))) all.push(query);
    if (image !== undefined) queries.push(query);
    else if (imageId !== '') missing.add(record, publishedName(imageId, split), byId.looked);
    else if (path === '') textOnly++;
    await pace();
  }
  if (!skipMissing || queries.length === 0) {
    const skip = queries.length > 0 ? ', or leave those queries out with --skip-missing' : '';
    missing.complain(rows.length, 'queries', `Name the folder of images with --images${skip}.`);
  }
  problems.throwIfAny(faults);
  if (problems.count > 0) return all;
  if (queries.length === 0) {
    throw problems.fatal(undefined, 'no query has an image, so there is nothing to attack. Name another file.');
  }
  const leftOut = (count: number): string => `${file}: left out ${count} of ${rows.length} queries`;
  if (textOnly > 0) onNotice?.(`${leftOut(textOnly)}, for having no image to attack.`);
  if (missing.count > 0) onNotice?.(`${leftOut(missing.count)}, whose images were not found.`);
  return queries;
}
