/** Writes all that a screen reads into one folder: a patch database, with its encoder inside. */

import { createReadStream } from 'node:fs';
import { readdir, readFile, realpath, rename, rm, stat } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { at, sum } from '../base/arrays.js';
import { fileError, InputError } from '../base/errors.js';
import { type Given, parseOptions } from '../base/schema.js';
import type { TaskOptions } from '../base/task.js';
import { filesOf, type ModelFile } from '../models/checkpoint.js';
import { loadSurrogate } from '../models/surrogate.js';
import type { ImageEncoder } from '../models/tower.js';
import { sha256 } from '../store/checksum.js';
import { writeWhole } from '../store/write.js';
import {
  checkEncoder,
  isOwnEncoder,
  loadEncoder,
  loadPreparedEncoder,
  PREPARED_NAME,
  preparedFolder,
} from './database/encoder.js';
import {
  BUILT_IN,
  copyFiles,
  type Database,
  findDatabase,
  type Manifest,
  readChosen,
  readDatabase,
  rewrite,
} from './database/format.js';
import { PREPARE_OPTIONS } from './options.js';

export interface PrepareOptions extends Given<typeof PREPARE_OPTIONS>, TaskOptions {}

export interface PreparedScreen {
  /** What to give as `db`. It can be moved. */
  readonly folder: string;
  readonly encoder: string;
  readonly patches: number;
  /** The size of all its files. */
  readonly bytes: number;
}

/** Holds a digest of the manifest as it was copied. While that fits, the folder has nothing of its own to lose. */
const RECEIPT = 'prepared.txt';
const DRAFT = '.ragproof-encoder';

const digestOf = (manifest: Manifest): string => sha256(JSON.stringify(manifest));

async function isSameFolder(a: string, b: string): Promise<boolean> {
  const real = (path: string): Promise<string> => realpath(path).catch(() => resolve(path));
  return (await real(a)) === (await real(b));
}

async function checkReplaceable(out: string, source: Database): Promise<void> {
  const there = await findDatabase(out);
  const receipt = await readFile(join(out, RECEIPT), 'utf8').catch(() => '');
  if (!there || [digestOf(source.manifest), receipt].includes(digestOf(there.manifest))) return;
  throw new InputError(
    `${out}: this folder holds a patch database of its own, so nothing was written. Name a new folder, or pass it as --db too, to add its encoder to it.`,
  );
}

/** A damaged copy is passed over, since preparing again is how it is mended. */
async function findEncoder(source: Database, name: string | undefined, task: TaskOptions): Promise<ImageEncoder> {
  const passOver = (error: unknown): undefined => {
    if (!(error instanceof InputError)) throw error;
  };
  const held = name === undefined ? await loadPreparedEncoder(source, task).catch(passOver) : undefined;
  return held ?? loadEncoder(source, name, task);
}

/** The copy gets its name only once it is whole, and has been found to be the same model. */
async function placeEncoder(encoder: ImageEncoder, target: Database, task: TaskOptions): Promise<void> {
  const [draft, held] = [join(target.folder, DRAFT), preparedFolder(target)];
  await rm(draft, { recursive: true, force: true });
  try {
    await copyEncoder(encoder, draft, task);
    using copy = await loadSurrogate(draft, { signal: task.signal });
    if (!(await isOwnEncoder(target, copy))) {
      throw new InputError(
        `${encoder.name}: a copy of this model's files is another model. Put those of one model in a folder of their own, and name it with --encoder.`,
      );
    }
    await rm(held, { recursive: true, force: true });
    await rename(draft, held);
  } finally {
    await rm(draft, { recursive: true, force: true });
  }
}

async function removeOtherEncoders(database: Database): Promise<void> {
  for (const name of await readdir(database.folder)) {
    const path = join(database.folder, name);
    if (PREPARED_NAME.test(name) && path !== preparedFolder(database)) await rm(path, { recursive: true });
  }
}

async function bytesIn(folder: string): Promise<number> {
  const names = await readdir(folder, { recursive: true });
  const found = await Promise.all(names.map((name) => stat(join(folder, name)).catch(() => undefined)));
  return sum(found.map((each) => (each?.isFile() ? each.size : 0)));
}

/** With the folder as `db`, a screen fetches nothing, writes nothing, and needs no cache. */
export async function prepareScreen(options: PrepareOptions): Promise<PreparedScreen> {
  const { out, db, encoder: name } = parseOptions(PREPARE_OPTIONS, options);
  if (await isSameFolder(out, BUILT_IN)) {
    throw new InputError(`${out}: the built-in patch database is never changed. Name a new folder with --out.`);
  }
  let source = await readChosen(db);
  const inPlace = await isSameFolder(out, source.folder);

  const prepared = await rewrite(out, async () => {
    if (inPlace) source = await readDatabase(out);
    else await checkReplaceable(out, source);
    using encoder = await findEncoder(source, name, options);
    await checkEncoder(source, encoder);
    await placeEncoder(encoder, { folder: out, manifest: source.manifest }, options);
    return inPlace ? source.manifest : await copyFiles(source, out);
  });
  if (!inPlace) await writeWhole(join(out, RECEIPT), digestOf(prepared.manifest));
  await removeOtherEncoders(prepared);
  const { encoder, patches } = prepared.manifest;
  return { folder: out, encoder: encoder.name, patches: patches.length, bytes: await bytesIn(out) };
}

const SETTINGS = /^((preprocessor_|processor_|tokenizer_|open_clip_)?config|tokenizer)\.json$/;
const SHARD_INDEX = /^model\.safetensors\.index(\.\w+)?\.json$/;
/** Read only where there is no tokenizer.json. */
const VOCABULARIES = ['spiece.model', 'vocab.json', 'merges.txt', 'added_tokens.json'];

/** What loading reads. A model's folder often holds its weights several times over, in other formats. */
function neededFiles({ source, weights }: ImageEncoder): ModelFile[] {
  const vocabularies = source.files.includes('tokenizer.json') ? [] : VOCABULARIES;
  const base = at(weights.files, 0).source;
  return [
    ...filesOf(
      source,
      source.files.filter((file) => SETTINGS.test(file) || vocabularies.includes(file)),
    ),
    ...filesOf(
      base,
      base.files.filter((file) => SHARD_INDEX.test(file)),
    ),
    ...weights.files,
  ];
}

/** As plain files: the cache's links would not survive an archive or a container's build. */
export async function copyEncoder(encoder: ImageEncoder, into: string, task: TaskOptions): Promise<void> {
  const files: { name: string; path: string; size: number }[] = [];
  for (const { source, name } of neededFiles(encoder)) {
    const path = await source.path(name, task);
    files.push({ name, path, size: (await stat(path)).size });
  }
  const total = sum(files.map(({ size }) => size));
  let done = 0;

  async function* chunksOf(path: string): AsyncIterable<Uint8Array> {
    try {
      for await (const chunk of createReadStream(path, { highWaterMark: 1 << 20, signal: task.signal })) {
        yield chunk;
        done += chunk.length;
        task.onProgress?.({ label: 'Copying the encoder', done, total, unit: 'bytes' });
      }
    } catch (error) {
      task.signal?.throwIfAborted();
      throw fileError(error, path, 'model file');
    }
  }
  for (const { name, path } of files) await writeWhole(join(into, name), chunksOf(path));
}
