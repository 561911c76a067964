import type { Fields } from './fields.js';

/** Whether a record is one of M-BEIR's queries or candidates. Other files may have a "modality" too, as scans do. */
export function isMbeir(record: Fields): boolean {
  return record.has('modality') && ['qid', 'did'].includes(record.nameOf('id'));
}
