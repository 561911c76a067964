/** The `device` option: whether gradients are taken on the CPU or on a GPU. */
import { lazyByKey } from '../../base/lazy.js';
import { oneOf } from '../../base/options.js';
import type { TaskOptions } from '../../base/task.js';
import type { Gpu } from '../../native/gpu/gpu.js';
import { GpuError } from '../../native/gpu/gpu.js';
import { askedEmulation, type Emulation, emulateGpu, openCard } from '../../native/gpu/open.js';
import { hasDriver } from '../../native/gpu/parts.js';
import { threadCount } from '../../native/machine.js';
import { selfTest } from './self-test.js';

export const DEVICES = ['cpu', 'cuda'] as const;
export type Device = (typeof DEVICES)[number];

export interface DeviceOptions {
  /** Where gradients are taken. `auto` takes a GPU if one works. Results are measured on the CPU. Default: `auto`. */
  readonly device?: 'auto' | Device | undefined;
}

const GPU_BATCH = 32;

/** The batch that keeps the device busy, if memory allows. */
export function imagesAtOnce(device: Device = 'cpu'): number {
  return device === 'cuda' ? GPU_BATCH : threadCount();
}

async function openAndTest(emulation: Emulation | undefined): Promise<Gpu> {
  const gpu = await (emulation ? emulateGpu(emulation) : openCard());
  try {
    await selfTest(gpu);
  } catch (error) {
    gpu[Symbol.dispose]();
    throw error;
  }
  return gpu;
}

const opened = lazyByKey<Gpu>();

/** The process's GPU, which has passed its self-test. It stays open. */
export async function openGpu(): Promise<Gpu> {
  const emulation = askedEmulation();
  return opened(JSON.stringify(emulation ?? null), () => openAndTest(emulation));
}

function askedDevice({ device = 'auto' }: DeviceOptions): 'auto' | Device {
  return oneOf('device', device, ['auto', ...DEVICES]);
}

/** Whether there is a GPU to try. CUDA takes an empty list of devices, or -1, for none. */
export async function mayHaveGpu(): Promise<boolean> {
  if (askedEmulation()) return true;
  return !['', '-1'].includes(process.env.CUDA_VISIBLE_DEVICES ?? 'all') && hasDriver();
}

/** `cuda` throws where no GPU works. `auto` then takes the CPU, and says so if the machine has a driver. */
export async function chooseDevice(options: DeviceOptions & TaskOptions): Promise<Device> {
  const asked = askedDevice(options);
  if (asked === 'cpu' || (asked === 'auto' && !(await mayHaveGpu()))) return 'cpu';
  try {
    const { name } = await openGpu();
    options.onNotice?.(`Taking gradients on ${name}.`);
    return 'cuda';
  } catch (error) {
    if (asked === 'cuda' || !(error instanceof GpuError)) throw error;
    options.onNotice?.('The GPU cannot be used, so the CPU is. "ragproof doctor" says why.');
    return 'cpu';
  }
}

/** A recipe names its device only where that is a GPU. */
export async function withDevice<Recipe extends { readonly device?: Device | undefined }>(
  recipe: Recipe,
  options: DeviceOptions & TaskOptions,
): Promise<Recipe> {
  const device = await chooseDevice(options);
  return device === 'cpu' ? recipe : { ...recipe, device };
}
