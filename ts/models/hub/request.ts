import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf, EnvironmentError, InputError, messageOf } from '../../base/errors.js';
import { httpFetch, proxyAdvice } from '../../base/http.js';
import type { HubSettings } from './settings.js';

/** What a request needs to know, to be sent and to word its failure. */
export interface Remote {
  readonly id: string;
  readonly settings: HubSettings;
  /** How often a request is sent before it is given up. */
  readonly tries?: number;
}

/** A failure that another try may not meet. */
export class PassingFault extends Error {
  constructor(
    message: string,
    readonly waitMs = 0,
  ) {
    super(message);
  }
}

/** The hub has the model, but no such branch, tag or commit. */
export class UnknownRevision extends InputError {}

const TRIES = 4;
const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 60_000;

/** An `InputError` is a bad proxy setting, which another try would meet again. */
function networkFault(error: unknown): Error {
  if (error instanceof PassingFault || error instanceof InputError) return error;
  const cause = error instanceof Error && error.cause ? error.cause : error;
  const message = messageOf(cause) || (codeOf(cause) ?? 'no connection');
  return new PassingFault(message.replace(/\s+/g, ' ').trim());
}

/** The hub's origin alone, since the rest of its address may hold a secret. */
export function originOf({ endpoint }: HubSettings): string {
  return new URL(endpoint).origin;
}

/** How to get at a private or gated model. */
export function accessRemedy({ token }: HubSettings): string {
  if (token) return 'check that your token has access to it';
  return process.env.HF_HUB_DISABLE_IMPLICIT_TOKEN
    ? 'unset HF_HUB_DISABLE_IMPLICIT_TOKEN and set HF_TOKEN'
    : 'set HF_TOKEN';
}

function statusError({ id, settings }: Remote, { status, headers }: Response): Error {
  if (headers.get('x-error-code') === 'RevisionNotFound') {
    return new UnknownRevision(
      `${id}: the hub has no such revision of this model. Check the branch, tag or commit after the "@".`,
    );
  }
  if (status === 401 || status === 403 || status === 404) {
    return new InputError(
      `${id}: no such folder, and the hub does not offer this model (HTTP ${status}). ` +
        `Check the name and any revision; if the model is private or gated, ${accessRemedy(settings)}.`,
    );
  }
  if (status === 408 || status === 429 || status >= 500) {
    return new PassingFault(`HTTP ${status}`, 1000 * (Number(headers.get('retry-after')) || 0));
  }
  return new EnvironmentError(`${id}: ${originOf(settings)} refused the request (HTTP ${status}). Check HF_ENDPOINT.`);
}

/**
 * A GET whose body fails with a `PassingFault` when it breaks off or stalls.
 * The token goes to the hub's origin alone: `httpFetch` drops it on a redirect to another.
 */
export async function request(
  remote: Remote,
  url: string,
  headers: Record<string, string>,
  signal: AbortSignal | undefined,
): Promise<Response> {
  const { token, stallMs } = remote.settings;
  const trusted = token && new URL(url).origin === originOf(remote.settings);
  const connection = new AbortController();
  const abort = () => connection.abort();

  // Only time spent waiting on the hub counts, so a slow disk is never taken for a stall.
  async function watched<T>(step: () => Promise<T>): Promise<T> {
    const timer = setTimeout(() => connection.abort(new PassingFault(`silent for ${stallMs / 1000} s`)), stallMs);
    signal?.addEventListener('abort', abort);
    if (signal?.aborted) abort();
    try {
      return await step();
    } catch (error) {
      throw networkFault(error);
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener('abort', abort);
    }
  }

  const sent = { ...headers, ...(trusted ? { authorization: `Bearer ${token}` } : {}) };
  const response = await watched(() => httpFetch(url, { headers: sent, signal: connection.signal }));
  if (!response.ok) {
    abort();
    throw statusError(remote, response);
  }
  const reader = response.body?.getReader();
  const body = new ReadableStream<Uint8Array>({
    async pull(stream) {
      const chunk = reader && (await watched(() => reader.read()));
      if (chunk?.value) stream.enqueue(chunk.value);
      else stream.close();
    },
    cancel: abort,
  });
  return new Response(reader && body, { status: response.status, headers: response.headers });
}

/** Repeats `attempt` after passing faults. Tries are counted afresh whenever `headway` has grown. */
export async function withRetries<T>(
  { id, settings, tries = TRIES }: Remote,
  what: string,
  signal: AbortSignal | undefined,
  attempt: () => Promise<T>,
  headway: () => number = () => 0,
): Promise<T> {
  for (let failures = 0; ; ) {
    const before = headway();
    try {
      return await attempt();
    } catch (error) {
      signal?.throwIfAborted();
      if (!(error instanceof PassingFault)) throw error;
      failures = headway() > before ? 1 : failures + 1;
      if (failures === tries) {
        throw new EnvironmentError(
          `${id}: cannot get ${what} from ${originOf(settings)} (${error.message}). ` +
            `Check the network and HF_ENDPOINT, then run the command again.${proxyAdvice(settings.endpoint)}`,
          { cause: error },
        );
      }
      const pause = Math.min(Math.max(error.waitMs, FIRST_PAUSE_MS * 2 ** (failures - 1)), LONGEST_PAUSE_MS);
      await sleep(pause, undefined, { signal }).catch(() => signal?.throwIfAborted());
    }
  }
}
