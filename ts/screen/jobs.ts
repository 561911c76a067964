/** The calls in flight on something that can be disposed of while they run. */
import { badArgument, InputError } from '../base/errors.js';
import { untilAborted } from '../models/vlm/shared-calls.js';

export class Jobs {
  /** Each has a controller of its own: a signal that lived as long as a server would keep a trace of every call. */
  readonly #running = new Map<AbortController, Promise<unknown>>();
  #closed: Error | undefined;

  /** `refusal` is what calls fail with after `close`. */
  constructor(
    private readonly refusal: string,
    private readonly free: () => void,
  ) {}

  /** The caller hears of an abort at once, while the work winds down behind it. */
  async run<T>(signal: AbortSignal | undefined, work: (either: AbortSignal) => Promise<T>): Promise<T> {
    if (this.#closed) throw this.#closed;
    if (signal !== undefined && !(signal instanceof AbortSignal)) throw badArgument('signal', 'an AbortSignal', signal);
    signal?.throwIfAborted();
    const own = new AbortController();
    const either = signal ? AbortSignal.any([own.signal, signal]) : own.signal;
    const job = work(either).finally(() => this.#running.delete(own));
    this.#running.set(own, job);
    return untilAborted(job, either);
  }

  /** Fails the calls in flight, and frees what they use once they have let go of it. */
  async close(): Promise<void> {
    if (this.#closed) return;
    this.#closed = new InputError(this.refusal);
    for (const job of this.#running.keys()) job.abort(this.#closed);
    if (this.#running.size > 0) await Promise.allSettled(this.#running.values());
    this.free();
  }
}
