import { randomBytes } from 'node:crypto';
import { readdir, readFile, rm, stat, utimes, writeFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { codeOf, InputError } from '../base/errors.js';
import { sha256 } from './checksum.js';

// Each claimant makes a file of its own and then looks for rivals, so no two can both take over a dead lock.
// The name says everything (host, process id, start time), so a lock is never seen half written.
const LOCK_NAME = /^\.ragproof-lock-([0-9a-f]+)-(\d+)-(\d*)-[0-9a-f]+$/;
/** Stands for this machine in the name of a file that a process owns. */
export const HOST = sha256(hostname()).slice(0, 8);
const ATTEMPTS = 5;
const HEARTBEAT_MS = 5_000;
const SILENCE_MS = 30_000;
/** For a process id that is in use, by a process whose start time cannot be had. Far longer than a job stalls for. */
const REUSED_ID_SILENCE_MS = 600_000;

export interface Lock {
  release(): Promise<void>;
}

export function isLock(name: string): boolean {
  return LOCK_NAME.test(name);
}

/** Takes an existing folder for this caller alone. A lock whose process has died is taken over. */
export async function lockFolder(folder: string): Promise<Lock> {
  const started = (await processStatus(process.pid))?.started ?? '';
  const name = `.ragproof-lock-${HOST}-${process.pid}-${started}-${randomBytes(4).toString('hex')}`;
  const path = join(folder, name);
  for (let attempt = 1; ; attempt++) {
    await writeFile(path, '');
    const rival = await findRival(folder, name);
    if (rival === undefined) break;
    await rm(path, { force: true });
    if (attempt === ATTEMPTS) {
      throw new InputError(`${folder}: in use by ${rival}. Wait for it to end, or name another folder.`);
    }
    // Two that start together see each other and both step back; chance then lets one through.
    await setTimeout(Math.random() * 40);
  }
  const heartbeat = setInterval(() => utimes(path, new Date(), new Date()).catch(() => {}), HEARTBEAT_MS).unref();
  return {
    async release() {
      clearInterval(heartbeat);
      await rm(path, { force: true });
    },
  };
}

/** Describes a live holder other than `own`, and clears away the dead ones. */
async function findRival(folder: string, own: string): Promise<string | undefined> {
  for (const name of await readdir(folder)) {
    const [, host, pid, started = ''] = LOCK_NAME.exec(name) ?? [];
    if (host === undefined || name === own) continue;
    const path = join(folder, name);
    const silentMs = Date.now() - ((await stat(path).catch(() => undefined))?.mtimeMs ?? 0);
    if (host === HOST) {
      if (await isRunning(Number(pid), started, silentMs)) return `another ragproof job (process ${pid})`;
    } else if (silentMs < SILENCE_MS) {
      // Another machine's or container's processes cannot be seen from here, only its heartbeat.
      return `a ragproof job on another host (its lock lapses ${SILENCE_MS / 1000} s after it stops)`;
    }
    await rm(path, { force: true });
  }
  return undefined;
}

async function isRunning(pid: number, started: string, silentMs: number): Promise<boolean> {
  try {
    process.kill(pid, 0);
  } catch (error) {
    if (codeOf(error) !== 'EPERM') return false;
  }
  // Process ids are reused, at once in a restarted container, so the start time must match too.
  const status = await processStatus(pid);
  // Windows and macOS do not tell it, so there the heartbeat decides.
  return status === undefined ? silentMs < REUSED_ID_SILENCE_MS : !status.zombie && status.started === started;
}

/** Known on Linux only. */
async function processStatus(pid: number): Promise<{ zombie: boolean; started: string } | undefined> {
  const line = await readFile(`/proc/${pid}/stat`, 'utf8').catch(() => undefined);
  const fields = line?.slice(line.lastIndexOf(')') + 2).split(' ');
  return fields && { zombie: fields[0] === 'Z', started: fields[19] ?? '' };
}
