import { badArgument } from '../../base/errors.js';
import { addon } from '../addon.js';
import { loadRuntime } from '../session.js';
import { causeOf, Gpu, GpuError } from './gpu.js';
import { findParts } from './parts.js';

export interface Emulation {
  /** In bytes. */
  readonly memory: number;
  /** It fails for good after so many of ragproof's own launches. Default: never. */
  readonly launches?: number | undefined;
}

/** Runs the kernels on the host, and the same graphs on ONNX Runtime's CPU provider. It is slow, and meant for tests. */
export async function emulateGpu({ memory, launches = Number.MAX_SAFE_INTEGER }: Emulation): Promise<Gpu> {
  await loadRuntime();
  return new Gpu(addon().emulateGpu(memory, launches));
}

/** RAGPROOF_EMULATE_GPU, which is `MEGABYTES` or `MEGABYTES:LAUNCHES`. */
export function askedEmulation(): Emulation | undefined {
  const given = process.env.RAGPROOF_EMULATE_GPU;
  if (!given) return undefined;
  const [, megabytes, launches] = /^(\d{1,9}(?:\.\d+)?)(?::(\d{1,15}))?$/.exec(given) ?? [];
  if (!megabytes) throw badArgument('RAGPROOF_EMULATE_GPU', 'a number of megabytes, such as 4000', given);
  return { memory: Math.round(Number(megabytes) * 1e6), launches: launches ? Number(launches) : undefined };
}

/** The first card that CUDA shows. One error lists every part that is missing. */
export async function openCard(): Promise<Gpu> {
  const parts = await findParts();
  if ('lacks' in parts) {
    const [names, problems] = [
      parts.lacks.map(({ part }) => part),
      parts.lacks.map(({ problem }, place) => `(${place + 1}) ${problem}`),
    ];
    throw new GpuError(
      `The GPU cannot be used. Missing: ${names.join(', ')}. ${problems.join(' ')} Or pass --device cpu.`,
    );
  }
  // It also turns off the telemetry of the GPU's own copy.
  await loadRuntime();
  const strict = Boolean(process.env.RAGPROOF_GPU_STRICT);
  const opening = addon().openGpu(parts.kernels, parts.runtime, strict);
  return new Gpu(
    await opening.catch((error: unknown) => {
      throw new GpuError(
        `The GPU cannot be opened (${causeOf(error)}). Check that nvidia-smi shows a card and a driver of 580 or later, and that CUDA_VISIBLE_DEVICES does not hide it. Or pass --device cpu.`,
        { cause: error },
      );
    }),
  );
}
