import { IdColumn } from './ids.js';
import { findImage } from './image-paths.js';
import { IMAGE_NAMES, type Layout } from './layout.js';
import { Problems } from './problems.js';
import { readRecords } from './records.js';

/** One item of a knowledge base. */
export interface Entry {
  readonly id: string;
  readonly text: string;
  /** An absolute path. */
  readonly image?: string;
}

const LAYOUT: Layout = {
  what: 'corpus',
  fields: {
    id: ['passage_id', 'chunk_id', 'doc_id', 'document_id', 'entry_id', 'did', 'pid', 'uid', 'uuid', 'key', 'sku'],
    text: ['passage', 'passage_text', 'content', 'contents', 'page_content', 'body', 'txt', 'description', 'caption'],
    image: IMAGE_NAMES,
  },
  required: [['id'], ['text']],
  containers: ['corpus', 'passages', 'documents', 'docs', 'entries'],
};

/** Reads a corpus. One error lists its repeated ids, missing fields and missing images. */
export async function readCorpus(file: string): Promise<Entry[]> {
  const problems = new Problems(file);
  const ids = new IdColumn();
  const entries: (Entry & { id: string })[] = [];
  for await (const record of readRecords(file, LAYOUT, problems)) {
    const entry = { id: ids.unique(record), text: record.required('text') };
    const image = record.optional('image');
    entries.push(image === '' ? entry : { ...entry, image: await findImage(image, record, file) });
  }
  problems.throwIfAny();
  for (const entry of entries) entry.id = ids.restore(entry.id);
  return entries;
}
