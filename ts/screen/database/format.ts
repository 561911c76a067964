/** A patch database's manifest and files. docs/patch-database.md describes them. */
import { subtle } from 'node:crypto';
import { readdir, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { codeOf, fileError, InputError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import { claimFolder, readManifest, writeManifest } from '../../store/manifest.js';
import { isUnfinishedWrite, writeWhole } from '../../store/write.js';
import { DISTANCES, METHODS, type MethodName } from '../method.js';

/** Each kind of file has a folder, and an extension. */
const KINDS = {
  patches: 'png',
  photos: 'jpg',
  examples: 'json',
  digests: 'txt',
  statistics: 'bin',
  vectors: 'f16',
  links: 'i32',
  graphs: 'usearch',
} as const;

const PART_NAME = new RegExp(
  `^(${Object.entries(KINDS)
    .map(([kind, extension]) => `${kind}/[0-9a-f]{16}\\.${extension}`)
    .join('|')})$`,
);
const PART = z.object({ name: z.string().regex(PART_NAME), sha256: z.string() });
const count = z.int().positive();

const THRESHOLD = z.object({
  threshold: z.number(),
  falsePositiveRate: z.number().nullable(),
  cleanImages: z.int().nonnegative(),
  patches: z.int().nonnegative(),
  provisional: z.boolean().optional(),
  /** Of the photos that set it. */
  digests: PART,
});

/** Drift's, for one retriever. */
export const NOISE_THRESHOLD = z.object({
  /** Its name then. The fingerprint is what identifies it. */
  retriever: z.string(),
  fingerprint: z.string(),
  /** What was done to each picture. */
  change: z.string(),
  threshold: z.number().positive(),
  falsePositiveRate: z.number(),
  cleanImages: count,
});

/** The entries that one `build` or `add` made. */
const BATCH = z.object({ entries: count, vectors: PART, links: PART });

const STORE = z.object({
  dimensions: count,
  batches: z.array(BATCH).min(1),
  graph: PART.optional(),
  thresholds: z.partialRecord(z.enum(DISTANCES), THRESHOLD),
});

const RECIPE = z.object({
  photosPerPatch: count,
  placements: count,
  sizes: z.tuple([count, count]),
  grid: count,
  cover: z.number().optional(),
  seed: z.int(),
});

const MANIFEST = z.object({
  encoder: z.object({ name: z.string(), fingerprint: z.string(), preprocessing: z.unknown() }),
  recipe: RECIPE,
  methods: z.partialRecord(z.enum(METHODS), STORE).refine((held) => Object.keys(held).length > 0, 'there is none'),
  noise: z.array(NOISE_THRESHOLD).optional(),
  statistics: PART.optional(),
  examples: PART.optional(),
  /** Of the photos that were stored, or that the statistics were measured on. */
  digests: PART,
  photos: z.array(PART).min(1),
  patches: z.array(z.object({ name: z.string(), family: z.string(), examples: count, digest: z.string(), file: PART })),
});

export type Part = z.infer<typeof PART>;
export type Threshold = z.infer<typeof THRESHOLD>;
export type NoiseThreshold = z.infer<typeof NOISE_THRESHOLD>;
/** What a database holds for one method. */
export type Store = z.infer<typeof STORE>;
/** How a patch's examples and entries are made. `add` follows it too. */
export type Recipe = z.infer<typeof RECIPE>;
export type Manifest = z.infer<typeof MANIFEST>;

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

export async function readDatabase(folder: string): Promise<Database> {
  const database = await findDatabase(folder);
  if (database) return database;
  throw new InputError(
    `${folder}: no patch database found here. Check the path, or make one with "ragproof patches build".`,
  );
}

async function checksum(bytes: Uint8Array): Promise<string> {
  return Buffer.from(await subtle.digest('SHA-256', bytes as Uint8Array<ArrayBuffer>)).toString('hex');
}

/** Names the file for its content, so that the old database stays whole until the manifest is replaced. */
export async function writePart(folder: string, kind: keyof typeof KINDS, bytes: Uint8Array): Promise<Part> {
  const sha256 = await checksum(bytes);
  const name = `${kind}/${sha256.slice(0, 16)}.${KINDS[kind]}`;
  await writeWhole(join(folder, name), bytes);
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
  if ((await checksum(bytes)) === part.sha256) return bytes;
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
      if (isUnfinishedWrite(file) || (PART_NAME.test(name) && !listed.has(name))) await rm(join(folder, name));
    }
  }
}

/**
 * Locks the folder while `make` writes files into it, and then replaces its manifest with the one that `make` gives.
 * If another job holds the lock, that is an error, unless the caller is `waiting`.
 */
export async function rewrite(folder: string, make: () => Promise<Manifest>, waiting?: TaskOptions): Promise<Database> {
  const claim = await claimFolder(folder, 'database', waiting);
  try {
    const manifest = MANIFEST.parse(await make());
    await writeManifest(folder, 'database', manifest);
    await removeUnlistedParts(folder, manifest);
    return { folder, manifest };
  } finally {
    await claim.release();
  }
}
