import type { TaskOptions } from '../base/task.js';
import type { Faults } from './faults.js';
import type { Fields } from './fields.js';
import { IdColumn } from './ids.js';
import { ImagePaths, imageFolder } from './image-paths.js';
import { IMAGE_NAMES, type Layout, plainName } from './layout.js';
import { isMbeir } from './mbeir.js';
import { MissingImages } from './missing-images.js';
import { type OtherFields, otherFields } from './other-fields.js';
import { Problems } from './problems.js';
import { readRecords } from './records.js';
import { Unread } from './unread.js';

/** One item of a knowledge base. */
export interface Entry {
  readonly id: string;
  /** Empty for an entry that is an image alone. */
  readonly text: string;
  /** An absolute path. */
  readonly image?: string;
  /** Absent when there are none. */
  readonly fields?: OtherFields;
}

export interface CorpusOptions extends TaskOptions {
  /** A folder that image paths start from, tried before the file's own. */
  readonly images?: string | undefined;
}

/** OK-VQA's passages and M-BEIR's candidates, which a user should not have to mend. */
const PUBLISHED_IDS = ['kid', 'did'];

const LAYOUT: Layout = {
  what: 'corpus',
  fields: {
    id: [
      'passage_id',
      'chunk_id',
      'doc_id',
      'document_id',
      'entry_id',
      ...PUBLISHED_IDS,
      'pid',
      'uid',
      'uuid',
      'key',
      'sku',
    ],
    text: ['passage', 'passage_text', 'content', 'contents', 'page_content', 'body', 'txt', 'description', 'caption'],
    image: IMAGE_NAMES,
    modality: [],
  },
  required: [['id'], ['text', 'image']],
  containers: ['corpus', 'passages', 'documents', 'docs', 'entries'],
  body: 'text',
};

function textOf(record: Fields, image: string): string {
  const published = record.has('text') && PUBLISHED_IDS.includes(record.nameOf('id'));
  if (image !== '' || published || isMbeir(record)) return record.optional('text');
  const imagesOnly = record.has('image') && !record.has('text') && record.others().length === 0;
  return record.required(imagesOnly ? 'image' : 'text');
}

/**
 * Reads a corpus file, or a folder of photos and texts. One error lists its repeated ids, missing fields and missing images.
 * With `keep`, a file's entry whose image is not found has the path where it should be, unless no image is found.
 * With `faults`, that error is left there, and the entries come without their missing images, for further checks.
 */
export async function readCorpus(
  file: string,
  options: CorpusOptions = {},
  ifMissing: 'refuse' | 'keep' = 'refuse',
  faults?: Faults,
): Promise<Entry[]> {
  const problems = new Problems(file);
  const ids = new IdColumn();
  const missing = new MissingImages();
  const paths = new ImagePaths(file, await imageFolder(options.images), missing);
  const entries: (Entry & { id: string })[] = [];
  const unread = new Unread();
  const absent: (() => void)[] = [];
  const { signal, onNotice } = options;
  let found = 0;
  let blank = 0;
  for await (const record of readRecords(file, LAYOUT, problems, { signal, onNotice })) {
    const before = problems.count;
    const id = ids.unique(record);
    const image = record.optional('image');
    const text = textOf(record, image);
    // A SKU names the thing as well as the entry, so queries may be labelled by it.
    const others = otherFields(record, plainName(record.nameOf('id')) === 'sku' ? ['id'] : []);
    if (image !== '') {
      const { path, fault } = await paths.locate(image, record);
      if (fault) absent.push(fault);
      else found++;
      if (!record.has('text') && !isMbeir(record)) unread.add(record);
      entries.push({ id, text, ...(!(fault && faults) && { image: path }), ...others });
    } else if (text !== '' || problems.count > before) entries.push({ id, text, ...others });
    else blank++;
  }
  if (ifMissing === 'refuse' || found === 0) for (const note of absent) note();
  missing.complain(entries.length, 'entries', 'Name the folder that the paths start from with --images.');
  problems.throwIfAny(faults);
  if (entries.length === 0) throw problems.fatal(undefined, 'no entry has a text or an image. Name another file.');
  if (blank > 0)
    onNotice?.(`${file}: left out ${blank} of ${blank + entries.length} entries, for having no text or image.`);
  const notice = unread.notice(file, 'text', `${entries.length} entries`);
  if (notice) onNotice?.(notice);
  for (const entry of entries) entry.id = ids.restore(entry.id);
  return entries;
}
