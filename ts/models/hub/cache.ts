import { constants, copyFile, mkdir, readdir, readFile, rm, symlink, writeFile } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { fileError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import { sha256 } from '../../store/checksum.js';
import { hashOf, isCommit, isSound, type Listing, type RemoteFile, staysInside } from './api.js';
import { filesIn, isIntact, jsonField, notesOf, onnxFilesIn, placeAtomically, stampOf } from './files.js';
import { MODULES, OPEN_CLIP_CONFIG, OPEN_CLIP_WEIGHTS } from './names.js';

const TREE_FORMAT = 1;
const PROCESSORS = ['preprocessor_config.json', 'processor_config.json'];
const ADAPTER = 'adapter_model.safetensors';

/** A file in `trees/<commit>.json`, as huggingface_hub spells it. */
interface TreeEntry {
  size: number;
  blob_id: string;
  lfs_sha256?: string;
}

function toTreeEntry({ size, gitId, sha256 }: RemoteFile): TreeEntry {
  return { size, blob_id: gitId, lfs_sha256: sha256 };
}

function fromTreeEntry(entry: TreeEntry): RemoteFile {
  return { size: entry.size, gitId: entry.blob_id, sha256: entry.lfs_sha256 };
}

function readText(path: string): Promise<string | undefined> {
  return readFile(path, 'utf8').catch(() => undefined);
}

function parseListing(text = ''): Listing | undefined {
  try {
    const tree: { format_version: number; files: Record<string, TreeEntry> } = JSON.parse(text);
    const entries = Object.entries(tree.files).map(([path, entry]) => [path, fromTreeEntry(entry)] as const);
    return tree.format_version === TREE_FORMAT && entries.every(isSound) ? new Map(entries) : undefined;
  } catch {
    return undefined;
  }
}

/**
 * One model's folder in the Hugging Face cache. Blobs and snapshots are shared with Python. Refs and listings are read
 * from Python's too, but kept apart: an offline Python service goes by those, and may need files that ragproof never
 * fetches.
 */
export class ModelCache {
  readonly #folder: string;

  /** `needed` is for a use of some files alone, and is then all that a snapshot must hold. */
  constructor(
    cache: string,
    id: string,
    private readonly needed?: readonly string[],
  ) {
    this.#folder = join(cache, `models--${id.replace('/', '--')}`);
  }

  blobPath(file: RemoteFile): string {
    return join(this.#folder, 'blobs', hashOf(file));
  }

  isIntact(path: string, hash: string, task: TaskOptions): Promise<boolean> {
    return isIntact(path, hash, this.#folder, task);
  }

  /** Removes a blob that is there but damaged, and gives whether a sound one is. */
  async checkBlob(file: RemoteFile, task: TaskOptions): Promise<boolean> {
    const blob = this.blobPath(file);
    const before = await stampOf(blob);
    if (!before) return false;
    if (await this.isIntact(blob, hashOf(file), task)) return true;
    // Another process may have mended it meanwhile.
    if ((await stampOf(blob))?.stamp !== before.stamp) return this.checkBlob(file, task);
    await rm(blob, { force: true }).catch((error: unknown) => Promise.reject(fileError(error, blob, 'model cache')));
    return false;
  }

  snapshotPath(commit: string, file = ''): string {
    return join(this.#folder, 'snapshots', commit, file);
  }

  snapshotFiles(commit: string, folder = ''): Promise<string[]> {
    return filesIn(this.snapshotPath(commit, folder)).catch(() => []);
  }

  /** Every commit that has a snapshot. */
  async commits(): Promise<string[]> {
    return (await readdir(join(this.#folder, 'snapshots')).catch(() => [])).filter(isCommit).sort();
  }

  /** The commits that a revision is known to have named, the latest first. */
  async commitsOf(revision: string): Promise<string[]> {
    if (isCommit(revision)) return [revision];
    const shared = (await readText(this.#sharedRef(revision)))?.trim();
    const [own, sharedThen] = (await readText(this.#ownRef(revision)))?.split(' ') ?? [];
    return (shared === sharedThen ? [own, shared] : [shared, own]).filter(isCommit);
  }

  /** The latest of them that can be used without the hub. */
  async completeCommit(revision: string): Promise<string | undefined> {
    for (const commit of await this.commitsOf(revision)) if ((await this.lacking(commit)).length === 0) return commit;
    return undefined;
  }

  /** Notes what a revision names, once that snapshot is complete. Python's ref is made if it is missing, and never moved. */
  async writeRef(revision: string, commit: string): Promise<void> {
    if ((await this.commitsOf(revision))[0] === commit || (await this.lacking(commit)).length > 0) return;
    const shared = (await readText(this.#sharedRef(revision)))?.trim();
    // Python's commit is kept with ours, to tell whether Python has moved its ref since.
    await this.#note(this.#ownRef(revision), `${commit} ${shared ?? commit}`);
    if (shared === undefined) await this.#note(this.#sharedRef(revision), commit);
  }

  /** Undefined where the listing is damaged, or missing, as Python often leaves it. */
  async readListing(commit: string): Promise<Listing | undefined> {
    const sum = await readText(this.#treeSumPath(commit));
    for (const path of [this.#treePath(commit), join(this.#folder, 'trees', `${commit}.json`)]) {
      const text = await readText(path);
      // Python's listings have no checksum.
      if (text !== undefined && (sum === undefined || sum === sha256(text))) return parseListing(text);
    }
    return undefined;
  }

  async writeListing(commit: string, listing: Listing): Promise<void> {
    const files = Object.fromEntries([...listing].map(([path, file]) => [path, toTreeEntry(file)]));
    const text = JSON.stringify({ format_version: TREE_FORMAT, files });
    // Python takes a model's folder that has no snapshots/ for a damaged cache.
    await mkdir(join(this.#folder, 'snapshots'), { recursive: true }).catch(() => undefined);
    await this.#note(this.#treePath(commit), text);
    await this.#note(this.#treeSumPath(commit), sha256(text));
  }

  /** Shows a blob in a snapshot, as a copy where the file system has no symbolic links. */
  async link(blob: string, path: string): Promise<void> {
    await placeAtomically(path, (draft) =>
      symlink(relative(dirname(path), blob), draft).catch(() => copyFile(blob, draft, constants.COPYFILE_FICLONE)),
    ).catch((error: unknown) => {
      throw fileError(error, this.#folder, 'model cache');
    });
  }

  /**
   * What keeps a snapshot from being used without the hub. Weights are fetched last. A smaller file that is lacking is
   * named when it is read, but only a listing tells it from one that the model never had.
   */
  async lacking(commit: string): Promise<string[]> {
    const [held, listing] = [await this.snapshotFiles(commit), await this.readListing(commit)];
    if (this.needed) return this.needed.filter((file) => !held.includes(file));
    if (OPEN_CLIP_WEIGHTS.some((file) => held.includes(file)))
      return held.includes(OPEN_CLIP_CONFIG) ? [] : [OPEN_CLIP_CONFIG];
    // sentence-transformers may keep the model in a subfolder.
    const inner = held.includes(MODULES) ? await jsonField(this.snapshotPath(commit, MODULES), '0') : undefined;
    const folder =
      inner instanceof Object && 'path' in inner && staysInside(String(inner.path)) ? String(inner.path) : '';
    const weights = await this.#lackingWeights((await this.conversionOf(commit)) ?? commit, folder, listing);
    const settings = listing || folder ? [] : await this.lackingSettings(commit);
    return [...settings, ...weights];
  }

  async #lackingWeights(commit: string, folder: string, listing: Listing | undefined): Promise<string[]> {
    const path = this.snapshotPath(commit, folder);
    const held = await this.snapshotFiles(commit, folder);
    const index = join(path, 'model.safetensors.index.json');
    const shards = held.includes('model.safetensors') ? undefined : await jsonField(index, 'weight_map');
    const exported = (await onnxFilesIn(path)).length > 0;
    const variant = held.some((file) => /^model\..*\.safetensors$/.test(file) || OPEN_CLIP_WEIGHTS.includes(file));
    const onlyOpenClip = listing?.has(OPEN_CLIP_CONFIG) && !listing.has('config.json');
    const usual = onlyOpenClip ? OPEN_CLIP_WEIGHTS.slice(0, 1) : ['model.safetensors'];
    const whole = shards ? Object.values(shards).map(String) : exported || variant ? [] : usual;
    // An adapter is fetched after its base's weights, which may lie in another repository.
    const weights = !exported && (listing?.has(ADAPTER) || held.includes(ADAPTER)) ? [ADAPTER] : [...new Set(whole)];
    return weights.filter((file) => !held.includes(file));
  }

  /** The commit of the pull request that was found to hold this commit's weights as safetensors. */
  async conversionOf(commit: string): Promise<string | undefined> {
    return [await readText(this.#conversionPath(commit))].find(isCommit);
  }

  writeConversion(commit: string, converted: string): Promise<void> {
    return this.#note(this.#conversionPath(commit), converted);
  }

  /** Which of the usual small files a snapshot lacks. A model that was saved without one is used without it. */
  async lackingSettings(commit: string): Promise<string[]> {
    const [held, listing] = [await this.snapshotFiles(commit), await this.readListing(commit)];
    const processor = PROCESSORS.some((file) => held.includes(file))
      ? []
      : PROCESSORS.filter((file) => listing?.has(file) ?? true).slice(0, 1);
    const tokenizer = listing?.has('tokenizer.json') ? ['tokenizer.json'] : [];
    return ['config.json', ...processor, ...tokenizer].filter((file) => !held.includes(file));
  }

  #sharedRef(revision: string): string {
    return join(this.#folder, 'refs', revision);
  }

  #ownRef(revision: string): string {
    return join(notesOf(this.#folder), 'refs', revision);
  }

  #conversionPath(commit: string): string {
    return join(notesOf(this.#folder), `conversion-${commit}`);
  }

  #treePath(commit: string): string {
    return join(notesOf(this.#folder), 'trees', `${commit}.json`);
  }

  #treeSumPath(commit: string): string {
    return join(notesOf(this.#folder), `tree-${commit}`);
  }

  /** A cache that is read-only still serves the models that it holds. */
  #note(path: string, text: string): Promise<void> {
    return placeAtomically(path, (draft) => writeFile(draft, text)).catch(() => undefined);
  }
}
