import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { availableParallelism, cpus, freemem, totalmem } from 'node:os';
import { join } from 'node:path';
import { Compiler } from '../graph/compiler.js';
import { input } from '../graph/graph.js';
import { mul } from '../graph/ops.js';
import { jsonField } from '../models/hub/disk.js';
import { instructionSets, threadCount } from '../native/machine.js';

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

const OPTIONAL = ['libheif-js', 'pg', 'bullmq', 'ioredis'];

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
