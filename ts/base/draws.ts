import { createHash } from 'node:crypto';
import { uniformFloat64 } from 'pure-rand/distribution/uniformFloat64';
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus';
import { at } from './arrays.js';

/** A stream of random choices. Equal seeds give equal streams, so seed each item by its name and not its turn. */
export class Draws {
  readonly #generator: ReturnType<typeof xoroshiro128plus>;

  constructor(...seed: readonly (number | string)[]) {
    // The generator takes 32 bits, and starts alike from seeds that are alike.
    this.#generator = xoroshiro128plus(createHash('sha256').update(seed.join('\0')).digest().readInt32BE());
  }

  /** From 0, and below 1. */
  fraction(): number {
    return uniformFloat64(this.#generator);
  }

  between(least: number, most: number): number {
    return least + (most - least) * this.fraction();
  }

  /** Both ends included. */
  whole(least: number, most: number): number {
    return least + Math.floor(this.fraction() * (most - least + 1));
  }

  pick<T>(items: readonly T[]): T {
    return at(items, this.whole(0, items.length - 1));
  }

  shuffled<T>(items: readonly T[]): T[] {
    const order = [...items];
    for (let last = order.length - 1; last > 0; last--) {
      const other = this.whole(0, last);
      [order[last], order[other]] = [at(order, other), at(order, last)];
    }
    return order;
  }

  /** The items without end, in a new order each time round. */
  *endless<T>(items: readonly T[]): Generator<T, never> {
    while (true) yield* this.shuffled(items);
  }
}
