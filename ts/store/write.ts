/** Where ragproof writes, and how a file is written in one step. */
import { randomBytes } from 'node:crypto';
import { mkdir, open, rename, rm, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { codeOf, fileError } from '../base/errors.js';

type Piece = string | Uint8Array;

/** The waits for a file that is in use double up to this, which makes 5 s in all. */
const LONGEST_WAIT_MS = 2560;

/** For a file that is not to last. After a kill, the next claim of the folder removes it. */
export function unfinishedPath(folder: string): string {
  return join(folder, `.ragproof-${randomBytes(8).toString('hex')}.tmp`);
}

/** Whether a file name is that of a write which was killed before its rename. */
export function isUnfinishedWrite(name: string): boolean {
  return /^\.ragproof-[0-9a-f]{16}\.tmp$/.test(name);
}

/** Renames, over any file of that name. Windows refuses while a reader or a virus scanner has one open, so it waits. */
export async function replaceFile(from: string, to: string): Promise<void> {
  for (let wait = 10; ; wait *= 2) {
    try {
      return await rename(from, to);
    } catch (error) {
      if (wait > LONGEST_WAIT_MS || !['EPERM', 'EBUSY'].includes(codeOf(error) ?? '')) throw error;
    }
    await setTimeout(wait);
  }
}

/** Writes a file so that a reader, or a kill, meets either the old content or all of the new. */
export async function writeWhole(path: string, data: Piece | Iterable<Piece> | AsyncIterable<Piece>): Promise<void> {
  const folder = dirname(path);
  const temporary = unfinishedPath(folder);
  // A failure of the source, such as a cancelled download, is not the file's and keeps its own type.
  let sourceFailed = false;
  async function* pieces(): AsyncIterable<Piece> {
    try {
      yield* typeof data === 'string' || data instanceof Uint8Array ? [data] : data;
    } catch (error) {
      sourceFailed = true;
      throw error;
    }
  }

  try {
    await mkdir(folder, { recursive: true });
    const file = await open(temporary, 'wx');
    try {
      await writeFile(file, pieces());
      await file.sync();
    } finally {
      await file.close();
    }
    await replaceFile(temporary, path);
  } catch (error) {
    await rm(temporary, { force: true }).catch(() => {});
    throw sourceFailed ? error : fileError(error, path, 'output');
  }
  await syncFolder(folder);
}

/** Makes a rename survive a power cut. Windows and some network file systems cannot, which is no reason to fail. */
async function syncFolder(folder: string): Promise<void> {
  const handle = await open(folder, 'r').catch(() => undefined);
  await handle?.sync().catch(() => {});
  await handle?.close();
}

/** ragproof's own cache, which is safe to delete. */
export function cacheFolder(): string {
  return resolve(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'ragproof');
}
