/** Bounds on the work in flight: batches, a budget of memory, and calls that can time out or be refused. */

import { LONGEST_TIMER_MS, untilAborted } from '../base/abort.js';
import { at } from '../base/arrays.js';
import { BusyError, badArgument, DisposedError, TimedOutError } from '../base/errors.js';
import type { Given } from '../base/schema.js';
import type { BOUND_OPTIONS } from './options.js';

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

interface Request {
  readonly amount: number;
  readonly admit: () => void;
}

/** Shares out a fixed amount, first come first served. */
export class Budget {
  #left: number;
  readonly #waiting = new Set<Request>();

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

export type Bounds = Given<typeof BOUND_OPTIONS>;

/** The calls in flight on something that can be disposed of while they run. */
export class Jobs {
  /** Each has a controller of its own: a signal that lived as long as a server would keep a trace of every call. */
  readonly #running = new Map<AbortController, Promise<unknown>>();
  /** It holds the callers' signals, since Node 20 may collect an `AbortSignal.timeout` that only `any` refers to. */
  readonly #pending = new Map<AbortController, AbortSignal | undefined>();
  #closed: Error | undefined;

  /** `refusal` is what calls fail with after `close`. */
  constructor(
    private readonly refusal: string,
    private readonly free: () => void,
  ) {}

  /** The calls whose callers are still waiting. */
  get pending(): number {
    return this.#pending.size;
  }

  /** The caller hears of an abort at once, while the work winds down behind it. */
  async run<T>(
    signal: AbortSignal | undefined,
    work: (either: AbortSignal) => Promise<T>,
    { timeoutMs = Infinity, maxQueue = Infinity }: Bounds = {},
  ): Promise<T> {
    if (this.#closed) throw this.#closed;
    if (signal !== undefined && !(signal instanceof AbortSignal)) throw badArgument('signal', 'an AbortSignal', signal);
    signal?.throwIfAborted();
    if (this.pending >= maxQueue) {
      throw new BusyError(`The queue is at its limit of ${maxQueue}. Try again shortly, or raise maxQueue.`);
    }
    const own = new AbortController();
    const either = signal ? AbortSignal.any([own.signal, signal]) : own.signal;
    const job = work(either).finally(() => this.#running.delete(own));
    this.#running.set(own, job);
    const expire = (): void =>
      own.abort(new TimedOutError(`No result within ${timeoutMs} ms. Try again, or raise timeoutMs.`));
    const timer = timeoutMs <= LONGEST_TIMER_MS ? setTimeout(expire, timeoutMs) : undefined;
    this.#pending.set(own, signal);
    try {
      return await untilAborted(job, either);
    } finally {
      this.#pending.delete(own);
      clearTimeout(timer);
    }
  }

  /** Fails the calls in flight, and frees what they use once they have let go of it. */
  async close(): Promise<void> {
    if (this.#closed) return;
    this.#closed = new DisposedError(this.refusal);
    for (const job of this.#running.keys()) job.abort(this.#closed);
    if (this.#running.size > 0) await Promise.allSettled(this.#running.values());
    this.free();
  }
}
