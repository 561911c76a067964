/** A server's replies, kept in a file, so that none is asked for twice. */

import { z } from 'zod';
import { untilAborted } from '../base/abort.js';
import { openLog } from '../store/log.js';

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

interface ReplyCache<T> {
  has(key: string): boolean;
  /** The reply kept under `key`, or else what `ask` gives. Callers with one key share a call. Failures are not kept. */
  get(key: string, ask: (signal: AbortSignal) => Promise<T>, signal: AbortSignal | undefined): Promise<T>;
  /** Gives up the calls in flight, and closes the file. */
  close(): Promise<void>;
}

export async function openReplyCache<T>(file: string, schema: z.ZodType<T>): Promise<ReplyCache<T>> {
  const log = await openLog(file, z.object({ key: z.string(), reply: schema }), { damage: 'drop' });
  const known = new Map<string, T>(log.records.map(({ key, reply }) => [key, reply]));
  const calls = new SharedCalls<string, T>();
  let closed: Error | undefined;

  async function keep(key: string, reply: T): Promise<T> {
    await log.append({ key, reply });
    known.set(key, reply);
    return reply;
  }

  return {
    has: (key) => known.has(key),
    async get(key, ask, signal) {
      signal?.throwIfAborted();
      if (closed) throw closed;
      return known.get(key) ?? calls.join(key, async (shared) => keep(key, await ask(shared)), signal);
    },
    async close() {
      closed ??= new Error(`${file}: the reply cache is closed.`);
      await calls.abort(closed);
      await log.close();
    },
  };
}
