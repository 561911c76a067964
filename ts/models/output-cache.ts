import { LRUCache } from 'lru-cache';
import { allOf, at } from '../base/arrays.js';
import type { Tensor } from '../native/tensor.js';
import { sha256Large } from '../store/checksum.js';

/** A model's latest outputs, by the content of its input. They are shared, and must not be changed. */
export class OutputCache {
  readonly #held: LRUCache<string, Float32Array>;

  constructor(mostBytes: number) {
    this.#held = new LRUCache({ maxSize: mostBytes, sizeCalculation: ({ byteLength }) => byteLength });
  }

  /** `compute` is given the inputs that have no output yet. */
  async get(
    inputs: readonly Tensor[],
    compute: (inputs: readonly Tensor[]) => Promise<Float32Array[]>,
  ): Promise<Float32Array[]> {
    const keys = await allOf(inputs.map(async (input) => `${input.shape} ${await sha256Large(await input.floats())}`));
    const found = new Map(keys.map((key) => [key, this.#held.get(key)]));
    const missing = [...found.keys()].filter((key) => !found.get(key));
    const made = missing.length > 0 ? await compute(missing.map((key) => at(inputs, keys.indexOf(key)))) : [];
    for (const [place, key] of missing.entries()) this.#held.set(key, at(made, place));
    return keys.map((key) => found.get(key) ?? at(made, missing.indexOf(key)));
  }

  clear(): void {
    this.#held.clear();
  }
}
