interface Waiting {
  readonly amount: number;
  readonly admit: () => void;
}

/** Shares out a fixed amount, first come first served. */
export class Budget {
  #left: number;
  readonly #waiting = new Set<Waiting>();

  constructor(private readonly total: number) {
    this.#left = total;
  }

  /**
   * Waits until `wanted` is free, and holds it until disposed of. More than the total waits for all of it.
   * An abort leaves the line at once, so that what the caller holds can be freed.
   */
  async take(wanted: number, signal?: AbortSignal): Promise<Disposable> {
    signal?.throwIfAborted();
    const amount = Math.min(wanted, this.total);
    await new Promise<void>((resolve, reject) => {
      const admit = (): void => {
        signal?.removeEventListener('abort', leave);
        resolve();
      };
      const waiting = { amount, admit };
      const leave = (): void => {
        this.#waiting.delete(waiting);
        reject(signal?.reason);
        this.#admit();
      };
      signal?.addEventListener('abort', leave, { once: true });
      this.#waiting.add(waiting);
      this.#admit();
    });
    return {
      [Symbol.dispose]: () => {
        this.#left += amount;
        this.#admit();
      },
    };
  }

  /** Holds `wanted` while `work` runs. */
  async lend<T>(wanted: number, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    using _share = await this.take(wanted, signal);
    signal.throwIfAborted();
    return await work();
  }

  #admit(): void {
    for (const next of this.#waiting) {
      if (next.amount > this.#left) return;
      this.#waiting.delete(next);
      this.#left -= next.amount;
      next.admit();
    }
  }
}
