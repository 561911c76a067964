import { existsSync } from 'node:fs';
import { mkdir, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { type ZodType, z } from 'zod';
import { codeOf, fileError, InputError } from '../base/errors.js';
import type { TaskOptions } from '../base/task.js';
import { sha256 } from './checksum.js';
import { isLock, type Lock, lockFolder } from './lock.js';
import { parseStored } from './text.js';
import { isUnfinishedWrite, writeWhole } from './write.js';

export const FORMAT_VERSION = 1;

type FolderKind = 'index' | 'run' | 'database' | 'guard';

const MANIFEST = 'manifest.json';

/** What file managers, Git and a fresh volume leave in a folder that its owner calls empty. */
const CLUTTER = new Set(['.DS_Store', 'Thumbs.db', 'desktop.ini', '.gitkeep', '.gitignore', 'lost+found']);

const headerSchema = z.looseObject({ format: z.unknown().optional(), formatVersion: z.unknown().optional() });

/** Of the values, so that the file's layout and line ends make no difference. */
function checksumOf(manifest: object): string {
  return sha256(JSON.stringify({ ...manifest, checksum: undefined }));
}

function damagedManifest(folder: string, kind: FolderKind): (fault: string) => InputError {
  return (fault) =>
    new InputError(
      `${join(folder, MANIFEST)}: the manifest is damaged (${fault}). Make the ${kind} again in an empty folder.`,
    );
}

/** The manifest's text, if the folder has one. It must be of this kind, and of a version known here. */
async function findManifest(folder: string, kind: FolderKind): Promise<string | undefined> {
  const path = join(folder, MANIFEST);
  let text: string;
  try {
    text = await readFile(path, 'utf8');
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw fileError(error, codeOf(error) === 'ENOTDIR' ? folder : path, kind);
  }
  const damaged = damagedManifest(folder, kind);
  const { format, formatVersion } = parseStored(text, headerSchema, damaged);
  if (format !== `ragproof-${kind}`) {
    const other = /^ragproof-(\w+)$/.exec(String(format))?.[1];
    const found = other === undefined ? `another program's ${MANIFEST}` : `a ragproof ${other}`;
    throw new InputError(`${folder}: this folder holds ${found}, not a ragproof ${kind}. Name another folder.`);
  }
  if (typeof formatVersion !== 'number' || formatVersion < 1) throw damaged('no valid formatVersion');
  if (formatVersion > FORMAT_VERSION) {
    throw new InputError(
      `${folder}: this ${kind} has format version ${formatVersion}, newer than the ${FORMAT_VERSION} known here. Upgrade ragproof.`,
    );
  }
  return text;
}

/** The folder's manifest, or `undefined` if it has none. `schema` sees the body and both format fields. */
export async function readManifest<T>(folder: string, kind: FolderKind, schema: ZodType<T>): Promise<T | undefined> {
  const text = await findManifest(folder, kind);
  if (text === undefined) return undefined;
  const damaged = damagedManifest(folder, kind);
  const manifest = parseStored(text, schema, damaged);
  const stored = parseStored(text, z.record(z.string(), z.unknown()), damaged);
  // A run's manifest has none, and a user deletes it to keep an edit.
  if (stored.checksum === undefined || stored.checksum === checksumOf(stored)) return manifest;
  throw new InputError(
    `${join(folder, MANIFEST)}: the manifest is damaged (its checksum is wrong). Copy or make the ${kind} again. To keep an edit of your own, delete its "checksum" field.`,
  );
}

export async function writeManifest(folder: string, kind: FolderKind, body: object): Promise<void> {
  const header = { format: `ragproof-${kind}`, formatVersion: FORMAT_VERSION };
  // Spread twice: the header comes first in the file, and a body cannot override it.
  const manifest = { ...header, ...body, ...header };
  // A run's manifest needs none: a changed value there is named as a changed setting.
  const checksum = kind === 'run' ? undefined : checksumOf(manifest);
  await writeWhole(join(folder, MANIFEST), `${JSON.stringify({ ...manifest, checksum }, null, 2)}\n`);
}

/** It is there while a job writes in the folder. Until a manifest exists, it marks the half-made folder as ours. */
function markerOf(kind: FolderKind): string {
  return `.ragproof-${kind}`;
}

/** For a folder with no manifest: whether a job is making it, or was stopped while it did. */
export function isUnfinished(folder: string, kind: FolderKind): boolean {
  return existsSync(join(folder, markerOf(kind)));
}

/** Whether the folder holds a lock, a marker, checkpoints or a half-written file. */
export async function hasWorkingFiles(folder: string): Promise<boolean> {
  return (await readdir(folder).catch(() => [])).some((name) => name.startsWith('.ragproof-'));
}

/** For a damaged folder in ragproof's own cache: leaves it as a half-made one, which can be claimed. */
export async function discardManifest(folder: string, kind: FolderKind): Promise<void> {
  try {
    await mkdir(folder, { recursive: true });
    await writeFile(join(folder, markerOf(kind)), '');
    await rm(join(folder, MANIFEST), { force: true });
  } catch (error) {
    throw fileError(error, folder, kind);
  }
}

/** As deep as a run's images lie. */
const SWEPT_DEPTH = 2;

/** Removes the writes that a kill cut short. A folder within that has a lock of its own is left to its holder. */
async function sweep(folder: string, depth = 0): Promise<void> {
  const found = await readdir(folder, { withFileTypes: true }).catch(() => []);
  if (depth > 0 && found.some(({ name }) => isLock(name))) return;
  for (const entry of found) {
    if (isUnfinishedWrite(entry.name)) await rm(join(folder, entry.name), { force: true });
    else if (entry.isDirectory() && depth < SWEPT_DEPTH) await sweep(join(folder, entry.name), depth + 1);
  }
}

const RETRY_MS = 500;

async function waitForLock(folder: string, { signal, onNotice }: TaskOptions): Promise<Lock> {
  for (let attempt = 0; ; attempt++) {
    try {
      return await lockFolder(folder);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
    }
    if (attempt === 0) onNotice?.(`Waiting for another ragproof job to finish with ${folder}.`);
    await setTimeout(RETRY_MS);
    signal?.throwIfAborted();
  }
}

/**
 * Makes and locks a folder to write in. It must be new, empty, or already a ragproof folder of this kind. One that
 * another job holds is an error, unless the caller is `waiting`.
 */
export async function claimFolder(folder: string, kind: FolderKind, waiting?: TaskOptions): Promise<Lock> {
  const marker = markerOf(kind);
  const contents = async () => (await readdir(folder)).filter((name) => !CLUTTER.has(name) && !isLock(name));
  let lock: Lock | undefined;

  async function release(): Promise<void> {
    const held = lock;
    lock = undefined;
    if (held === undefined) return;
    const names = await contents().catch((): string[] => []);
    if (names.length === 1 || names.includes(MANIFEST)) await rm(join(folder, marker), { force: true });
    await held.release();
  }

  try {
    await mkdir(folder, { recursive: true });
    const names = await contents();
    const hasManifest = (await findManifest(folder, kind)) !== undefined;
    if (!hasManifest && names.length > 0 && !names.includes(marker)) {
      throw new InputError(
        `${folder}: this folder is not empty and is not a ragproof ${kind}, so nothing was written. Name a new or empty folder.`,
      );
    }
    lock = await (waiting ? waitForLock(folder, waiting) : lockFolder(folder));
    await writeFile(join(folder, marker), '');
    await sweep(folder);
  } catch (error) {
    await lock?.release();
    waiting?.signal?.throwIfAborted();
    throw error instanceof InputError ? error : fileError(error, folder, kind);
  }
  return { release };
}
