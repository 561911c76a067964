import { badArgument, InputError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import { ModelCache } from './cache.js';
import { hashOf, linkedBlob, sha256Of } from './digest.js';
import { isFile, onnxFilesIn } from './disk.js';
import { downloadBlob } from './download.js';
import { fetchListing, fetchMainCommit, type Listing, staysInside } from './listing.js';
import type { Remote } from './request.js';
import { readSettings } from './settings.js';
import type { ModelSource } from './source.js';

function requireOnline({ id, settings }: Remote, what: string): void {
  if (!settings.offline) return;
  throw new InputError(
    `${id}: ${settings.cache} lacks ${what}, and HF_HUB_OFFLINE is set. Unset it to download, or name a model folder.`,
  );
}

function requireMendable({ id, settings }: Remote, path: string): void {
  if (!settings.offline) return;
  throw new InputError(
    `${id}: ${path} is damaged (its checksum is wrong), and HF_HUB_OFFLINE is set. Unset it to download the file again, or name a model folder.`,
  );
}

async function listingOf(remote: Remote, cache: ModelCache, commit: string, task: TaskOptions): Promise<Listing> {
  const cached = await cache.readListing(commit);
  if (cached) return cached;
  const listing = await fetchListing(remote, commit, task.signal);
  await cache.writeListing(commit, listing);
  return listing;
}

/** The cached commit where its snapshot is complete, and else the hub's newest. */
async function chooseCommit(remote: Remote, cache: ModelCache, task: TaskOptions): Promise<string> {
  const cached = await cache.readMain();
  const lacking = cached ? await cache.lacking(cached) : ['this model'];
  if (cached && lacking.length === 0) return cached;
  requireOnline(remote, lacking.join(', '));
  const commit = await fetchMainCommit(remote, task.signal);
  await listingOf(remote, cache, commit, task);
  if (commit !== cached) await cache.writeMain(commit);
  return commit;
}

/** A model on the hub, held to one commit so that its files belong together. */
export async function openRepository(id: string, opening: TaskOptions): Promise<ModelSource> {
  const remote = { id, settings: await readSettings() };
  const cache = new ModelCache(remote.settings.cache, id);
  const commit = await chooseCommit(remote, cache, opening);
  const known = await cache.readListing(commit);
  // Offline, a file that is listed but not held could not be had.
  const listed = remote.settings.offline ? undefined : known;

  /** A copy with no listing has nothing to be checked against. */
  async function isSound(name: string, local: string, task: TaskOptions): Promise<boolean> {
    const file = known?.get(name);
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
    const file = (listed ?? (await listingOf(remote, cache, commit, task))).get(name);
    if (!file) throw new InputError(`${id}: the model has no ${name}. Name another model.`);
    const blob = cache.blobPath(file);
    if (!(await cache.checkBlob(file, task))) await downloadBlob({ remote, commit, name, file, blob }, task);
    await cache.link(blob, local);
    return local;
  }

  return {
    name: id,
    files: listed ? [...listed.keys()].filter((name) => !name.includes('/')).sort() : await cache.snapshotFiles(commit),
    onnxFiles: listed
      ? [...listed.keys()].filter((name) => /^(onnx\/)?[^/]+\.onnx$/i.test(name)).sort()
      : await onnxFilesIn(cache.snapshotPath(commit)),
    path,
    digest: async (name) => listed?.get(name)?.sha256 ?? sha256Of(await path(name)),
  };
}
