import { uniformFloat64 } from 'pure-rand/distribution/uniformFloat64';
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus';
import { at } from '../../base/arrays.js';
import type { Window } from '../../native/pixels.js';
import { sha256 } from '../../store/checksum.js';

/** The share of photos that get the whole perturbation, as they do when it is used. */
const WHOLE = 1 / 3;

/** Every random choice of a training run, from one seed. */
export class Draws {
  readonly #generator: ReturnType<typeof xoroshiro128plus>;

  constructor(seed: number) {
    // The generator takes 32 bits, and starts alike from seeds that are alike.
    this.#generator = xoroshiro128plus(Number.parseInt(sha256(String(seed)).slice(0, 8), 16) | 0);
  }

  shuffled<T>(items: readonly T[]): T[] {
    const order = [...items];
    for (let last = order.length - 1; last > 0; last--) {
      const other = Math.floor(this.#fraction() * (last + 1));
      [order[last], order[other]] = [at(order, other), at(order, last)];
    }
    return order;
  }

  /** The items without end, in a new order each time round. */
  *endless<T>(items: readonly T[]): Generator<T, never> {
    while (true) yield* this.shuffled(items);
  }

  /**
   * A part of the perturbation, enlarged by up to `zoom`. A model with a larger input, or one that crops or tiles,
   * sees it so. It also keeps the effect from resting on one spot, or on one model's grid of patches.
   */
  window(zoom: number): Window {
    const side = this.#fraction() < WHOLE ? 1 : 1 / (1 + (zoom - 1) * this.#fraction());
    return { top: this.#fraction() * (1 - side), left: this.#fraction() * (1 - side), height: side, width: side };
  }

  #fraction(): number {
    return uniformFloat64(this.#generator);
  }
}
