import { addon, type Handle } from '../addon.js';
import type { GpuUsage } from './calls.js';
import { blameGpu } from './errors.js';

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
