import { EnvironmentError, InputError } from '../../base/errors.js';
import { PassingFault, type Remote, request, withRetries } from './request.js';

export interface RemoteFile {
  readonly size: number;
  /** Git's SHA-1 of the file, or of its pointer if it is in LFS. */
  readonly gitId: string;
  /** Only LFS files have one. */
  readonly sha256: string | undefined;
  /** Of no use here, but Python downloads faster when the cached listing has it. */
  readonly xetHash: string | undefined;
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

type HubLibrary = typeof import('@huggingface/hub');
type Connection = { hubUrl: string; fetch: typeof fetch };

/** `question` gives undefined for an answer that makes no sense. */
async function ask<T>(
  remote: Remote,
  signal: AbortSignal | undefined,
  question: (hub: HubLibrary, connection: Connection) => Promise<T | undefined>,
): Promise<T> {
  // Imported late, so that a cached model does not pay for it.
  const hub = await import('@huggingface/hub');
  const { endpoint } = remote.settings;
  const connection: Connection = {
    hubUrl: endpoint,
    fetch: (url) => request(remote, String(url), { accept: 'application/json' }, signal),
  };
  return withRetries(remote, 'the list of files', signal, async () => {
    const answer = await question(hub, connection).catch((error: unknown) => {
      if (error instanceof PassingFault || error instanceof InputError || error instanceof EnvironmentError)
        throw error;
      return undefined;
    });
    if (answer !== undefined) return answer;
    throw new EnvironmentError(`${remote.id}: ${endpoint} does not answer as a hub. Check HF_ENDPOINT and any proxy.`);
  });
}

export function fetchMainCommit(remote: Remote, signal?: AbortSignal): Promise<string> {
  return ask(remote, signal, async (hub, connection) => {
    const { sha } = await hub.modelInfo({
      ...connection,
      name: remote.id,
      revision: 'main',
      additionalFields: ['sha'],
    });
    return isCommit(sha) ? sha : undefined;
  });
}

export function fetchListing(remote: Remote, commit: string, signal?: AbortSignal): Promise<Listing> {
  return ask(remote, signal, async (hub, connection) => {
    const repo = { type: 'model', name: remote.id } as const;
    const listing = new Map<string, RemoteFile>();
    for await (const entry of hub.listFiles({ ...connection, repo, revision: commit, recursive: true })) {
      const { type, path, size, oid = '', lfs, xetHash } = entry;
      if (type === 'file') listing.set(path, { size: lfs?.size ?? size, gitId: oid, sha256: lfs?.oid, xetHash });
    }
    return [...listing].every(isSound) ? listing : undefined;
  });
}
