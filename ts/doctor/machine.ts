/** Examines the machine: its CPU, memory, native code, optional packages, GPU and model cache. */

import { execFile } from 'node:child_process';
import { access, constants, lstat, readdir, readFile, stat, statfs } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { availableParallelism, cpus, freemem, totalmem } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { sum } from '../base/arrays.js';
import { messageOf } from '../base/errors.js';
import { Compiler } from '../graph/compiler.js';
import { mayHaveGpu, openGpu } from '../graph/gpu/device.js';
import { input } from '../graph/graph.js';
import { mul } from '../graph/ops.js';
import { DEFAULT_RETRIEVER } from '../models/encoder.js';
import { ModelCache } from '../models/hub/cache.js';
import { jsonField } from '../models/hub/files.js';
import { readSettings } from '../models/hub/settings.js';
import { commitOf } from '../models/recorded.js';
import { DEFAULT_GENERATOR } from '../models/vlm/local.js';
import { instructionSets, threadCount } from '../native/machine.js';
import { BUILT_IN, readBuiltIn } from '../screen/database/format.js';

export interface MachineFacts {
  readonly cpu: {
    readonly model: string | null;
    readonly cores: number;
    /** How many cores' time a container allows, if it sets a limit. */
    readonly quota: number | null;
  };
  /** In bytes. `limit` is a container's. */
  readonly memory: { readonly total: number; readonly free: number; readonly limit: number | null };
}

export interface AddonFacts {
  readonly instructionSet: string;
  /** All that this CPU runs, best first. */
  readonly instructionSets: readonly string[];
  readonly threads: number;
}

const OPTIONAL = ['libheif-js', 'pg', '@lancedb/lancedb', 'chromadb', '@qdrant/js-client-rest', 'bullmq', 'ioredis'];

async function cpuQuota(): Promise<number | null> {
  const [time, period] = (await readFile('/sys/fs/cgroup/cpu.max', 'utf8').catch(() => '')).split(' ').map(Number);
  return time && period ? time / period : null;
}

export async function examineMachine(): Promise<MachineFacts> {
  // With no limit, Node gives 0, nothing, or a number beyond any machine's memory.
  const limit = process.constrainedMemory();
  return {
    cpu: { model: cpus()[0]?.model.trim() || null, cores: availableParallelism(), quota: await cpuQuota() },
    memory: { total: totalmem(), free: freemem(), limit: limit > 0 && limit < totalmem() ? limit : null },
  };
}

/** A session is made too, since ONNX Runtime is a library of its own, which loads only then. */
export async function examineAddon(): Promise<AddonFacts> {
  const { active, supported } = instructionSets();
  using compiler = new Compiler();
  const x = input([1]);
  await compiler.compile({ inputs: [x], outputs: [mul(x, x)] }, 'plain');
  return { instructionSet: active, instructionSets: supported, threads: threadCount() };
}

/** Read from the disk, so that none is loaded. */
async function versionOf(name: string): Promise<string | null> {
  for (const folder of createRequire(import.meta.url).resolve.paths(name) ?? []) {
    const version = await jsonField(join(folder, name, 'package.json'), 'version');
    if (typeof version === 'string') return version;
  }
  return null;
}

export async function optionalPackages(): Promise<Record<string, string | null>> {
  return Object.fromEntries(await Promise.all(OPTIONAL.map(async (name) => [name, await versionOf(name)])));
}

export interface GpuFacts {
  /** Whether `--device auto` takes a GPU. */
  readonly used: boolean;
  /** Why it does not, on a machine that has a driver. */
  readonly obstacle: string | null;
  /** The version of NVIDIA's driver. */
  readonly driver: string | null;
  /** `memory` is in bytes. */
  readonly devices: readonly { readonly name: string; readonly memory: number | null }[];
}

const QUERY = ['--query-gpu=driver_version,memory.total,name', '--format=csv,noheader,nounits'];
const ROW = /^([\d.]+), ([^,]*), (.+?)\s*$/gm;
/** nvidia-smi hangs on a card that is in trouble. */
const PATIENCE_MS = 10_000;

/** A container may have the driver without its tool. */
async function kernelDriver(): Promise<string | null> {
  const text = await readFile('/proc/driver/nvidia/version', 'utf8').catch(() => '');
  return /\s(\d{3}\.[\d.]+)\s/.exec(text)?.[1] ?? null;
}

