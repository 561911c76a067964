import { EnvironmentError, InputError } from '../../base/errors.js';
import { quoted } from '../../data/problems.js';
import { type AttackModule, describeThrow } from './module.js';

/** Words what went wrong in a user's attack on one query. */
export type Blame = (error: unknown, id: string, signal: AbortSignal | undefined) => unknown;

export function blameOn(name: string, module: AttackModule | undefined): Blame {
  return (error, id, signal) => {
    if (signal?.aborted) return signal.reason;
    if (error instanceof EnvironmentError) return error;
    const problem =
      error instanceof InputError
        ? error.message
        : `it threw: ${describeThrow(error, module?.file)}. Mend the attack, or leave it out.`;
    return new InputError(`${module?.path ?? `The attack ${name}`}, on query ${quoted(id)}: ${problem}`, {
      cause: error,
    });
  };
}
