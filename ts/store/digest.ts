import { createHash } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import { sha256File } from './checksum.js';

/** One digest of records and of the image files that they name. Where those files lie makes no difference. */
export async function digestRecords(
  records: readonly { readonly image?: string | undefined }[],
  signal?: AbortSignal,
): Promise<string> {
  const hash = createHash('sha256');
  for (const [index, record] of records.entries()) {
    if (index % 1024 === 0) await setImmediate();
    signal?.throwIfAborted();
    hash.update(JSON.stringify({ ...record, image: record.image && (await sha256File(record.image)) }));
  }
  return hash.digest('hex');
}
