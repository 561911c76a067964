import { randomBytes } from 'node:crypto';
import { mkdir, readdir, rename, stat, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { codeOf } from '../../base/errors.js';
import { HOST } from '../../store/lock.js';

// Node has no flock, so a partial download is owned through its name, and changes hands by an atomic rename:
// <blob>.<host>-<pid>-<nonce>.incomplete. Process id 0 marks one that its owner has let go.
const PARTIAL = /^([0-9a-f]+)\.([0-9a-f]{8})-(\d+)-[0-9a-f]{8}\.incomplete$/;

/** A partial file that is now the caller's, or how far another download of the same blob has come. */
export type Claim = { readonly path: string } | { readonly othersBytes: number };

function partialPath(blob: string, pid: number): string {
  return `${blob}.${HOST}-${pid}-${randomBytes(4).toString('hex')}.incomplete`;
}

function hasEnded(pid: number): boolean {
  try {
    // Signal 0 only asks whether the process exists.
    process.kill(pid, 0);
    return false;
  } catch (error) {
    return codeOf(error) === 'ESRCH';
  }
}

/** Takes over an abandoned partial file, or starts an empty one. One untouched for `staleMs` counts as abandoned. */
export async function claimPartial(blob: string, staleMs: number): Promise<Claim> {
  const folder = dirname(blob);
  const path = partialPath(blob, process.pid);
  await mkdir(folder, { recursive: true });
  for (const name of await readdir(folder)) {
    const [, hash, host, pid] = PARTIAL.exec(name) ?? [];
    if (hash !== basename(blob)) continue;
    try {
      const { size, mtimeMs } = await stat(join(folder, name));
      const ownerGone = pid === '0' || (host === HOST && hasEnded(Number(pid)));
      if (!ownerGone && Math.abs(Date.now() - mtimeMs) < staleMs) return { othersBytes: size };
      await rename(join(folder, name), path);
      return { path };
    } catch (error) {
      // Another process has just finished or claimed it.
      if (codeOf(error) === 'ENOENT') return { othersBytes: 0 };
      throw error;
    }
  }
  await writeFile(path, '');
  return { path };
}

/** Leaves the file, if it is still there, for the next download to resume. */
export async function releasePartial(blob: string, path: string): Promise<void> {
  await rename(path, partialPath(blob, 0)).catch(() => undefined);
}
