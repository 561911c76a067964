import { EnvironmentError, messageOf } from '../../base/errors.js';
import { addon, type GpuUsage, type Handle } from '../addon.js';

/** cpp/cuda/backend.h starts each of a GPU's errors so. */
const FAULT = 'GPU: ';
/** As CUDA, ONNX Runtime's arena, cuBLAS and cuDNN each say it. */
const OUT_OF_MEMORY =
  /out of memory|Failed to allocate memory|Available memory of \d+ is smaller|ALLOC(ATION)?_FAILED|resource allocation failed/;

/** The GPU cannot be used, or has failed. */
export class GpuError extends EnvironmentError {
  readonly code: 'ERR_GPU' | 'ERR_GPU_MEMORY' = 'ERR_GPU';
}

/** The GPU lacked the memory for this call. It is as good as before, and a smaller call may fit. */
export class GpuMemoryError extends GpuError {
  override readonly code = 'ERR_GPU_MEMORY';
}

/** The native error's own words, on one line. */
export function causeOf(error: unknown): string {
  return messageOf(error)
    .replace(FAULT, '')
    .replace(/\s+/g, ' ')
    .replace(/[ .]+$/, '');
}

/** Throws the error: one of the GPU with its remedy, and any other as it is. */
export function blameGpu(error: unknown): never {
  if (!messageOf(error).startsWith(FAULT)) throw error;
  const cause = causeOf(error);
  if (OUT_OF_MEMORY.test(cause)) {
    throw new GpuMemoryError(
      `The GPU has too little free memory (${cause}). Stop its other programs, use smaller images or a lower --batch, or pass --device cpu.`,
      { cause: error },
    );
  }
  throw new GpuError(
    `The GPU failed (${cause}). Start ragproof again, since CUDA seldom recovers within a process. If it fails again, check the card with nvidia-smi, or pass --device cpu.`,
    { cause: error },
  );
}

/** A card, or an emulated one. */
export class Gpu implements Disposable {
  constructor(readonly handle: Handle<'gpu'>) {}

  get name(): string {
    return addon().gpuName(this.handle);
  }

  /** In bytes. */
  async memory(): Promise<{ free: number; total: number }> {
    const [free, total] = await addon().gpuMemory(this.handle).catch(blameGpu);
    return { free, total };
  }

  usage(): GpuUsage {
    return addon().gpuUsage(this.handle);
  }

  [Symbol.dispose](): void {
    addon().dispose(this.handle);
  }
}
