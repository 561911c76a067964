import type { TaskOptions } from '../base/task.js';
import { IdColumn, isMbeir, type OtherFields, otherFields } from './fields.js';
import { hasImageExtension, ImagePaths, imageFolder, MissingImages } from './image-paths.js';
import { IMAGE_NAMES, type Layout, plainName } from './layout.js';
import { type FaultList, Problems } from './problems.js';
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

const LAYOUT: Layout = {
  what: 'corpus',
  fields: {
    id: [
      'passage_id',
      'chunk_id',
      'doc_id',
      'document_id',
      'entry_id',
      'kid',
      'did',
      'pid',
      'uid',
      'uuid',
      'key',
      'sku',
    ],
    text: ['passage', 'passage_text', 'content', 'contents', 'page_content', 'body', 'txt', 'description', 'caption'],
    title: [],
    image: IMAGE_NAMES,
    // Hugging Face's imagefolder. In other files it is often the document that a passage came from.
    file_name: ['image_file_name'],
    modality: [],
  },
  required: [['id'], ['text', 'image']],
  substitutes: { id: ['file_name'], text: ['title', 'file_name'] },
  containers: ['corpus', 'passages', 'documents', 'docs', 'entries'],
  body: 'text',
};

/** The title and then the text, as BEIR and MTEB join them. */
function joined(title: string, text: string): string {
  return title === text ? text : `${title} ${text}`.trim();
}

/**
 * Reads a corpus file, or a folder of photos and texts. One error lists its repeated ids, missing fields and missing images.
 * With `keep`, a file's entry whose image is not found has the path where it should be, unless no image is found,
 * and there is no notice about texts.
 * With `faults`, that error is left there, and the entries come without their missing images, for further checks.
 */
export async function readCorpus(
  file: string,
  options: CorpusOptions = {},
  ifMissing: 'refuse' | 'keep' = 'refuse',
  faults?: FaultList,
): Promise<Entry[]> {
  const problems = new Problems(file);
  const ids = new IdColumn();
  const missing = new MissingImages();
  const paths = new ImagePaths(file, await imageFolder(options.images), missing);
  const entries: (Entry & { id: string })[] = [];
  const unread = new Unread(file, 'text');
  const absent: (() => void)[] = [];
  const { signal, onNotice } = options;
  let [found, blank, titled] = [0, 0, 0];
  for await (const record of readRecords(file, LAYOUT, problems, { signal, onNotice })) {
    const before = problems.count;
    const fileName = record.plain('file_name');
    const named = hasImageExtension(fileName) ? fileName : '';
    const image = record.optional('image') || named;
    const title = record.plain('title');
    const text = joined(title, record.optional('text'));
    const lacking = image !== '' && text === '' && !record.has('text') && !isMbeir(record);
    unread.add(record, { image, lacking }, ['file_name', ...(title === '' ? ['title'] : [])]);
    if (image === '' && text === '' && problems.count === before) {
      if (record.isEmptyIn(['text', 'title', 'image']) || isMbeir(record)) {
        blank++;
        continue;
      }
      record.required('text');
    }
    const id = ids.unique(record, named);
    // A SKU names the thing as well as the entry, so queries may be labelled by it.
    const others = otherFields(record, [
      'title',
      'file_name',
      ...(plainName(record.nameOf('id')) === 'sku' ? ['id'] : []),
    ]);
    if (title !== '') titled++;
    if (image === '') entries.push({ id, text, ...others });
    else {
      const { path, fault } = await paths.locate(image, record);
      if (fault) absent.push(fault);
      else found++;
      entries.push({ id, text, ...(!(fault && faults) && { image: path }), ...others });
    }
  }
  // Before any fault is thrown, since a field that was not read may be its cause.
  const { images, texts } = await unread.notices(paths);
  const ofTexts = [
    texts,
    titled > 0 &&
      `${file}: ${titled} of ${entries.length} entries have a title, which is embedded before their text. If your system leaves it out, remove that field.`,
  ];
  const leftOut =
    blank > 0 && `${file}: left out ${blank} of ${blank + entries.length} entries, for having no text or image.`;
  for (const notice of [images, ...(ifMissing === 'keep' ? [] : ofTexts), leftOut]) if (notice) onNotice?.(notice);
  if (ifMissing === 'refuse' || found === 0) for (const note of absent) note();
  missing.complain(entries.length, 'entries', 'Name the folder that the paths start from with --images.');
  problems.throwIfAny(faults);
  if (entries.length === 0) throw problems.fatal(undefined, 'no entry has a text or an image. Name another file.');
  for (const entry of entries) entry.id = ids.restore(entry.id);
  return entries;
}
