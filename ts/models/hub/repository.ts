import { badArgument, InputError, messageOf } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import { ModelCache } from './cache.js';
import { hashOf, linkedBlob, sha256Of } from './digest.js';
import { isFile, onnxFilesIn } from './disk.js';
import { downloadBlob } from './download.js';
import { fetchCommit, fetchListing, isCommit, type Listing, staysInside } from './listing.js';
import { type Remote, UnknownRevision } from './request.js';
import { readSettings } from './settings.js';
import type { ModelSource } from './source.js';

function requireOnline({ id, settings }: Remote, what: string): void {
  if (!settings.offline) return;
  throw new InputError(
    `${id}: ${settings.cache} lacks ${what}, and ${settings.offline} is set. Unset it to download, or name a model folder.`,
  );
}

function requireMendable({ id, settings }: Remote, path: string): void {
  if (!settings.offline) return;
  throw new InputError(
    `${id}: ${path} is damaged (its checksum is wrong), and ${settings.offline} is set. Unset it to download the file again, or name a model folder.`,
  );
}

async function listingOf(remote: Remote, cache: ModelCache, commit: string, task: TaskOptions): Promise<Listing> {
  const cached = await cache.readListing(commit);
  if (cached) return cached;
  const listing = await fetchListing(remote, commit, task.signal);
  await cache.writeListing(commit, listing);
  return listing;
}

/** A commit, with its listing where that could be had. */
interface Snapshot {
  readonly commit: string;
  readonly listing: Listing | undefined;
  /** The revision that the hub has just resolved to the commit. */
  readonly revision?: string;
}

async function cachedSnapshot(cache: ModelCache, commit: string): Promise<Snapshot> {
  return { commit, listing: await cache.readListing(commit) };
}

async function fetchSnapshot(
  remote: Remote,
  cache: ModelCache,
  revision: string,
  task: TaskOptions,
): Promise<Snapshot> {
  if (remote.settings.offline) {
    const [begun] = [...(await cache.commitsOf(revision)), ...(await cache.commits())];
    const lacking = revision === 'main' && begun ? (await cache.lacking(begun)).join(', ') : '';
    requireOnline(remote, lacking || (begun ? `the revision ${revision}` : 'this model'));
  }
  const commit = await fetchCommit(remote, revision, task.signal);
  return { commit, listing: await listingOf(remote, cache, commit, task), revision };
}

/** What the revision names on the hub. Offline, or where the hub cannot tell, it is what it named last. */
async function resolveRevision(
  remote: Remote,
  cache: ModelCache,
  revision: string,
  task: TaskOptions,
): Promise<Snapshot> {
  const { id, settings } = remote;
  const held = await cache.completeCommit(revision);
  if (!held) return fetchSnapshot(remote, cache, revision, task);
  if (settings.offline) return cachedSnapshot(cache, held);

  // With a copy at hand, the hub gets one short try.
  const hurried = { id, settings: { ...settings, stallMs: settings.checkMs }, tries: 1 };
  let commit: string;
  try {
    commit = await fetchCommit(hurried, revision, task.signal);
    if (commit === held) return { commit, listing: await listingOf(hurried, cache, commit, task), revision };
  } catch (error) {
    task.signal?.throwIfAborted();
    if (error instanceof UnknownRevision) throw error;
    const doubt = isCommit(revision) ? '' : `, and ${revision} may have moved since`;
    task.onNotice?.(`${messageOf(error).split('. ')[0]}. The cached ${id}@${held} is used${doubt}.`);
    return cachedSnapshot(cache, held);
  }
  task.onNotice?.(
    `${id}: ${revision} has moved to ${commit}, which is used. To keep the old model, name ${id}@${held}.`,
  );
  return { commit, listing: await listingOf(remote, cache, commit, task), revision };
}

/** A model on the hub, held to one commit so that its files belong together. */
export async function openRepository(id: string, revision: string, opening: TaskOptions): Promise<ModelSource> {
  const remote = { id, settings: await readSettings() };
  const cache = new ModelCache(remote.settings.cache, id);
  return openSnapshot(remote, cache, await resolveRevision(remote, cache, revision, opening), opening);
}

/** Each cached commit of a model, as it would open offline. */
export async function cachedRepositories(id: string): Promise<ModelSource[]> {
  const remote = { id, settings: { ...(await readSettings()), offline: 'HF_HUB_OFFLINE' } };
  const cache = new ModelCache(remote.settings.cache, id);
  const open = async (commit: string): Promise<ModelSource> =>
    openSnapshot(remote, cache, await cachedSnapshot(cache, commit), {});
  return Promise.all((await cache.commits()).map(open));
}

async function openSnapshot(
  remote: Remote,
  cache: ModelCache,
  { commit, listing, revision }: Snapshot,
  opening: TaskOptions,
): Promise<ModelSource> {
  const { id } = remote;
  const noteRevision = async (): Promise<void> => {
    if (revision) await cache.writeRef(revision, commit);
  };
  await noteRevision();

  /** A copy with no listing has nothing to be checked against. */
  async function isSound(name: string, local: string, task: TaskOptions): Promise<boolean> {
    const file = listing?.get(name);
    const hash = file ? hashOf(file) : (await linkedBlob(local))?.hash;
    return hash === undefined || cache.isIntact(local, hash, task);
  }

  async function path(name: string, task: TaskOptions = {}): Promise<string> {
    if (!staysInside(name)) throw badArgument(`a file of ${id}`, 'a path inside the model', name);
    const local = cache.snapshotPath(commit, name);
    if (await isFile(local)) {
      if (await isSound(name, local, task)) return local;
      requireMendable(remote, local);
      (task.onNotice ?? opening.onNotice)?.(`${id}: the cached ${name} is damaged, so it is fetched again.`);
    }
    requireOnline(remote, name);
    const file = (listing ?? (await listingOf(remote, cache, commit, task))).get(name);
    if (!file) throw new InputError(`${id}: the model has no ${name}. Name another model.`);
    const blob = cache.blobPath(file);
    if (!(await cache.checkBlob(file, task))) await downloadBlob({ remote, commit, name, file, blob }, task);
    await cache.link(blob, local);
    await noteRevision();
    return local;
  }

  // Offline too, a file that is listed counts: without its adapter or its processor, a model would be another one.
  const listed = listing && [...listing.keys()].sort();
  return {
    name: id,
    id,
    commit,
    files: listed?.filter((name) => !name.includes('/')) ?? (await cache.snapshotFiles(commit)),
    onnxFiles:
      listed?.filter((name) => /^(onnx\/)?[^/]+\.onnx$/i.test(name)) ?? (await onnxFilesIn(cache.snapshotPath(commit))),
    path,
    digest: async (name) => listing?.get(name)?.sha256 ?? sha256Of(await path(name)),
  };
}
