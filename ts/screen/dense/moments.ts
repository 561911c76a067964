/** The mean and covariance of a stream of features. */
import { at } from '../../base/arrays.js';
import { Scope } from '../../base/scope.js';
import { Compiler } from '../../graph/compiler.js';
import { input } from '../../graph/graph.js';
import { flip, matMul } from '../../graph/ops.js';
import type { Vector } from '../../metrics/vectors.js';
import { accumulate } from '../../native/pixels.js';
import type { Session } from '../../native/session.js';
import { Tensor } from '../../native/tensor.js';

export interface Spread {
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

  async spread(): Promise<Spread> {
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
