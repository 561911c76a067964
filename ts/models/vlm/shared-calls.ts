import { untilAborted } from '../../base/abort.js';

interface Call<T> {
  readonly result: Promise<T>;
  readonly controller: AbortController;
  waiting: number;
}

/** Calls in flight. Callers with the same key share one, which is aborted only once all of them have left. */
export class SharedCalls<Key, T> {
  readonly #calls = new Map<Key, Call<T>>();

  async join(key: Key, start: (signal: AbortSignal) => Promise<T>, signal: AbortSignal | undefined): Promise<T> {
    signal?.throwIfAborted();
    const call = this.#calls.get(key) ?? this.#begin(key, start);
    call.waiting++;
    try {
      return await untilAborted(call.result, signal);
    } finally {
      if (--call.waiting === 0) {
        this.#calls.delete(key);
        if (signal?.aborted) call.controller.abort(signal.reason);
      }
    }
  }

  /** Aborts every call, and waits for them to end. */
  async abort(reason: Error): Promise<void> {
    const calls = [...this.#calls.values()];
    for (const { controller } of calls) controller.abort(reason);
    await Promise.allSettled(calls.map(({ result }) => result));
  }

  #begin(key: Key, start: (signal: AbortSignal) => Promise<T>): Call<T> {
    const controller = new AbortController();
    const call = { result: start(controller.signal), controller, waiting: 0 };
    this.#calls.set(key, call);
    return call;
  }
}
