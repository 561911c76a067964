/** The calls in flight on something that can be disposed of while they run. */
import { LONGEST_TIMER_MS, untilAborted } from '../base/abort.js';
import { BusyError, badArgument, DisposedError, TimedOutError } from '../base/errors.js';
import { wholeNumber } from '../base/options.js';

export interface Bounds {
  /** The longest that a call may take, its wait included. It then fails with a `TimedOutError`. Default: no limit. */
  readonly timeoutMs?: number | undefined;
  /** The most calls pending, whether waiting or being worked on. One more fails with a `BusyError`. Default: no limit. */
  readonly maxQueue?: number | undefined;
}

export function checkBounds({ timeoutMs = Infinity, maxQueue = Infinity }: Bounds): Bounds {
  if (typeof timeoutMs !== 'number' || !(timeoutMs > 0)) {
    throw badArgument('timeoutMs', 'a positive number of milliseconds', timeoutMs);
  }
  if (maxQueue !== Infinity) wholeNumber('maxQueue', maxQueue, 1);
  return { timeoutMs, maxQueue };
}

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
