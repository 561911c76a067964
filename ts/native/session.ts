import { lazy } from '../base/lazy.js';
import { packagePath } from '../base/package.js';
import { addon, ENCODINGS, type Handle, loadFailure, PACKINGS, PLATFORM } from './addon.js';
import { callOnHost } from './placing.js';
import { makingOnHost, Tensor } from './tensor.js';

export type Packing = keyof typeof PACKINGS;

/** A run of numbers in a file. */
export interface StoredRun {
  readonly path: string;
  readonly offset: number;
  readonly count: number;
  readonly encoding: keyof typeof ENCODINGS;
}

/** A float32 tensor that lies in files, as one run after another. */
export interface StoredWeight {
  readonly shape: readonly number[];
  readonly runs: readonly StoredRun[];
  /** To load a matrix in the layout that the fused product reads. It is [columns, depth] if `transposed`. */
  readonly packed?: { readonly packing: Packing; readonly transposed: boolean };
}

export async function loadWeights(weights: readonly StoredWeight[]): Promise<Tensor[]> {
  const requests = weights.map(({ shape, runs, packed }) => ({
    shape,
    runs: runs.map((run) => ({ ...run, encoding: ENCODINGS[run.encoding] })),
    packing: packed && PACKINGS[packed.packing],
    transposed: packed?.transposed ?? false,
  }));
  return makingOnHost([], () => addon().loadWeights(requests));
}

/** Matrices of [columns, depth], in the layout that the fused products read. */
export function packMatrices(matrices: readonly Tensor[], packing: Packing): Promise<Tensor[]> {
  return makingOnHost(matrices, (of) => addon().packMatrices(matrices.map(of), PACKINGS[packing]));
}

/** scripts/build.js copies ONNX Runtime beside the addon under these names. */
const LIBRARIES: Partial<Record<NodeJS.Platform, string>> = {
  darwin: 'libragproofort.1.dylib',
  win32: 'ragproofort.dll',
};

export const loadRuntime = lazy(() =>
  addon()
    .loadRuntime(packagePath('prebuilds', PLATFORM, LIBRARIES[process.platform] ?? 'libragproofort.so.1'))
    .catch((error: unknown) => {
      throw loadFailure('ONNX Runtime', error);
    }),
);

/** An ONNX model in ONNX Runtime, with the fused operators of cpp/runtime. */
export class Session implements Disposable {
  private constructor(private readonly handle: Handle<'session'>) {}

  /** `weights` feed the model's last inputs on every run. */
  static async create(model: Uint8Array, weights: readonly Tensor[]): Promise<Session> {
    await loadRuntime();
    using bytes = await Tensor.of(model);
    return new Session(await callOnHost(weights, (of) => addon().createSession(bytes.handle, weights.map(of))));
  }

  /** Runs the model once for each item's inputs. No item's result depends on the others, or on the threads. */
  async run(batch: readonly (readonly Tensor[])[]): Promise<Tensor[][]> {
    const results = await callOnHost(batch.flat(), (of) =>
      addon().run(
        this.handle,
        batch.map((inputs) => inputs.map(of)),
      ),
    );
    return results.map((outputs) => outputs.map((handle) => new Tensor(handle)));
  }

  [Symbol.dispose](): void {
    addon().dispose(this.handle);
  }
}
