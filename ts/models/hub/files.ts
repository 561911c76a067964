/** A model's files on disk: listing them, placing them, and finding damage by their hashes. */
import { createHash, randomUUID } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { mkdir, readdir, readFile, readlink, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { fileError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import { sha256File } from '../../store/checksum.js';
import { cacheFolder, replaceFile } from '../../store/write.js';

/** A file's size, or undefined for anything else, a dangling link included. */
export async function sizeOf(path: string): Promise<number | undefined> {
  const found = await stat(path).catch(() => undefined);
  return found?.isFile() ? found.size : undefined;
}

export async function isFile(path: string): Promise<boolean> {
  return (await sizeOf(path)) !== undefined;
}

export async function filesIn(folder: string): Promise<string[]> {
  const names = await readdir(folder);
  const kept = await Promise.all(names.map((name) => isFile(join(folder, name))));
  return names.filter((_, index) => kept[index]).sort();
}

export function isOnnx(name: string): boolean {
  return /\.onnx$/i.test(name);
}

/** The ONNX files in a folder and in one folder inside it. */
export async function onnxFilesIn(folder: string, inner = 'onnx'): Promise<string[]> {
  const list = (path: string): Promise<string[]> => filesIn(path).catch(() => []);
  const nested = (await list(join(folder, inner))).map((name) => `${inner}/${name}`);
  // macOS leaves a ._ file beside each one that it copies to another file system.
  return [...(await list(folder)), ...nested].filter((name) => isOnnx(name) && !/(^|\/)\._/.test(name));
}

/** One field of a JSON file, or undefined where the file is missing or damaged. */
export async function jsonField(path: string, field: string): Promise<unknown> {
  try {
    return JSON.parse(await readFile(path, 'utf8'))[field];
  } catch {
    return undefined;
  }
}

/** Has `create` make the file under another name, so that no other process sees half of it. */
export async function placeAtomically(path: string, create: (draft: string) => Promise<void>): Promise<void> {
  const draft = `${path}.${randomUUID()}.tmp`;
  await mkdir(dirname(path), { recursive: true });
  try {
    await create(draft);
    await replaceFile(draft, path);
  } finally {
    await rm(draft, { force: true });
  }
}

const LINK_TO_BLOB = /^((?:\.\.[\\/]){2,})blobs[\\/]([0-9a-f]{40}|[0-9a-f]{64})$/;
const SHA256_LENGTH = 64;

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

/** `expected` is a SHA-256, or git's blob hash. */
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

/** A larger file is not hashed at every start, but noted as checked. A smaller one hashes in a few milliseconds. */
const LEAST_NOTED_BYTES = 4 << 20;
/** A disk that rots changes no time stamp. */
const TRUSTED_MS = 30 * 24 * 3600 * 1000;

/** For this process, where neither folder can be written. */
const checkedHere = new Map<string, string>();

/** What ragproof keeps in a model's folder in the cache, beside what Python does. */
export function notesOf(modelFolder: string): string {
  return join(modelFolder, '.ragproof');
}

/** Any write to the file changes this: the change time cannot be set back. Nothing, if it is no file. */
export async function stampOf(path: string): Promise<{ size: number; stamp: string } | undefined> {
  const found = await stat(path, { bigint: true }).catch(() => undefined);
  if (!found?.isFile()) return undefined;
  return { size: Number(found.size), stamp: [found.size, found.ino, found.mtimeNs, found.ctimeNs].join(' ') };
}

/** The second is for a model cache that is read-only. */
function notePaths(modelFolder: string, hash: string): string[] {
  return [join(notesOf(modelFolder), hash), join(cacheFolder(), 'checked', hash)];
}

async function isNoted(modelFolder: string, hash: string, stamp: string): Promise<boolean> {
  if (checkedHere.get(hash) === stamp) return true;
  for (const path of notePaths(modelFolder, hash)) {
    const [noted, time] = (await readFile(path, 'utf8').catch(() => '')).split('\n');
    if (noted === stamp && Math.abs(Date.now() - Number(time)) < TRUSTED_MS) return true;
  }
  return false;
}

async function note(modelFolder: string, hash: string, stamp: string): Promise<void> {
  for (const path of notePaths(modelFolder, hash)) {
    try {
      return await placeAtomically(path, (draft) => writeFile(draft, `${stamp}\n${Date.now()}`));
    } catch {
      // Without a note the file is only hashed again.
    }
  }
  checkedHere.set(hash, stamp);
}

/** For a file whose hash the caller has just found right. */
export async function noteIntact(path: string, hash: string, modelFolder: string): Promise<void> {
  const found = await stampOf(path);
  if (found && found.size >= LEAST_NOTED_BYTES) await note(modelFolder, hash, found.stamp);
}

/** Whether the file is there, and has the content that the hub names by `hash`. */
export async function isIntact(path: string, hash: string, modelFolder: string, task: TaskOptions): Promise<boolean> {
  const found = await stampOf(path);
  if (!found) return false;
  const { size, stamp } = found;
  const large = size >= LEAST_NOTED_BYTES;
  if (large && (await isNoted(modelFolder, hash, stamp))) return true;
  const report = (done: number): void =>
    task.onProgress?.({ label: 'Checking a cached model', done, total: size, unit: 'bytes' });
  const intact = await hasHash(path, hash, size, task.signal, large ? report : undefined).catch((error: unknown) => {
    task.signal?.throwIfAborted();
    throw fileError(error, path, 'model file');
  });
  if (intact && large) await note(modelFolder, hash, stamp);
  return intact;
}
