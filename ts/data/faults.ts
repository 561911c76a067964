/** Checks of several inputs, whose faults are then reported in one error. */
import pLimit from 'p-limit';
import { chunks } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { checkImage } from '../image/decode.js';
import { faultsInOne } from '../image/list.js';

const IMAGES_AT_ONCE = 8;

export class Faults {
  readonly #messages: string[] = [];

  get count(): number {
    return this.#messages.length;
  }

  add(message: string): void {
    this.#messages.push(message);
  }

  /** What `check` gives, or `undefined` if it finds fault with the input. Any other failure is thrown. */
  async attempt<T>(check: () => T | Promise<T>): Promise<T | undefined> {
    try {
      return await check();
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      this.add(error.message);
      return undefined;
    }
  }

  /** The final check. Gives its result, unless it or an earlier one found a fault. */
  async last<T>(check: () => T | Promise<T>): Promise<T> {
    const result = await this.attempt(check);
    // Two readers may trip over one cause, such as a wrong --images.
    if (this.count > 0) throw new InputError([...new Set(this.#messages)].join(' '));
    return result as T;
  }
}

/** Checks each file once, and lists those that cannot be decoded. `place` is the record that names one. */
export async function checkImages(
  records: readonly { readonly image?: string | undefined; readonly place?: string }[],
  signal?: AbortSignal,
): Promise<void> {
  const places = new Map<string, string | undefined>();
  for (const { image, place } of records) if (image && !places.has(image)) places.set(image, place);
  const limit = pLimit(IMAGES_AT_ONCE);
  const faults: string[] = [];
  for (const batch of chunks([...places], 32 * IMAGES_AT_ONCE)) {
    const found = await limit.map(batch, async ([image, place]) => {
      signal?.throwIfAborted();
      try {
        await checkImage(image);
        return [];
      } catch (error) {
        if (!(error instanceof InputError)) throw error;
        return place === undefined || error.message.startsWith(place)
          ? [error.message]
          : [`${place}: ${error.message}`];
      }
    });
    faults.push(...found.flat());
  }
  if (faults.length > 0) throw new InputError(faultsInOne(faults));
}
