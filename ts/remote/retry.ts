/** The one retry loop, and the pacing of requests to an endpoint or a service. */
import { setTimeout as sleep } from 'node:timers/promises';
import { roughly } from '../base/duration.js';
import { Fault, isOutOfCredit } from './request.js';

/** The pauses between them add up to over a minute, the window of most rate limits. */
const TRIES = 8;
const FIRST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 300_000;

const PASSING_STATUSES = new Set([408, 429, 500, 502, 503, 504, 529]);
/** Not a time-out: the server may still be working on that request, and charging for it. */
const PASSING_CODES = new Set(['ECONNRESET', 'EPIPE', 'EAI_AGAIN']);

/** An abort throws the signal's own reason. */
async function pause(milliseconds: number, signal: AbortSignal | undefined): Promise<void> {
  await sleep(milliseconds, undefined, { signal }).catch(() => signal?.throwIfAborted());
}

/** Repeats `attempt` until it succeeds. `pauseAfter` gives the milliseconds until the next try, or throws to give up. */
export async function retry<T>(
  attempt: () => Promise<T>,
  pauseAfter: (error: unknown, failures: number) => number,
  signal: AbortSignal | undefined,
): Promise<T> {
  for (let failures = 1; ; failures++) {
    try {
      return await attempt();
    } catch (error) {
      signal?.throwIfAborted();
      await pause(pauseAfter(error, failures), signal);
    }
  }
}

export function canPass(fault: Fault): boolean {
  const { status = 0, code = '' } = fault.facts;
  // Gemini asks for a delay of seconds even when the day's quota is spent.
  if (fault.says(/quotaId[^,}]*PerDay/) || isOutOfCredit(fault)) return false;
  return PASSING_STATUSES.has(status) || PASSING_CODES.has(code);
}

export interface RetryPolicy {
  /** Whether a request that failed so is worth repeating. */
  readonly canPass: (fault: Fault) => boolean;
  /** How many tries a request gets that fails so. Default: 8. */
  readonly tries?: (fault: Fault) => number | undefined;
  /** The least time between the starts of two requests, repeats included. */
  readonly gapMs: number;
}

/** Repeats requests to one server. A pause holds back all of them, since a limit is the server's and not a request's. */
export class Retrier {
  #resumeAt = 0;
  #nextStartAt = 0;

  constructor(
    private readonly notice: (message: string) => void,
    private readonly policy: RetryPolicy,
  ) {}

  run<T>(attempt: () => Promise<T>, signal: AbortSignal | undefined): Promise<T> {
    const inTurn = async (): Promise<T> => {
      while (this.#waitLeft() > 0) await pause(this.#waitLeft(), signal);
      this.#nextStartAt = performance.now() + this.policy.gapMs;
      return attempt();
    };
    return retry(inTurn, (error, failures) => this.#pauseAfter(error, failures), signal);
  }

  #pauseAfter(error: unknown, failures: number): number {
    if (!(error instanceof Fault) || !this.policy.canPass(error)) throw error;
    const most = this.policy.tries?.(error) ?? TRIES;
    const wait = error.facts.waitMs ?? FIRST_PAUSE_MS * 2 ** (failures - 1);
    if (failures >= most || wait > LONGEST_PAUSE_MS) throw error;
    if (this.#pauseLeft() === 0) {
      this.notice(`${error.summary}. Trying again in ${roughly(wait / 1000)} (try ${failures + 1} of ${most}).`);
    }
    this.#resumeAt = Math.max(this.#resumeAt, performance.now() + wait);
    return wait;
  }

  #waitLeft(): number {
    return Math.min(Math.max(this.#pauseLeft(), this.#nextStartAt - performance.now()), LONGEST_PAUSE_MS);
  }

  #pauseLeft(): number {
    return Math.max(0, this.#resumeAt - performance.now());
  }
}
