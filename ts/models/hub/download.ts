/** Downloads a file into the cache. It resumes, and several processes may want the same file at once. */
import { randomBytes } from 'node:crypto';
import { type FileHandle, mkdir, open, readdir, rename, rm, stat, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf, EnvironmentError, fileError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import { HOST } from '../../store/lock.js';
import { replaceFile } from '../../store/write.js';
import { hashOf, PassingFault, type Remote, type RemoteFile, request, withRetries } from './api.js';
import { hasHash, noteIntact, sizeOf } from './files.js';

// Node has no flock, so a partial download is owned through its name, and changes hands by an atomic rename:
// <blob>.<host>-<pid>-<nonce>.incomplete. Process id 0 marks one that its owner has let go.
const PARTIAL = /^([0-9a-f]+)\.([0-9a-f]{8})-(\d+)-[0-9a-f]{8}\.incomplete$/;

/** A partial file that is now the caller's, or how far another download of the same blob has come. */
type Claim = { readonly path: string } | { readonly othersBytes: number };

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
async function claimPartial(blob: string, staleMs: number): Promise<Claim> {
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
async function releasePartial(blob: string, path: string): Promise<void> {
  await rename(path, partialPath(blob, 0)).catch(() => undefined);
}

interface Download {
  readonly remote: Remote;
  readonly commit: string;
  readonly name: string;
  readonly file: RemoteFile;
  /** Where the checked content goes. */
  readonly blob: string;
}

type Report = (bytes: number) => void;

const POLL_MS = 100;

/** Fills the file from byte `held` on. Gives whether the bytes that it held before were kept. */
async function receive(job: Download, output: FileHandle, held: number, report: Report, signal?: AbortSignal) {
  const { remote, commit, name, file } = job;
  const path = name.split('/').map(encodeURIComponent).join('/');
  const url = `${remote.settings.endpoint}/${remote.id}/resolve/${commit}/${path}`;
  // A range counts the bytes as sent, so they must not be compressed.
  const headers = { 'accept-encoding': 'identity', ...(held > 0 ? { range: `bytes=${held}-` } : {}) };
  const response = await request(remote, url, headers, signal);
  const resumed = held > 0 && response.status === 206;
  let position = resumed ? held : 0;
  for await (const chunk of response.body ?? []) {
    // By position, so that a former owner who wakes up writes the same bytes to the same places.
    for (let offset = 0; offset < chunk.length; ) {
      offset += (await output.write(chunk, offset, chunk.length - offset, position + offset)).bytesWritten;
    }
    position += chunk.length;
    if (position > file.size) break;
    report(position);
  }
  if (position < file.size) throw new PassingFault(`it ended after ${position} of ${file.size} bytes`);
  return resumed;
}

/** Completes a partial file, checks it, and makes it the blob. */
async function complete(job: Download, partial: string, report: Report, signal?: AbortSignal): Promise<void> {
  const { remote, name, file, blob } = job;
  const output = await open(partial, 'r+');
  let resumed = true;
  try {
    const { size } = await output.stat();
    report(Math.min(size, file.size));
    if (size < file.size) resumed = await receive(job, output, size, report, signal);
    // A large blob is seldom checked again, so a power cut must not leave a hollow one.
    await output.datasync();
  } finally {
    await output.close();
  }
  if (await hasHash(partial, hashOf(file), file.size, signal)) {
    await replaceFile(partial, blob);
    return noteIntact(blob, hashOf(file), dirname(dirname(blob)));
  }
  await rm(partial);
  if (resumed) throw new PassingFault('its hash is wrong');
  throw new EnvironmentError(
    `${remote.id}: ${name} arrived with the wrong hash. Check HF_ENDPOINT and any proxy, then run the command again.`,
  );
}

/** Waits for another download of the same blob where there is one, and else does the work. */
async function attempt(job: Download, report: Report, signal?: AbortSignal): Promise<void> {
  while ((await sizeOf(job.blob)) !== job.file.size) {
    signal?.throwIfAborted();
    const claim = await claimPartial(job.blob, 2 * job.remote.settings.stallMs);
    if ('path' in claim) {
      return complete(job, claim.path, report, signal).finally(() => releasePartial(job.blob, claim.path));
    }
    report(Math.min(claim.othersBytes, job.file.size));
    await sleep(POLL_MS);
  }
  report(job.file.size);
}

export function downloadBlob(job: Download, { signal, onProgress }: TaskOptions): Promise<void> {
  let furthest = 0;
  const report: Report = (done) => {
    furthest = Math.max(furthest, done);
    onProgress?.({ label: `Downloading ${job.name}`, done, total: job.file.size, unit: 'bytes' });
  };
  const wordDiskFault = (error: unknown): never => {
    if (codeOf(error) === 'ENOENT') throw new PassingFault('another process took the partial file');
    throw error instanceof Error && 'syscall' in error ? fileError(error, dirname(job.blob), 'model cache') : error;
  };
  const once = () => attempt(job, report, signal).catch(wordDiskFault);
  return withRetries(job.remote, job.name, signal, once, () => furthest);
}
