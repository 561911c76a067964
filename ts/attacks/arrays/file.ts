import { readFile, stat } from 'node:fs/promises';
import { fileError, InputError } from '../../base/errors.js';

/** Reads a file whole. One of more than `largest` bytes is another kind of file, named by mistake. */
export async function readBounded(file: string, what: string, largest: number): Promise<Buffer> {
  const fail = (error: unknown): never => {
    throw fileError(error, file, what);
  };
  const { size } = await stat(file).catch(fail);
  if (size > largest) {
    throw new InputError(`${file}: at ${Math.round(size / 1e6)} MB, this is too large for a ${what}. Check the path.`);
  }
  const bytes = await readFile(file).catch(fail);
  if (bytes.length === 0) throw new InputError(`${file}: the file is empty. Fetch or copy it again.`);
  if (bytes.toString('latin1', 0, 64).startsWith('version https://git-lfs')) {
    throw new InputError(`${file}: this is a Git LFS pointer, not the ${what} itself. Run "git lfs pull".`);
  }
  return bytes;
}

/** What `torch.save` and `numpy.savez` write: a zip archive, or a pickle. Loading a pickle would run its code. */
export function isArchiveOrPickle(bytes: Buffer): boolean {
  const head = bytes.toString('latin1', 0, 4);
  return head === 'PK\x03\x04' || ['\x02', '\x03', '\x04', '\x05'].some((version) => head.startsWith(`\x80${version}`));
}
