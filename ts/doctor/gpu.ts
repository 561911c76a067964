import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { promisify } from 'node:util';

export interface GpuFacts {
  /** This release runs on the CPU, whatever is found. */
  readonly used: boolean;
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

export async function findGpus(signal: AbortSignal | undefined): Promise<GpuFacts> {
  const options = { signal, timeout: PATIENCE_MS, killSignal: 'SIGKILL', windowsHide: true } as const;
  const { stdout } = await promisify(execFile)('nvidia-smi', QUERY, options).catch(() => ({ stdout: '' }));
  const rows = [...stdout.matchAll(ROW)];
  return {
    used: false,
    driver: rows[0]?.[1] ?? (await kernelDriver()),
    devices: rows.map(([, , mebibytes, name = '']) => ({ name, memory: Number(mebibytes) * 2 ** 20 || null })),
  };
}
