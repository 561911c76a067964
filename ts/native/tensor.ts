/** Arrays in native memory, on the host or on a GPU, and the native calls on them. */

import { setImmediate } from 'node:timers/promises';
import { allOf, at, product, range } from '../base/arrays.js';
import { addon, DATA_TYPES, type TensorHandle } from './addon.js';
import { blameGpu, type Gpu } from './gpu/gpu.js';

/** A GPU, or else the host. */
export type Place = Gpu | undefined;

/** One array's copies: on the host, on a GPU, or on both. A missing one is made when it is needed, and kept. */
class Copies implements Disposable {
  readonly #held = new Map<Place, TensorHandle>();
  #copying: Promise<void> | undefined;
  /** Counts the changes, so that a copy which was under way during one is thrown away. */
  #version = 0;

  constructor(handle: TensorHandle, place?: Place) {
    this.#held.set(place, handle);
  }

  /** The host, unless only a GPU holds it. */
  get place(): Place {
    return this.#held.has(undefined) ? undefined : this.#held.keys().next().value;
  }

  liesOn(place: Place): boolean {
    return this.#held.has(place);
  }

  handleOn(place: Place): TensorHandle {
    const handle = this.#held.get(place);
    if (!handle) throw new TypeError(`The tensor has not been brought to the ${place ? 'GPU' : 'host'}.`);
    return handle;
  }

  async bring(place: Place): Promise<void> {
    while (!this.liesOn(place)) {
      // From one GPU to another, the way is through the host.
      this.#copying ??= this.#copyTo(this.place ? undefined : place).finally(() => {
        this.#copying = undefined;
      });
      await this.#copying;
    }
  }

  async #copyTo(place: Place): Promise<void> {
    const [version, source] = [this.#version, this.handleOn(this.place)];
    const copy = await (place ? addon().upload(place.handle, source) : addon().download(source)).catch(blameGpu);
    if (version === this.#version) this.#held.set(place, copy);
    else addon().dispose(copy);
  }

  /** Frees the other copies, as it must once this one has changed. */
  keepOnly(place: Place): void {
    if (!this.liesOn(place)) return;
    this.#version++;
    for (const [other, handle] of this.#held) {
      if (other === place) continue;
      addon().dispose(handle);
      this.#held.delete(other);
    }
  }

  [Symbol.dispose](): void {
    this.#version++;
    for (const handle of this.#held.values()) addon().dispose(handle);
  }
}

/** `of` gives a tensor's handle at the place of the call. */
export type Call<T> = (of: (tensor: Copies) => TensorHandle) => Promise<T>;

/**
 * Where a native call runs. One that a GPU can do runs there if any of its tensors lies only there. So once a gradient
 * has come from a GPU, the image that it moves follows it, and stays for the later steps.
 */
export function placeOf(tensors: readonly Copies[]): Place {
  return tensors.find(({ place }) => place)?.place;
}

/** Brings the tensors there. If they lie there already the call starts at once, so they may be disposed of right after. */
export function callOn<T>(place: Place, tensors: readonly Copies[], call: Call<T>): Promise<T> {
  const start = (): Promise<T> => {
    const started = call((tensor) => tensor.handleOn(place));
    return place ? started.catch(blameGpu) : started;
  };
  const away = tensors.filter((tensor) => !tensor.liesOn(place));
  return away.length === 0 ? start() : allOf(away.map((tensor) => tensor.bring(place))).then(start);
}

/** For a call that has no kernel on a GPU. */
export function callOnHost<T>(tensors: readonly Copies[], call: Call<T>): Promise<T> {
  return callOn(undefined, tensors, call);
}

/** For a call that changes some of its tensors in place. */
export function changing<T>(changed: readonly Copies[], read: readonly Copies[], call: Call<T>): Promise<T> {
  return changingOn(placeOf([...changed, ...read]), changed, read, call);
}

export function changingOn<T>(
  place: Place,
  changed: readonly Copies[],
  read: readonly Copies[],
  call: Call<T>,
): Promise<T> {
  return callOn(place, [...changed, ...read], call).finally(() => {
    for (const tensor of changed) tensor.keepOnly(place);
  });
}

type Values = Float32Array | Uint8Array | Int32Array;

/** Copies are cut into pieces this long, so that a 48-megapixel photo does not stall the event loop. */
const PIECE = 2 << 20;

async function inPieces(values: Values, copy: (offset: number, piece: Uint8Array) => void): Promise<void> {
  const bytes = new Uint8Array(values.buffer, values.byteOffset, values.byteLength);
  const { length } = bytes;
  for (let offset = 0; offset < length; offset += PIECE) {
    if (offset > 0) await setImmediate();
    if (bytes.length !== length) throw new TypeError('The buffer was detached or shrunk while it was being copied.');
    copy(offset, bytes.subarray(offset, offset + PIECE));
  }
}

/** An array in native memory. Dispose of it when done: the garbage collector does not feel its size. */
export class Tensor extends Copies {
  #shape: readonly number[] | undefined;

  static async of(values: Values, shape: readonly number[] = [values.length]): Promise<Tensor> {
    if (values.length !== product(shape)) throw new RangeError(`${values.length} values do not fill [${shape}].`);
    const type = values instanceof Float32Array ? 'float32' : values instanceof Int32Array ? 'int32' : 'uint8';
    const tensor = new Tensor(addon().allocate(DATA_TYPES[type], shape));
    try {
      await inPieces(values, (offset, piece) => addon().write(tensor.handle, offset, piece));
    } catch (error) {
      tensor[Symbol.dispose]();
      throw error;
    }
    return tensor;
  }

  /** A [count, length] matrix of the vectors. */
  static ofRows(vectors: readonly Float32Array[]): Promise<Tensor> {
    const length = vectors[0]?.length ?? 0;
    if (vectors.some((vector) => vector.length !== length)) throw new RangeError('The vectors differ in length.');
    const values = new Float32Array(vectors.length * length);
    for (const [row, vector] of vectors.entries()) values.set(vector, row * length);
    return Tensor.of(values, [vectors.length, length]);
  }

  static async copies(tensors: readonly Tensor[]): Promise<Tensor[]> {
    return making(tensors, (of) => addon().clone(tensors.map(of)));
  }

  /** Tensors of one shape as one, with a new first axis. */
  static async stack(tensors: readonly Tensor[], place: Place): Promise<Tensor> {
    return new Tensor(await callOn(place, tensors, (of) => addon().stack(tensors.map(of))), place);
  }

  /** Of the host's copy, which there must be. */
  get handle(): TensorHandle {
    return this.handleOn(undefined);
  }

  get shape(): readonly number[] {
    this.#shape ??= addon().shape(this.handleOn(this.place));
    return this.#shape;
  }

  /** A tensor for each index of the first axis. They share this one's memory, so it must not be read once they change. */
  unstack(): Tensor[] {
    const { place } = this;
    return range(at(this.shape, 0)).map((index) => new Tensor(addon().row(this.handleOn(place), index), place));
  }

  floats(): Promise<Float32Array> {
    return this.#read(new Float32Array(product(this.shape)));
  }

  levels(): Promise<Uint8Array> {
    return this.#read(new Uint8Array(product(this.shape)));
  }

  /** The float32 values, as one vector for each index of the first axis. */
  async rows(): Promise<Float32Array[]> {
    const values = await this.floats();
    const length = product(this.shape.slice(1));
    return range(values.length / length).map((row) => values.subarray(row * length, (row + 1) * length));
  }

  async #read<T extends Values>(values: T): Promise<T> {
    if (this.place) await this.bring(undefined);
    await inPieces(values, (offset, piece) => addon().read(this.handle, offset, piece));
    return values;
  }
}

