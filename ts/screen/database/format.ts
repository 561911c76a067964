/** Reads and writes a patch database's manifest and files. */
import { readdir, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { codeOf, fileError, InputError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import { dropCheckpoints, hasCheckpoints } from '../../store/checkpoints.js';
import { sha256Large } from '../../store/checksum.js';
import { claimFolder, isUnfinished, readManifest, writeManifest } from '../../store/manifest.js';
import { writeWhole } from '../../store/write.js';
import { METHODS, type MethodName } from '../method.js';
import { KINDS, MANIFEST, type Manifest, PART_NAME, type Part, type Store } from './schema.js';

export * from './schema.js';

/** The files are in the folder. The manifest may not be there yet. */
export interface Database {
  readonly folder: string;
  readonly manifest: Manifest;
}

export function methodsOf({ methods }: Manifest): MethodName[] {
  return METHODS.filter((method) => methods[method]);
}

export function storeOf({ folder, manifest }: Database, method: MethodName): Store {
  const store = manifest.methods[method];
  if (store) return store;
  throw new InputError(
    `${folder}: this database lacks the ${method} method. Use --method ${methodsOf(manifest).join(' or ')}, or build it again with --method ${METHODS}.`,
  );
}

export async function findDatabase(folder: string): Promise<Database | undefined> {
  const manifest = await readManifest(folder, 'database', MANIFEST);
  return manifest && { folder, manifest };
}

function unfinished(folder: string): InputError {
  const command = hasCheckpoints(folder) ? 'the same "ragproof patches build" command' : 'the command that began it';
  return new InputError(
    `${folder}: this patch database is unfinished. Wait for the job that is making it, or run ${command} again to finish it.`,
  );
}

export async function readDatabase(folder: string): Promise<Database> {
  const database = await findDatabase(folder);
  if (database) return database;
  if (isUnfinished(folder, 'database')) throw unfinished(folder);
  throw new InputError(
    `${folder}: no patch database found here. Check the path, or make one with "ragproof patches build".`,
  );
}

/** Names the file for its content, so that the old database stays whole until the manifest is replaced. */
export async function writePart(folder: string, kind: keyof typeof KINDS, bytes: Uint8Array): Promise<Part> {
  const sha256 = await sha256Large(bytes);
  const name = `${kind}/${sha256.slice(0, 16)}.${KINDS[kind]}`;
  // A resumed job finds most of its files there, and may have little room.
  const held = await readFile(join(folder, name)).catch(() => undefined);
  if (!held?.equals(bytes)) await writeWhole(join(folder, name), bytes);
  return { name, sha256 };
}

export function damaged(path: string, fault: string): InputError {
  return new InputError(`${path}: the patch database is damaged (${fault}). Copy or build it again.`);
}

/** The file's bytes, once their checksum has been found right. */
export async function readPart(folder: string, part: Part): Promise<Buffer> {
  const path = join(folder, part.name);
  const bytes = await readFile(path).catch((error: unknown) => {
    throw codeOf(error) === 'ENOENT' ? damaged(path, 'this file is missing') : fileError(error, path, 'database file');
  });
  if ((await sha256Large(bytes)) === part.sha256) return bytes;
  throw damaged(path, 'this file does not match the manifest');
}

/** With no line end, which Git on Windows would rewrite. */
export function writeDigests(folder: string, digests: Iterable<string>): Promise<Part> {
  return writePart(folder, 'digests', Buffer.from([...new Set(digests)].sort().join(' ')));
}

export async function readDigests(folder: string, part: Part): Promise<string[]> {
  return (await readPart(folder, part)).toString().split(' ').filter(Boolean);
}

export function partsOf({ methods, statistics, examples, digests, photos, patches }: Manifest): Part[] {
  const stored = Object.values(methods).flatMap(({ batches, graph, thresholds }) => [
    ...batches.flatMap(({ vectors, links }) => [vectors, links]),
    ...Object.values(thresholds).map((threshold) => threshold.digests),
    graph,
  ]);
  return [statistics, examples, digests, ...photos, ...patches.map(({ file }) => file), ...stored].filter(
    (part) => part !== undefined,
  );
}

async function removeUnlistedParts(folder: string, manifest: Manifest): Promise<void> {
  const listed = new Set(partsOf(manifest).map(({ name }) => name));
  for (const kind of Object.keys(KINDS)) {
    for (const file of await readdir(join(folder, kind)).catch(() => [])) {
      const name = `${kind}/${file}`;
      if (PART_NAME.test(name) && !listed.has(name)) await rm(join(folder, name));
    }
  }
}

type Make = () => Promise<Manifest>;

async function replace(
  folder: string,
  make: Make,
  after?: () => Promise<void>,
  waiting?: TaskOptions,
): Promise<Database> {
  const claim = await claimFolder(folder, 'database', waiting);
  try {
    const manifest = MANIFEST.parse(await make());
    await writeManifest(folder, 'database', manifest);
    await removeUnlistedParts(folder, manifest);
    await after?.();
    return { folder, manifest };
  } finally {
    await claim.release();
  }
}

/**
 * Locks the folder while `make` writes files into it, and then replaces its manifest with the one that `make` gives.
 * The checkpoints of an unfinished build stay, and if the folder holds nothing else, that is an error.
 */
export function rewrite(folder: string, make: Make): Promise<Database> {
  return replace(folder, async () => {
    if (hasCheckpoints(folder) && !(await findDatabase(folder))) throw unfinished(folder);
    return make();
  });
}

/** The same for a build, whose checkpoints it ends. A folder in use is an error, unless the caller is `waiting`. */
export function rebuild(folder: string, make: Make, waiting?: TaskOptions): Promise<Database> {
  return replace(folder, make, () => dropCheckpoints(folder), waiting);
}
