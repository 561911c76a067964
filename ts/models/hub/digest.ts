import { createHash, type Hash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { readlink } from 'node:fs/promises';
import { fileError } from '../../base/errors.js';
import type { RemoteFile } from './listing.js';

const LINK_TO_LFS_BLOB = /^(?:\.\.[\\/]){2,}blobs[\\/]([0-9a-f]{64})$/;

async function hashFile(hash: Hash, path: string, signal?: AbortSignal): Promise<string> {
  // A megabyte hashes in a few milliseconds, so the event loop keeps turning.
  for await (const chunk of createReadStream(path, { highWaterMark: 1 << 20, signal })) hash.update(chunk);
  return hash.digest('hex');
}

/** A file's SHA-256. The cache names LFS blobs by it, so a link to one needs no reading. */
export async function sha256Of(path: string): Promise<string> {
  const named = LINK_TO_LFS_BLOB.exec(await readlink(path).catch(() => ''))?.[1];
  if (named) return named;
  return hashFile(createHash('sha256'), path).catch((error: unknown) => {
    throw fileError(error, path, 'model file');
  });
}

/** Whether the content is what the hub lists: by SHA-256 for an LFS file, by git's blob hash for another. */
export async function matchesListing(path: string, file: RemoteFile, signal?: AbortSignal): Promise<boolean> {
  const hash = file.sha256 ? createHash('sha256') : createHash('sha1').update(`blob ${file.size}\0`);
  return (await hashFile(hash, path, signal)) === (file.sha256 ?? file.gitId);
}