/** The tensors that a call makes from `tensors`, at `place`. */
export async function makingOn(
  place: Place,
  tensors: readonly Tensor[],
  call: Call<TensorHandle[]>,
): Promise<Tensor[]> {
  return (await callOn(place, tensors, call)).map((handle) => new Tensor(handle, place));
}

/** For a call that a GPU can do too. */
export function making(tensors: readonly Tensor[], call: Call<TensorHandle[]>): Promise<Tensor[]> {
  return makingOn(placeOf(tensors), tensors, call);
}

export function makingOnHost(tensors: readonly Tensor[], call: Call<TensorHandle[]>): Promise<Tensor[]> {
  return makingOn(undefined, tensors, call);
}

/** `making`, for items that each hold one `tensor` and plain data. */
export function makingEach<Item extends { readonly tensor: Tensor }>(
  items: readonly Item[],
  call: (items: (Omit<Item, 'tensor'> & { tensor: TensorHandle })[]) => Promise<TensorHandle[]>,
  place = placeOf(items.map(({ tensor }) => tensor)),
): Promise<Tensor[]> {
  const tensors = items.map(({ tensor }) => tensor);
  return makingOn(place, tensors, (of) => call(items.map((item) => ({ ...item, tensor: of(item.tensor) }))));
}

/** A float32 matrix whose values are not set. A large one takes memory only as it is written. */
export function emptyRows(rows: number, width: number): Tensor {
  return new Tensor(addon().allocate(DATA_TYPES.float32, [rows, width]));
}

/** Overwrites a float32 matrix from `row` on. No run may be reading it. */
export function writeRows(matrix: Tensor, row: number, values: Float32Array): void {
  const bytes = new Uint8Array(values.buffer, values.byteOffset, values.byteLength);
  addon().write(matrix.handle, row * at(matrix.shape, 1) * values.BYTES_PER_ELEMENT, bytes);
}
