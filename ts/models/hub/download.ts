import { type FileHandle, open, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf, EnvironmentError, fileError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import { replaceFile } from '../../store/write.js';
import { noteIntact } from './checked.js';
import { hasHash, hashOf } from './digest.js';
import { sizeOf } from './disk.js';
import type { RemoteFile } from './listing.js';
import { claimPartial, releasePartial } from './partial.js';
import { PassingFault, type Remote, request, withRetries } from './request.js';

export interface Download {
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
