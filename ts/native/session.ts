import { at, product } from '../base/arrays.js';
import { lazy } from '../base/lazy.js';
import { packagePath } from '../base/package.js';
import { addon, ENCODINGS, type Handle, loadFailure, PACKINGS, PLATFORM } from './addon.js';
import { callOnHost, makingOnHost, Tensor } from './tensor.js';

export type Packing = keyof typeof PACKINGS;

/** A run of numbers in a file. */
export interface StoredRun {
  readonly path: string;
  readonly offset: number;
  readonly count: number;
  readonly encoding: keyof typeof ENCODINGS;
  /** For numbers that no file holds, such as a merged weight's: gives them all. `path` then only names them. */
  readonly compute?: () => Promise<Float32Array>;
}

/** `count` of a run's numbers, from the one at `start`. */
export function runWithin(run: StoredRun, start: number, count: number): StoredRun {
  return { ...run, offset: run.offset + start * (run.encoding === 'float32' ? 4 : 2), count };
}

/** A float32 tensor that lies in files, as one run after another. */
export interface StoredWeight {
  readonly shape: readonly number[];
  readonly runs: readonly StoredRun[];
  /** To load a matrix in the layout that the fused product reads. It is [columns, depth] if `transposed`. */
  readonly packed?: { readonly packing: Packing; readonly transposed: boolean };
}

async function readWeights(weights: readonly StoredWeight[]): Promise<Tensor[]> {
  const requests = weights.map(({ shape, runs, packed }) => ({
    shape,
    runs: runs.map((run) => ({ ...run, encoding: ENCODINGS[run.encoding] })),
    packing: packed && PACKINGS[packed.packing],
    transposed: packed?.transposed ?? false,
  }));
  return makingOnHost([], () => addon().loadWeights(requests));
}

export async function floatsOf(run: StoredRun): Promise<Float32Array> {
  const start = run.offset / Float32Array.BYTES_PER_ELEMENT;
  if (run.compute) return (await run.compute()).subarray(start, start + run.count);
  using tensor = at(await readWeights([{ shape: [run.count], runs: [run] }]), 0);
  return await tensor.floats();
}

function turned(values: Float32Array, rows: number, columns: number): Float32Array {
  const result = new Float32Array(values.length);
  for (let row = 0; row < rows; row++) {
    for (let column = 0; column < columns; column++) result[column * rows + row] = values[row * columns + column] ?? 0;
  }
  return result;
}

async function computeWeight({ shape, runs, packed }: StoredWeight): Promise<Tensor> {
  const values = new Float32Array(product(shape));
  let filled = 0;
  for (const run of runs) {
    values.set(await floatsOf(run), filled);
    filled += run.count;
  }
  if (!packed) return Tensor.of(values, shape);
  const [rows, columns] = [at(shape, 0), at(shape, 1)];
  using matrix = await (packed.transposed
    ? Tensor.of(values, shape)
    : Tensor.of(turned(values, rows, columns), [columns, rows]));
  return at(await packMatrices([matrix], packed.packing), 0);
}

export async function loadWeights(weights: readonly StoredWeight[]): Promise<Tensor[]> {
  const computed = new Map<StoredWeight, Tensor>();
  try {
    for (const weight of new Set(weights)) {
      if (weight.runs.some((run) => run.compute)) computed.set(weight, await computeWeight(weight));
    }
    const read = await readWeights(weights.filter((weight) => !computed.has(weight)));
    return weights.flatMap((weight) => computed.get(weight) ?? read.shift() ?? []);
  } catch (error) {
    for (const tensor of computed.values()) tensor[Symbol.dispose]();
    throw error;
  }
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
