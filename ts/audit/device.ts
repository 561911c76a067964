/** Which device an audit's attacks run on, and how its results name that. */
import { messageOf } from '../base/errors.js';
import { askedDevice, chooseDevice, type Device } from '../graph/gpu/device.js';
import { ON_GPU } from '../models/tower.js';
import { GpuError } from '../native/gpu/errors.js';
import type { AuditConfig } from './config.js';
import type { AuditOptions } from './options.js';
import { pinnedIn } from './pins.js';

/** `auto` keeps the device that a run began on. With a queue it is the workers that need the GPU, so it must be asked for. */
export async function deviceOfRun(options: AuditOptions): Promise<Device> {
  const asked = askedDevice(options);
  const begun = asked === 'auto' ? (await pinnedIn(options.out))['--device'] : undefined;
  const device = begun === 'cpu' || begun === 'cuda' ? begun : asked;
  if (options.queue !== undefined) return device === 'cuda' ? 'cuda' : 'cpu';
  return chooseDevice({ ...options, device }).catch((error: unknown) => {
    if (!(begun && error instanceof GpuError)) throw error;
    const message = `${options.out}: this run began on a GPU, and resumes only on one. For the CPU, name another folder with --out. ${messageOf(error)}`;
    throw new GpuError(message, { cause: error });
  });
}

/** The arithmetic of the gradients. */
export function arithmeticOf({ device, precision }: AuditConfig): string {
  return device === 'cuda' ? ON_GPU[precision] : precision;
}

/** As in "int8, on avx2". */
export function searchOf(config: AuditConfig): string {
  const where = config.device === 'cuda' ? (config.gpu ?? "the workers' GPUs") : config.instructionSet;
  return `${arithmeticOf(config)}, on ${where}`;
}
