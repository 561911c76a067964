/** Ends a wait on an abort or a time-out, whether or not the work itself listens. */

/** Node fires a longer timer at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Settles as `promise` does, unless `signal` aborts first. */
export function untilAborted<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return promise;
  // A listener on the caller's own signal for each of many calls would set off Node's leak warning.
  const own = AbortSignal.any([signal]);
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    own.addEventListener('abort', abort);
    promise.then(resolve, reject).finally(() => own.removeEventListener('abort', abort));
    if (signal.aborted) abort();
  });
}

/** Fails with what `late` gives once `seconds` have passed, even if `run` ignores its signal. */
export async function withinTime<T>(
  seconds: number,
  late: () => Error,
  signal: AbortSignal | undefined,
  run: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  signal?.throwIfAborted();
  const clock = new AbortController();
  const timer = setTimeout(() => clock.abort(late()), Math.min(seconds * 1000, LONGEST_TIMER_MS));
  const own = signal ? AbortSignal.any([signal, clock.signal]) : clock.signal;
  try {
    return await untilAborted(run(own), own);
  } catch (error) {
    own.throwIfAborted();
    throw error;
  } finally {
    clearTimeout(timer);
  }
}