/** Opens it, and runs its self-test. */
async function tryGpu(seen: boolean): Promise<Pick<GpuFacts, 'used' | 'obstacle'>> {
  try {
    const used = seen || (await mayHaveGpu());
    if (used) await openGpu();
    return { used, obstacle: null };
  } catch (error) {
    return { used: false, obstacle: messageOf(error) };
  }
}

export async function findGpus(signal: AbortSignal | undefined): Promise<GpuFacts> {
  const options = { signal, timeout: PATIENCE_MS, killSignal: 'SIGKILL', windowsHide: true } as const;
  const { stdout } = await promisify(execFile)('nvidia-smi', QUERY, options).catch(() => ({ stdout: '' }));
  const rows = [...stdout.matchAll(ROW)];
  const driver = rows[0]?.[1] ?? (await kernelDriver());
  return {
    ...(await tryGpu(driver !== null)),
    driver,
    devices: rows.map(([, , mebibytes, name = '']) => ({ name, memory: Number(mebibytes) * 2 ** 20 || null })),
  };
}

export interface CacheFacts {
  readonly folder: string;
  readonly exists: boolean;
  /** Whether a download could go there, once any missing folder is made. */
  readonly writable: boolean;
  readonly freeBytes: number | null;
  /** Its origin alone, since the rest of an address may hold a secret. */
  readonly hub: string;
  readonly offline: boolean;
  /** Whether a token is set. */
  readonly token: boolean;
  /** All that it holds, other programs' models included. */
  readonly models: readonly { readonly id: string; readonly bytes: number }[];
  /** ragproof's default models, and whether each would load with no download. */
  readonly defaults: readonly { readonly role: string; readonly id: string; readonly cached: boolean }[];
}

const PREFIX = 'models--';

/** Links are left out, since each leads to a blob that is counted. */
async function bytesIn(folder: string): Promise<number> {
  const names = await readdir(folder, { recursive: true }).catch(() => []);
  const found = await Promise.all(names.map((name) => lstat(join(folder, name)).catch(() => undefined)));
  return sum(found.map((each) => (each?.isFile() ? each.size : 0)));
}

async function modelsIn(cache: string): Promise<CacheFacts['models']> {
  const names = (await readdir(cache).catch(() => [])).filter((name) => name.startsWith(PREFIX)).sort();
  const models = [];
  for (const name of names) {
    models.push({ id: name.slice(PREFIX.length).replace('--', '/'), bytes: await bytesIn(join(cache, name)) });
  }
  return models;
}

async function isCached(cache: string, id: string, revisions: readonly string[]): Promise<boolean> {
  const model = new ModelCache(cache, id);
  for (const revision of revisions) {
    const commit = await model.completeCommit(revision);
    if (commit && (await model.lackingSettings(commit)).length === 0) return true;
  }
  return false;
}

async function nearestExisting(path: string): Promise<{ path: string; isFolder: boolean }> {
  const found = await stat(path).catch(() => undefined);
  if (found || dirname(path) === path) return { path, isFolder: found?.isDirectory() ?? false };
  return nearestExisting(dirname(path));
}

export async function examineCache(): Promise<CacheFacts> {
  const { cache, endpoint, offline, token } = await readSettings();
  const { path, isFolder } = await nearestExisting(cache);
  const permitted = await access(path, constants.W_OK).then(
    () => true,
    () => false,
  );
  const disk = await statfs(path).catch(() => undefined);
  const screen = (await readBuiltIn(BUILT_IN)).manifest.encoder;
  const roles = [
    { role: 'screen', id: screen.name, revisions: [commitOf(screen) ?? 'main', 'main'] },
    { role: 'retriever', id: DEFAULT_RETRIEVER, revisions: ['main'] },
    { role: 'generator', id: DEFAULT_GENERATOR, revisions: ['main'] },
  ];
  return {
    folder: cache,
    exists: isFolder && path === cache,
    writable: isFolder && permitted,
    freeBytes: disk ? disk.bavail * disk.bsize : null,
    hub: new URL(endpoint).origin,
    offline: offline !== undefined,
    token: token !== undefined,
    models: await modelsIn(cache),
    defaults: await Promise.all(
      roles.map(async ({ role, id, revisions }) => ({ role, id, cached: await isCached(cache, id, revisions) })),
    ),
  };
}
