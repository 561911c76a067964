/** From means and covariances to Fisher's discriminant and a whitening, in closed form. */

import { setImmediate } from 'node:timers/promises';
import { at } from '../../base/arrays.js';
import { Scope } from '../../base/scope.js';
import { Compiler } from '../../graph/compiler.js';
import { input } from '../../graph/graph.js';
import { flip, matMul } from '../../graph/ops.js';
import type { Vector } from '../../metrics/vectors.js';
import { accumulate } from '../../native/pixels.js';
import type { Session } from '../../native/session.js';
import { Tensor } from '../../native/tensor.js';
import type { Discriminant } from './network.js';

export type ClassName = 'photo' | 'sticker' | 'patch';

/** The weight of harmless stickers among the harmless features. It makes pasting itself count for little. */
const STICKER_SHARE = 0.4;
/** The weight of the patches' own covariance. It favours what they have in common over what a few have much of. */
const PATCH_WEIGHT = 0.3;
/** Each variance is raised by this share, since a thousand features have more covariances than the samples can fix. */
const SHRINKAGE = 0.15;
/** Keeps a feature that never varies from making the matrix singular. */
const FLOOR = 1e-6;

function shrunk(size: number, entry: (row: number, column: number) => number): Float64Array {
  const matrix = new Float64Array(size * size);
  for (let row = 0; row < size; row++) {
    for (let column = 0; column < row; column++) matrix[row * size + column] = entry(row, column);
    matrix[row * size + row] = entry(row, row) * (1 + SHRINKAGE) + FLOOR;
  }
  return matrix;
}

/** `start` and `end` are those of the code's layer. */
export async function fitDiscriminant(
  { photo, sticker, patch }: Record<ClassName, Gaussian>,
  [start, end]: readonly [number, number],
): Promise<Discriminant> {
  const { length } = photo.mean;
  const share = STICKER_SHARE;
  const apart = sticker.mean.map((value, i) => value - at(photo.mean, i));
  const mean = photo.mean.map((value, i) => value + share * at(apart, i));
  const harmless = (row: number, column: number): number =>
    (1 - share) * (photo.covariance[row * length + column] ?? 0) +
    share * (sticker.covariance[row * length + column] ?? 0) +
    share * (1 - share) * (apart[row] ?? 0) * (apart[column] ?? 0);

  const both = shrunk(length, (i, j) => harmless(i, j) + PATCH_WEIGHT * (patch.covariance[i * length + j] ?? 0));
  const gap = patch.mean.map((value, i) => value - at(mean, i));
  const direction = (await Cholesky.of(both)).solve(gap);
  const reach = direction.reduce((total, value, i) => total + value * at(gap, i), 0);

  const layer = await Cholesky.of(shrunk(end - start, (i, j) => harmless(start + i, start + j)));
  return {
    mean: Float32Array.from(mean),
    direction: Float32Array.from(direction, (value) => value / reach),
    whitening: await layer.whitening(),
  };
}

interface Gaussian {
  readonly mean: Float64Array;
  /** [length, length]. */
  readonly covariance: Float64Array;
}

/** All that a `Moments` holds, to the last bit. */
export interface MomentsState {
  readonly count: number;
  readonly origin: Vector | undefined;
  readonly sums: Float64Array;
  readonly block: Float32Array;
  readonly products: Float32Array | undefined;
}

/** Features are multiplied out this many at a time. */
const BLOCK = 256;

/** The mean and covariance of a stream of features. */
export class Moments implements Disposable {
  readonly #scope = new Scope();
  readonly #sums: Float64Array;
  readonly #block: Float32Array;
  /** Taken from every feature, since float32 products of large values would swamp a small variance. */
  #origin: Vector | undefined;
  #count = 0;
  #native: { session: Session; products: Tensor } | undefined;
  readonly #firstProducts: Float32Array | undefined;

  constructor(
    private readonly length: number,
    from?: MomentsState,
  ) {
    this.#sums = from?.sums ?? new Float64Array(length);
    this.#block = from?.block ?? new Float32Array(BLOCK * length);
    this.#origin = from?.origin;
    this.#count = from?.count ?? 0;
    this.#firstProducts = from?.products;
  }

