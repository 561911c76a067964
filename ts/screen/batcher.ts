import { at } from '../base/arrays.js';

interface Waiting<Item, Result> {
  readonly item: Item;
  readonly resolve: (result: Result) => void;
  readonly reject: (error: unknown) => void;
  /** From then on an abort must wait, since the batch is reading the item. */
  readonly start: () => void;
}

/** Runs one batch at a time, of whatever came while the last one ran. So a lone item waits for nothing. */
export class Batcher<Item, Result> {
  readonly #waiting: Waiting<Item, Result>[] = [];
  #running = false;

  constructor(
    private readonly most: number,
    private readonly run: (items: Item[]) => Promise<Result[]>,
  ) {}

  /** An abort withdraws an item that is still waiting. */
  add(item: Item, signal?: AbortSignal): Promise<Result> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const waiting = { item, resolve, reject, start: () => signal?.removeEventListener('abort', leave) };
      const leave = (): void => {
        this.#waiting.splice(this.#waiting.indexOf(waiting), 1);
        reject(signal?.reason);
      };
      signal?.addEventListener('abort', leave, { once: true });
      this.#waiting.push(waiting);
      if (!this.#running) void this.#drain();
    });
  }

  async #drain(): Promise<void> {
    this.#running = true;
    while (this.#waiting.length > 0) await this.#settle(this.#waiting.splice(0, this.most));
    this.#running = false;
  }

  async #settle(batch: readonly Waiting<Item, Result>[]): Promise<void> {
    for (const { start } of batch) start();
    try {
      const results = await this.run(batch.map(({ item }) => item));
      for (const [index, { resolve }] of batch.entries()) resolve(at(results, index));
    } catch (error) {
      if (batch.length === 1) return at(batch, 0).reject(error);
      // The items are different callers', and one's fault must not fail the others.
      for (const each of batch) await this.#settle([each]);
    }
  }
}
