import { createReadStream } from 'node:fs';
import { readFile, stat } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { fileError, InputError } from '../../base/errors.js';

/** Enough of a file's beginning to tell its kind. */
const HEAD = 64;

export interface Checked {
  readonly size: number;
  readonly bytes: Buffer;
}

/** A file of more than `largest` bytes is another kind of file, named by mistake. */
async function readChecked(file: string, what: string, largest: number, read: () => Promise<Buffer>): Promise<Checked> {
  const fail = (error: unknown): never => {
    throw fileError(error, file, what);
  };
  const { size } = await stat(file).catch(fail);
  if (size > largest) {
    throw new InputError(`${file}: at ${Math.round(size / 1e6)} MB, this is too large for a ${what}. Check the path.`);
  }
  const bytes = await read().catch(fail);
  if (bytes.length === 0) throw new InputError(`${file}: the file is empty. Fetch or copy it again.`);
  if (bytes.toString('latin1', 0, HEAD).startsWith('version https://git-lfs')) {
    throw new InputError(`${file}: this is a Git LFS pointer, not the ${what} itself. Run "git lfs pull".`);
  }
  return { size, bytes };
}

/** Reads a file whole. */
export async function readBounded(file: string, what: string, largest: number): Promise<Buffer> {
  return (await readChecked(file, what, largest, () => readFile(file))).bytes;
}

/** Makes the same checks, and reads only the beginning. */
export async function readHead(file: string, what: string, largest: number): Promise<Checked> {
  // Opening a pipe would wait for a writer.
  if ((await stat(file).catch(() => undefined))?.isFIFO()) {
    throw new InputError(`${file}: this is a pipe, but the ${what} must be a file. Save it as one.`);
  }
  return await readChecked(file, what, largest, () => buffer(createReadStream(file, { end: HEAD - 1 })));
}

/** What `torch.save` and `numpy.savez` write: a zip archive, or a pickle. Loading a pickle would run its code. */
export function isArchiveOrPickle(bytes: Buffer): boolean {
  const head = bytes.toString('latin1', 0, 4);
  return head === 'PK\x03\x04' || ['\x02', '\x03', '\x04', '\x05'].some((version) => head.startsWith(`\x80${version}`));
}