  /** Valid until the next call. */
  async state(): Promise<MomentsState> {
    const products = this.#native ? await this.#native.products.floats() : this.#firstProducts;
    return { count: this.#count, origin: this.#origin, sums: this.#sums, block: this.#block, products };
  }

  get count(): number {
    return this.#count;
  }

  /** One call at a time. */
  async add(features: readonly Vector[]): Promise<void> {
    for (const feature of features) {
      this.#origin ??= feature.slice();
      const row = (this.#count++ % BLOCK) * this.length;
      for (let i = 0; i < this.length; i++) {
        const value = (feature[i] ?? 0) - (this.#origin[i] ?? 0);
        this.#block[row + i] = value;
        this.#sums[i] = (this.#sums[i] ?? 0) + value;
      }
      if (this.#count % BLOCK === 0) await this.#flush();
    }
  }

  async spread(): Promise<Gaussian> {
    const { length } = this;
    const products = await (await this.#flush()).floats();
    const shift = this.#sums.map((total) => total / this.#count);
    const covariance = new Float64Array(length * length);
    for (let i = 0; i < covariance.length; i++) {
      const centre = (shift[Math.floor(i / length)] ?? 0) * (shift[i % length] ?? 0);
      covariance[i] = (products[i] ?? 0) / this.#count - centre;
    }
    return { mean: shift.map((value, i) => value + (this.#origin?.[i] ?? 0)), covariance };
  }

  async #flush(): Promise<Tensor> {
    const { length } = this;
    if (!this.#native) {
      const rows = input([BLOCK, length]);
      const graph = { inputs: [rows], outputs: [matMul(flip(rows), rows)] };
      const session = await this.#scope.own(new Compiler()).compile(graph, 'plain');
      const first = this.#firstProducts ?? new Float32Array(length * length);
      const products = this.#scope.own(await Tensor.of(first, [length, length]));
      this.#native = { session, products };
    }
    using block = await Tensor.of(this.#block, [BLOCK, length]);
    using term = at(at(await this.#native.session.run([[block]]), 0), 0);
    await accumulate([{ sum: this.#native.products, term, keep: 1, unit: false }]);
    this.#block.fill(0);
    return this.#native.products;
  }

  [Symbol.dispose](): void {
    this.#scope[Symbol.dispose]();
  }
}

// Solving with a covariance matrix. It gives the event loop a turn now and then, as a thousand rows take a second.

const ROWS_AT_ONCE = 4;

function dot(a: Float64Array, startA: number, b: Float64Array, startB: number, count: number): number {
  let total = 0;
  for (let i = 0; i < count; i++) total += (a[startA + i] ?? 0) * (b[startB + i] ?? 0);
  return total;
}

/** The lower triangle L for which L·Lᵀ is a positive definite matrix. */
export class Cholesky {
  private constructor(
    private readonly lower: Float64Array,
    private readonly size: number,
  ) {}

  static async of(matrix: Float64Array): Promise<Cholesky> {
    const size = Math.sqrt(matrix.length);
    const lower = new Float64Array(matrix.length);
    for (let row = 0; row < size; row++) {
      if (row % ROWS_AT_ONCE === 0) await setImmediate();
      for (let column = 0; column <= row; column++) {
        const rest = (matrix[row * size + column] ?? 0) - dot(lower, row * size, lower, column * size, column);
        if (row === column && !(rest > 0)) throw new RangeError('The matrix is not positive definite.');
        lower[row * size + column] = row === column ? Math.sqrt(rest) : rest / (lower[column * size + column] ?? 1);
      }
    }
    return new Cholesky(lower, size);
  }

  /** L⁻¹·vector. */
  #forward(vector: Float64Array): Float64Array {
    const { lower, size } = this;
    const result = new Float64Array(size);
    for (let row = 0; row < size; row++) {
      result[row] = ((vector[row] ?? 0) - dot(lower, row * size, result, 0, row)) / (lower[row * size + row] ?? 1);
    }
    return result;
  }

  /** matrix⁻¹·vector. */
  solve(vector: Float64Array): Float64Array {
    const { lower, size } = this;
    const result = this.#forward(vector);
    for (let row = size - 1; row >= 0; row--) {
      const value = (result[row] ?? 0) / (lower[row * size + row] ?? 1);
      result[row] = value;
      for (let i = 0; i < row; i++) result[i] = (result[i] ?? 0) - value * (lower[row * size + i] ?? 0);
    }
    return result;
  }

  /** L⁻ᵀ. Rows that have the matrix as their covariance have the identity once they are multiplied by it. */
  async whitening(): Promise<Float32Array> {
    const { size } = this;
    const result = new Float32Array(size * size);
    for (let row = 0; row < size; row++) {
      if (row % ROWS_AT_ONCE === 0) await setImmediate();
      result.set(this.#forward(new Float64Array(size).with(row, 1)), row * size);
    }
    return result;
  }
}
