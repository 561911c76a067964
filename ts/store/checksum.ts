/** SHA-256 of data, files and records. */
import { createHash, subtle } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { setImmediate } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { fileError } from '../base/errors.js';
import { pageOf, pagePath, versionOf } from './pages.js';

/** In lower-case hex. A string is hashed as UTF-8. */
export function sha256(data: string | Uint8Array): string {
  return createHash('sha256').update(data).digest('hex');
}

/** By version, so that a PDF is read once for all its pages. */
const pdfDigests = new LRUCache<string, string>({ max: 1024 });

/** That of a page is made from its PDF's, and its number. */
export async function sha256File(path: string): Promise<string> {
  const named = await pageOf(path);
  if (!named) return await sha256Whole(path);
  const version = await versionOf(named.file);
  const digest = pdfDigests.get(version) ?? (await sha256Whole(named.file));
  pdfDigests.set(version, digest);
  return sha256(pagePath(digest, named.page));
}

async function sha256Whole(path: string): Promise<string> {
  const hash = createHash('sha256');
  try {
    for await (const chunk of createReadStream(path, { highWaterMark: 1 << 20 })) hash.update(chunk);
  } catch (error) {
    throw fileError(error, path, 'file');
  }
  return hash.digest('hex');
}

/** Off the main thread, for data that may run to tens of megabytes. */
export async function sha256Large(data: Uint8Array | Float32Array): Promise<string> {
  return Buffer.from(await subtle.digest('SHA-256', data as Uint8Array<ArrayBuffer>)).toString('hex');
}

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
