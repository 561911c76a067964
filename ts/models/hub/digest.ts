import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { readlink } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { sha256File } from '../../store/checksum.js';
import type { RemoteFile } from './listing.js';

const LINK_TO_BLOB = /^((?:\.\.[\\/]){2,})blobs[\\/]([0-9a-f]{40}|[0-9a-f]{64})$/;
const SHA256_LENGTH = 64;

/** What the hub and the cache name a file by: its SHA-256 if it is in LFS, and else git's blob hash. */
export function hashOf(file: RemoteFile): string {
  return file.sha256 ?? file.gitId;
}

/** For a snapshot's link to a blob: the blob's name, and the model's folder in the cache. */
export async function linkedBlob(path: string): Promise<{ hash: string; modelFolder: string } | undefined> {
  const [, up, hash] = LINK_TO_BLOB.exec(await readlink(path).catch(() => '')) ?? [];
  return up && hash ? { hash, modelFolder: resolve(dirname(path), up) } : undefined;
}

/** A file's SHA-256. The cache names LFS blobs by it, so a link to one needs no reading. */
export async function sha256Of(path: string): Promise<string> {
  const hash = (await linkedBlob(path))?.hash;
  return hash?.length === SHA256_LENGTH ? hash : sha256File(path);
}

/** `expected` is as `hashOf` gives it. */
export async function hasHash(
  path: string,
  expected: string,
  size: number,
  signal?: AbortSignal,
  report?: (bytes: number) => void,
): Promise<boolean> {
  const hash = expected.length === SHA256_LENGTH ? createHash('sha256') : createHash('sha1').update(`blob ${size}\0`);
  // A megabyte hashes in a few milliseconds, so the event loop keeps turning.
  const stream = createReadStream(path, { highWaterMark: 1 << 20, signal });
  for await (const chunk of stream) {
    hash.update(chunk);
    report?.(stream.bytesRead);
  }
  return hash.digest('hex') === expected;
}
