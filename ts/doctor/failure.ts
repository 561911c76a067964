import { messageOf } from '../base/errors.js';

/** Stands in for a part that could not be examined. */
export interface Failure {
  readonly error: string;
}

/** One part's failure must not keep the others from being shown. */
export function orFailure<T>(examining: Promise<T>, signal: AbortSignal | undefined): Promise<T | Failure> {
  return examining.catch((error: unknown) => {
    signal?.throwIfAborted();
    return { error: messageOf(error) };
  });
}
