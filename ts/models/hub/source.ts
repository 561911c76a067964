/** Opens a model's files, in a folder or at one commit on the hub. */

import { stat } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { badArgument, codeOf, fileError, InputError, messageOf } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import {
  fetchCommit,
  fetchListing,
  hashOf,
  isCommit,
  type Listing,
  type Remote,
  staysInside,
  UnknownRevision,
} from './api.js';
import { ModelCache } from './cache.js';
import { downloadBlob } from './download.js';
import { filesIn, isFile, isIntact, isOnnx, linkedBlob, onnxFilesIn, sha256Of } from './files.js';
import { readSettings } from './settings.js';

/** A checkpoint's files, wherever they lie. */
export interface ModelSource {
  /** The hub id, with any `@revision` that was given, or the absolute path of the folder. */
  readonly name: string;
  /** For a model on the hub: its id alone, and the commit that its files are of. */
  readonly id?: string;
  readonly commit?: string;
  /** The names of the top-level files, downloaded or not. */
  readonly files: readonly string[];
  /** The ONNX files at the top level and under onnx/, or beside the chosen one, by their paths in the model. */
  readonly onnxFiles: readonly string[];
  /** The ONNX file that was named, if one was. `name` then ends in it. */
  readonly chosen?: string;
  /** Whether it was named as open_clip names a model, which asks for that library's files. */
  readonly openClip?: boolean;
  /** Whether no file may be borrowed from the hub for it. */
  readonly sealed?: boolean;
  /** For an adapter that was saved alone, the model that it goes on. */
  readonly base?: ModelSource;
  /** One of its folders, as a model. */
  inside(folder: string): Promise<ModelSource | undefined>;
  /** For a model on the hub, the pull request that converts its pickled weights, if there is one to trust. */
  converted?(task: TaskOptions): Promise<ModelSource | undefined>;
  /** The file's local path, once it has been downloaded. */
  path(file: string, task?: TaskOptions): Promise<string>;
  /** The SHA-256 of the file's content, in hex: the same for a hub copy and a folder copy. */
  digest(file: string): Promise<string>;
}

/** A checkpoint as `save_pretrained` leaves it. `inner` is the folder in it that may hold ONNX files. */
export async function openFolder(folder: string, inner?: string): Promise<ModelSource> {
  const files = await filesIn(folder).catch((error: unknown) => {
    throw fileError(error, folder, 'model folder');
  });
  const path = async (file: string, task: TaskOptions = {}): Promise<string> => {
    const local = join(folder, file);
    if (!(await isFile(local))) {
      throw new InputError(`${folder}: the model has no ${file}. Copy it there, or name another model.`);
    }
    // The folder may be a snapshot in the cache, whose links say what each file should hold.
    const blob = await linkedBlob(local);
    if (!blob || (await isIntact(local, blob.hash, blob.modelFolder, task))) return local;
    throw new InputError(
      `${local}: this cached file is damaged (its checksum is wrong). Name the model by its hub id, and it is downloaded again.`,
    );
  };
  const onnxFiles = await onnxFilesIn(folder, inner);
  const inside = (name: string): Promise<ModelSource | undefined> =>
    openFolder(join(folder, name)).catch(() => undefined);
  return { name: folder, files, onnxFiles, inside, path, digest: async (file) => sha256Of(await path(file)) };
}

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

/** A model on the hub, held to one commit so that its files belong together. `needed` is for a use of some files alone. */
export async function openRepository(
  id: string,
  revision: string,
  opening: TaskOptions,
  needed?: readonly string[],
): Promise<ModelSource> {
  const remote = { id, settings: await readSettings() };
  const cache = new ModelCache(remote.settings.cache, id, needed);
  return openSnapshot(remote, cache, await resolveRevision(remote, cache, revision, opening), opening);
}

/** Each cached commit of a model, as it would open offline. */
async function cachedRepositories(id: string): Promise<ModelSource[]> {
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
  /** Called whenever a file has come, since a revision is noted only once its snapshot is complete. */
  noteRevision = async (): Promise<void> => {
    if (revision) await cache.writeRef(revision, commit);
  },
): Promise<ModelSource> {
  const { id } = remote;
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

  async function converted(task: TaskOptions): Promise<ModelSource | undefined> {
    let head = await cache.conversionOf(commit);
    if (!head) {
      requireOnline(remote, 'the safetensors of this model');
      // Imported late, since few models need it. A mirror may serve files and no pull requests.
      const { findConversion } = await import('./conversion.js');
      head = await findConversion(remote, commit, task.signal).catch((error: unknown) => {
        if (error instanceof InputError) return undefined;
        throw error;
      });
      if (!head) return undefined;
      await cache.writeConversion(commit, head);
      task.onNotice?.(`${id} has only pickled weights, so their conversion to safetensors in ${id}@${head} is used.`);
    }
    const files = remote.settings.offline ? await cache.readListing(head) : await listingOf(remote, cache, head, task);
    return openSnapshot(remote, cache, { commit: head, listing: files }, opening, noteRevision);
  }

  /** `prefix` is empty, or a folder with its slash. */
  async function under(prefix: string): Promise<ModelSource> {
    // Offline too, a file that is listed counts: without its adapter or its processor, a model would be another one.
    const listed =
      listing &&
      [...listing.keys()]
        .filter((name) => name.startsWith(prefix))
        .map((name) => name.slice(prefix.length))
        .sort();
    return {
      name: id,
      id,
      commit,
      files: listed?.filter((name) => !name.includes('/')) ?? (await cache.snapshotFiles(commit, prefix)),
      onnxFiles:
        listed?.filter((name) => /^(onnx\/)?[^/]+\.onnx$/i.test(name)) ??
        (await onnxFilesIn(cache.snapshotPath(commit, prefix))),
      inside: (folder) => under(`${prefix}${folder}/`),
      converted: async (task) => (prefix ? (await converted(task))?.inside(prefix.slice(0, -1)) : converted(task)),
      path: (name, task) => path(prefix + name, task),
      digest: async (name) => listing?.get(prefix + name)?.sha256 ?? sha256Of(await path(prefix + name)),
    };
  }

  return under('');
}

