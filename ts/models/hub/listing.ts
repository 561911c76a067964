import { EnvironmentError, InputError } from '../../base/errors.js';
import { accessRemedy, originOf, PassingFault, type Remote, request, withRetries } from './request.js';

export interface RemoteFile {
  readonly size: number;
  /** Git's SHA-1 of the file, or of its pointer if it is in LFS. */
  readonly gitId: string;
  /** Only LFS files have one. */
  readonly sha256: string | undefined;
}

/** Every file of one commit, by its path in the repository. */
export type Listing = ReadonlyMap<string, RemoteFile>;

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
function ask<T>(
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
