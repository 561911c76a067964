import { addon, DATA_TYPES, type Handle } from '../addon.js';
import { callOn, makingOn, Tensor } from '../tensor.js';
import type { Gpu } from './gpu.js';

export type GpuPrecision = 'float16' | 'float32';

export interface Output {
  readonly type: keyof typeof DATA_TYPES;
  readonly shape: readonly number[];
}

/** An ONNX model of standard operators, whose weights, inputs and outputs all lie on a GPU. */
export class GpuSession implements Disposable {
  private constructor(
    private readonly gpu: Gpu,
    private readonly handle: Handle<'session'>,
  ) {}

  /** `weights` feed the model's last inputs on every run. They leave the host's memory. */
  static async create(
    gpu: Gpu,
    model: Uint8Array,
    weights: readonly Tensor[],
    precision: GpuPrecision,
  ): Promise<GpuSession> {
    for (const weight of weights) {
      await weight.bring(gpu);
      weight.keepOnly(gpu);
    }
    using bytes = await Tensor.of(model);
    const handle = await callOn(gpu, weights, (of) =>
      addon().createGpuSession(gpu.handle, bytes.handle, weights.map(of), precision === 'float16'),
    );
    return new GpuSession(gpu, handle);
  }

  run(inputs: readonly Tensor[], outputs: readonly Output[]): Promise<Tensor[]> {
    const wanted = outputs.map(({ type, shape }) => ({ type: DATA_TYPES[type], shape }));
    return makingOn(this.gpu, inputs, (of) => addon().runOnGpu(this.handle, inputs.map(of), wanted));
  }

  [Symbol.dispose](): void {
    addon().dispose(this.handle);
  }
}
