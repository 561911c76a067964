import type { Handle, TensorHandle } from '../addon.js';

/** In bytes, but for the launches of ragproof's own kernels. All but `held` count from when the GPU was opened. */
export interface GpuUsage {
  /** Tensors and tables, without ONNX Runtime's working memory. */
  readonly held: number;
  readonly uploaded: number;
  readonly downloaded: number;
  readonly launches: number;
}

/** The addon's calls for a GPU. The pixel kernels need none of their own: they run where their tensors lie. */
export interface GpuCalls {
  loadLibrary(library: string): Promise<void>;
  openGpu(plugin: string, runtime: string, strict: boolean): Promise<Handle<'gpu'>>;
  emulateGpu(memory: number, launches: number): Handle<'gpu'>;
  gpuName(gpu: Handle<'gpu'>): string;
  gpuMemory(gpu: Handle<'gpu'>): Promise<[free: number, total: number]>;
  gpuUsage(gpu: Handle<'gpu'>): GpuUsage;

  upload(gpu: Handle<'gpu'>, tensor: TensorHandle): Promise<TensorHandle>;
  download(tensor: TensorHandle): Promise<TensorHandle>;
  createGpuSession(
    gpu: Handle<'gpu'>,
    model: TensorHandle,
    weights: readonly TensorHandle[],
    half: boolean,
  ): Promise<Handle<'session'>>;
  runOnGpu(
    session: Handle<'session'>,
    inputs: readonly TensorHandle[],
    outputs: readonly { type: number; shape: readonly number[] }[],
  ): Promise<TensorHandle[]>;
  searchOn(index: Handle<'index'>, gpu: Handle<'gpu'> | null): Promise<void>;
}
