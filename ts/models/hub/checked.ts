/** Finds damage in cached files, without hashing a large one at every start. */
import { readFile, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import { cacheFolder } from '../../store/cache-folder.js';
import { hasHash } from './digest.js';
import { placeAtomically } from './disk.js';

/** A smaller file is hashed at every use, in a few milliseconds. */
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
