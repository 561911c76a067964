import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { promisify } from 'node:util';
import { messageOf } from '../base/errors.js';
import { mayHaveGpu, openGpu } from '../graph/gpu/device.js';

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