/** How open_clip names a model on the hub, and one in a folder. */
const OPEN_CLIP_SCHEME = /^(hf-hub|local-dir):(.+)$/;

const HUB_ID = /^(\w[\w.-]*\/)?\w[\w.-]*$/;

const HUB_FILE = /^(\w[\w.-]*\/\w[\w.-]*)\/((?:onnx\/)?[^/]+\.onnx)$/;

const WITH_REVISION = /^([^@]+)@(\w[\w.+/-]*)$/;

interface HubName {
  readonly id: string;
  readonly file?: string;
  readonly revision: string;
}

/** Reads `owner/name` or `owner/name/file.onnx`, either of which may end in `@revision`. */
export function parseHubName(name: string): HubName | undefined {
  const [, model = name, revision = 'main'] = WITH_REVISION.exec(name) ?? [];
  // A revision becomes a path in the cache.
  if (!staysInside(revision)) return undefined;
  if (!isOnnx(model)) return HUB_ID.test(model) ? { id: model, revision } : undefined;
  const [, id, file] = HUB_FILE.exec(model) ?? [];
  return id && file ? { id, file, revision } : undefined;
}

/** A hub model's name at one commit. */
export function atCommit(name: string, commit: string): string {
  return `${name.split('@')[0]}@${commit}`;
}

function named(source: ModelSource, name: string, { file }: HubName): ModelSource {
  return file ? choosing(source, name, file) : { ...source, name };
}

function choosing(source: ModelSource, name: string, chosen: string): ModelSource {
  return { ...source, name, chosen };
}

function forOpenClip(source: ModelSource): ModelSource {
  return { ...source, name: `${source.id ? 'hf-hub' : 'local-dir'}:${source.name}`, openClip: true };
}

/** config.json lies beside the file, or one folder up, as it does for transformers.js's onnx/. */
async function openOnnxFile(path: string): Promise<ModelSource> {
  const [folder, above] = [dirname(path), dirname(dirname(path))];
  const nested = !(await isFile(join(folder, 'config.json'))) && (await isFile(join(above, 'config.json')));
  if (!nested) return choosing(await openFolder(folder), path, basename(path));
  return choosing(await openFolder(above, basename(folder)), path, `${basename(folder)}/${basename(path)}`);
}

/** Opens a folder or a hub id, or an ONNX file in either. As in transformers, a folder wins over an id of the same spelling. */
export async function openModelSource(idOrFolder: string, task: TaskOptions = {}): Promise<ModelSource> {
  if (typeof idOrFolder !== 'string' || idOrFolder === '') {
    throw badArgument('model', 'a hub id or a folder', idOrFolder);
  }
  task.signal?.throwIfAborted();
  const [, scheme, rest] = OPEN_CLIP_SCHEME.exec(idOrFolder) ?? [];
  if (scheme && rest)
    return forOpenClip(await (scheme === 'local-dir' ? openFolder(resolve(rest)) : openModelSource(rest, task)));
  const found = await stat(idOrFolder).catch((error: unknown) => {
    if (codeOf(error) === 'ENOENT' || codeOf(error) === 'ENOTDIR') return undefined;
    throw fileError(error, idOrFolder, 'model folder');
  });
  if (found?.isDirectory()) return openFolder(resolve(idOrFolder));
  if (found && isOnnx(idOrFolder)) return openOnnxFile(resolve(idOrFolder));
  if (found) throw new InputError(`${idOrFolder}: this is a file. Name the folder that holds the model's config.json.`);
  const hub = parseHubName(idOrFolder);
  // An ONNX file under a folder that exists is a mistyped path.
  const isLocal = hub?.file !== undefined && (await stat(idOrFolder.split('/')[0] ?? '').then(Boolean, () => false));
  if (hub && !isLocal) return named(await openRepository(hub.id, hub.revision, task), idOrFolder, hub);
  if (isOnnx(idOrFolder)) throw new InputError(`${idOrFolder}: ONNX file not found. Check the path.`);
  throw new InputError(
    `${idOrFolder}: model folder not found. Check the path, or give a hub id such as "owner/name" or "owner/name@revision".`,
  );
}

/** A hub model at each commit that the cache holds, with no use of the network. Nothing, for a folder. */
export async function cachedSources(name: string): Promise<ModelSource[]> {
  if (name.startsWith('hf-hub:')) return (await cachedSources(name.slice('hf-hub:'.length))).map(forOpenClip);
  const hub = parseHubName(name);
  return hub ? (await cachedRepositories(hub.id)).map((source) => named(source, name, hub)) : [];
}
