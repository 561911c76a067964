/** Requests to the Hugging Face hub: what a revision names, a commit's files, and their bytes. */

import { codeOf, EnvironmentError, InputError, messageOf } from '../../base/errors.js';
import { httpFetch, proxyAdvice } from '../../remote/http.js';
import { retry } from '../../remote/retry.js';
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
function originOf({ endpoint }: HubSettings): string {
  return new URL(endpoint).origin;
}

/** How to get at a private or gated model. */
function accessRemedy({ token }: HubSettings): string {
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
export function withRetries<T>(
  { id, settings, tries = TRIES }: Remote,
  what: string,
  signal: AbortSignal | undefined,
  attempt: () => Promise<T>,
  headway: () => number = () => 0,
): Promise<T> {
  let [failures, reached] = [0, headway()];
  const pauseAfter = (error: unknown): number => {
    if (!(error instanceof PassingFault)) throw error;
    failures = headway() > reached ? 1 : failures + 1;
    reached = headway();
    if (failures === tries) {
      throw new EnvironmentError(
        `${id}: cannot get ${what} from ${originOf(settings)} (${error.message}). ` +
          `Check the network and HF_ENDPOINT, then run the command again.${proxyAdvice(settings.endpoint)}`,
        { cause: error },
      );
    }
    return Math.min(Math.max(error.waitMs, FIRST_PAUSE_MS * 2 ** (failures - 1)), LONGEST_PAUSE_MS);
  };
  return retry(attempt, pauseAfter, signal);
}

export interface RemoteFile {
  readonly size: number;
  /** Git's SHA-1 of the file, or of its pointer if it is in LFS. */
  readonly gitId: string;
  /** Only LFS files have one. */
  readonly sha256: string | undefined;
}

/** Every file of one commit, by its path in the repository. */
export type Listing = ReadonlyMap<string, RemoteFile>;

/** What the hub and the cache name a file by: its SHA-256 if it is in LFS, and else git's blob hash. */
export function hashOf(file: RemoteFile): string {
  return file.sha256 ?? file.gitId;
}

export function isCommit(value: unknown): value is string {
  return typeof value === 'string' && /^[0-9a-f]{40}$/.test(value);
}

export function staysInside(path: string): boolean {
  return path.split(/[\\/]/).every((part) => part !== '' && part !== '.' && part !== '..');
}

/** Paths and hashes become names in the cache, so none is taken on trust. */
export function isSound([path, { size, gitId, sha256 }]: readonly [string, RemoteFile]): boolean {
  const hashed = isCommit(gitId) && (sha256 === undefined || /^[0-9a-f]{64}$/.test(sha256));
  return hashed && staysInside(path) && Number.isSafeInteger(size) && size >= 0;
}

/** `question` gives undefined for an answer that makes no sense. */
export function ask<T>(
  remote: Remote,
  what: string,
  signal: AbortSignal | undefined,
  question: (get: (url: unknown) => Promise<Response>) => Promise<T | undefined>,
): Promise<T> {
  const get = (url: unknown): Promise<Response> => request(remote, String(url), { accept: 'application/json' }, signal);
  return withRetries(remote, what, signal, async () => {
    const answer = await question(get).catch((error: unknown) => {
      if (error instanceof PassingFault || error instanceof InputError || error instanceof EnvironmentError)
        throw error;
      return undefined;
    });
    if (answer !== undefined) return answer;
    throw new EnvironmentError(
      `${remote.id}: ${originOf(remote.settings)} does not answer as a hub. Check HF_ENDPOINT and any proxy.`,
    );
  });
}

/** The commit that a branch or tag names now. A commit names itself. */
export async function fetchCommit(remote: Remote, revision: string, signal?: AbortSignal): Promise<string> {
  if (isCommit(revision)) return revision;
  const url = `${remote.settings.endpoint}/api/models/${remote.id}/revision/${encodeURIComponent(revision)}`;
  return ask(remote, `the commit of ${revision}`, signal, async (get) => {
    const { sha }: { sha?: unknown } = JSON.parse(await (await get(url)).text());
    return isCommit(sha) ? sha : undefined;
  });
}

export async function fetchListing(remote: Remote, commit: string, signal?: AbortSignal): Promise<Listing> {
  // Imported late, so that a cached model does not pay for it.
  const { listFiles } = await import('@huggingface/hub');
  const { id, settings } = remote;
  return ask(remote, 'the list of files', signal, async (get) => {
    const listing = new Map<string, RemoteFile>();
    const repo = { type: 'model', name: id } as const;
    const entries = listFiles({ hubUrl: settings.endpoint, fetch: get, repo, revision: commit, recursive: true });
    for await (const { type, path, size, oid = '', lfs, xetHash } of entries) {
      // The hub lists a gated model's files to anyone, with asterisks for their hashes.
      if ([oid, lfs?.oid, xetHash].some((hash) => hash?.includes('*'))) {
        throw new InputError(`${id}: this model is gated. Ask for access on its page, and ${accessRemedy(settings)}.`);
      }
      if (type === 'file') listing.set(path, { size: lfs?.size ?? size, gitId: oid, sha256: lfs?.oid });
    }
    return [...listing].every(isSound) ? listing : undefined;
  });
}
