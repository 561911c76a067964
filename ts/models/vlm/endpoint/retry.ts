import { setTimeout as sleep } from 'node:timers/promises';
import { roughly } from '../../../base/duration.js';
import { Fault } from './fault.js';
import { blamesRequest, isOutOfCredit } from './remedies.js';

/** The pauses between them add up to over a minute, the window of most rate limits. */
const TRIES = 8;
/** Fewer, since one image that always fails the server would hold back all other requests for that minute. */
const TRIES_AFTER_500 = 3;
const FIRST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 300_000;

const PASSING_STATUSES = new Set([408, 429, 502, 503, 504, 529]);
/** Not a time-out: the server may still be working on that request, and charging for it. */
const PASSING_CODES = new Set(['ECONNRESET', 'EPIPE', 'EAI_AGAIN']);

export function canPass(fault: Fault): boolean {
  const { status = 0, code = '' } = fault.facts;
  // Gemini asks for a delay of seconds even when the day's quota is spent.
  if (fault.says(/quotaId[^,}]*PerDay/) || isOutOfCredit(fault)) return false;
  if (status === 500) return !blamesRequest(fault);
  return PASSING_STATUSES.has(status) || PASSING_CODES.has(code);
}

export interface RetryPolicy {
  /** Whether a request that failed so is worth repeating. */
  readonly canPass: (fault: Fault) => boolean;
  /** How many tries a request gets that fails so. Default: 8. */
  readonly tries?: (fault: Fault) => number;
  /** The least time between the starts of two requests, repeats included. */
  readonly gapMs: number;
}

const ENDPOINT_POLICY: RetryPolicy = {
  canPass,
  tries: ({ facts }) => (facts.status === 500 ? TRIES_AFTER_500 : TRIES),
  gapMs: 0,
};

/** Repeats requests to one server. A pause holds back all of them, since a limit is the server's and not a request's. */
export class Retrier {
  #resumeAt = 0;
  #nextStartAt = 0;

  constructor(
    private readonly notice: (message: string) => void,
    private readonly policy: RetryPolicy = ENDPOINT_POLICY,
  ) {}

  async run<T>(attempt: () => Promise<T>, signal: AbortSignal | undefined): Promise<T> {
    for (let tries = 1; ; tries++) {
      while (this.#waitLeft() > 0)
        await sleep(this.#waitLeft(), null, { signal }).catch(() => signal?.throwIfAborted());
      this.#nextStartAt = performance.now() + this.policy.gapMs;
      try {
        return await attempt();
      } catch (error) {
        if (!(error instanceof Fault) || !this.policy.canPass(error)) throw error;
        const most = this.policy.tries?.(error) ?? TRIES;
        const pause = error.facts.waitMs ?? FIRST_PAUSE_MS * 2 ** (tries - 1);
        if (tries >= most || pause > LONGEST_PAUSE_MS) throw error;
        if (this.#pauseLeft() === 0) {
          this.notice(`${error.summary}. Trying again in ${roughly(pause / 1000)} (try ${tries + 1} of ${most}).`);
        }
        this.#resumeAt = Math.max(this.#resumeAt, performance.now() + pause);
      }
    }
  }

  #waitLeft(): number {
    return Math.min(Math.max(this.#pauseLeft(), this.#nextStartAt - performance.now()), LONGEST_PAUSE_MS);
  }

  #pauseLeft(): number {
    return Math.max(0, this.#resumeAt - performance.now());
  }
}
