import { constants, copyFile, mkdir, readFile, rm, symlink, writeFile } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { fileError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import { sha256 } from '../../store/checksum.js';
import { isIntact, notesOf, stampOf } from './checked.js';
import { hashOf } from './digest.js';
import { filesIn, jsonField, onnxFilesIn, placeAtomically } from './disk.js';
import { isCommit, isSound, type Listing, type RemoteFile } from './listing.js';

const TREE_FORMAT = 1;

/** A file in `trees/<commit>.json`, as huggingface_hub spells it. */
interface TreeEntry {
  size: number;
  blob_id: string;
  lfs_sha256?: string;
  lfs_size?: number;
  xet_hash?: string;
}

function toTreeEntry({ size, gitId, sha256, xetHash }: RemoteFile): TreeEntry {
  return { size, blob_id: gitId, lfs_sha256: sha256, lfs_size: sha256 ? size : undefined, xet_hash: xetHash };
}

function fromTreeEntry(entry: TreeEntry): RemoteFile {
  return { size: entry.size, gitId: entry.blob_id, sha256: entry.lfs_sha256, xetHash: entry.xet_hash };
}

/** One model's folder in the Hugging Face cache, laid out as Python reads and writes it. */
export class ModelCache {
  readonly #folder: string;

  constructor(cache: string, id: string) {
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

  snapshotFiles(commit: string): Promise<string[]> {
    return filesIn(this.snapshotPath(commit)).catch(() => []);
  }

  async readMain(): Promise<string | undefined> {
    const commit = (await readFile(join(this.#folder, 'refs', 'main'), 'utf8').catch(() => '')).trim();
    return isCommit(commit) ? commit : undefined;
  }

  async writeMain(commit: string): Promise<void> {
    await this.#place(join(this.#folder, 'refs', 'main'), async (draft) => {
      // Python takes a ref without its snapshot for a damaged cache.
      await mkdir(this.snapshotPath(commit), { recursive: true });
      await writeFile(draft, commit);
    });
  }

  /** Undefined where the listing is damaged, or missing, as older releases of huggingface_hub leave it. */
  async readListing(commit: string): Promise<Listing | undefined> {
    try {
      const text = await readFile(this.#treePath(commit), 'utf8');
      // Python's listings have no checksum.
      const sum = await readFile(this.#treeSumPath(commit), 'utf8').catch(() => undefined);
      if (sum !== undefined && sum !== sha256(text)) return undefined;
      const tree: { format_version: number; files: Record<string, TreeEntry> } = JSON.parse(text);
      const entries = Object.entries(tree.files).map(([path, entry]) => [path, fromTreeEntry(entry)] as const);
      return tree.format_version === TREE_FORMAT && entries.every(isSound) ? new Map(entries) : undefined;
    } catch {
      return undefined;
    }
  }

  async writeListing(commit: string, listing: Listing): Promise<void> {
    const files = Object.fromEntries([...listing].map(([path, file]) => [path, toTreeEntry(file)]));
    const text = JSON.stringify({ format_version: TREE_FORMAT, files });
    await this.#place(this.#treePath(commit), (draft) => writeFile(draft, text));
    await this.#place(this.#treeSumPath(commit), (draft) => writeFile(draft, sha256(text)));
  }

  /** Shows a blob in a snapshot, as a copy where the file system has no symbolic links. */
  async link(blob: string, path: string): Promise<void> {
    await this.#place(path, (draft) =>
      symlink(relative(dirname(path), blob), draft).catch(() => copyFile(blob, draft, constants.COPYFILE_FICLONE)),
    );
  }

  /** The files that a snapshot needs, and lacks, to be used without the hub. */
  async lacking(commit: string): Promise<string[]> {
    const held = await this.snapshotFiles(commit);
    const index = this.snapshotPath(commit, 'model.safetensors.index.json');
    const shards = held.includes('model.safetensors') ? undefined : await jsonField(index, 'weight_map');
    const exported = (await onnxFilesIn(this.snapshotPath(commit))).length > 0;
    const variant = held.some((file) => /^model\..*\.safetensors$/.test(file));
    const weights = shards
      ? new Set(Object.values(shards).map(String))
      : exported || variant
        ? []
        : ['model.safetensors'];
    // A model that was saved without one of these is used without it, or with another form of it.
    const listing = await this.readListing(commit);
    const usual = ['preprocessor_config.json', 'tokenizer.json'].filter((file) => listing?.has(file) ?? true);
    return ['config.json', ...usual, ...weights].filter((file) => !held.includes(file));
  }

  #treePath(commit: string): string {
    return join(this.#folder, 'trees', `${commit}.json`);
  }

  #treeSumPath(commit: string): string {
    return join(notesOf(this.#folder), `tree-${commit}`);
  }

  #place(path: string, create: (draft: string) => Promise<void>): Promise<void> {
    return placeAtomically(path, create).catch((error: unknown) => {
      throw fileError(error, this.#folder, 'model cache');
    });
  }
}
