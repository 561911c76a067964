/** An index folder's manifest and files. docs/formats.md describes them. */
import { createHash } from 'node:crypto';
import { readdir, rm, stat } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { z } from 'zod';
import { codeOf, fileError, InputError } from '../../base/errors.js';
import type { Encoder } from '../../models/encoder.js';
import { isIntact, noteIntact } from '../../models/hub/files.js';
import { PRECISIONS } from '../../models/tower.js';
import { sha256, sha256File } from '../../store/checksum.js';
import { isUnfinished, readManifest } from '../../store/manifest.js';
import { cacheFolder, replaceFile, writeWhole } from '../../store/write.js';
import { FUSIONS } from '../fusion.js';

const PART_NAME = /^(entries|text|image|fused|graph|codes|lookup)-([0-9a-f]{12}|new)\.(jsonl|f32|usearch|bin)$/;
const PART = z.object({ name: z.string().regex(PART_NAME), sha256: z.string() });
/** How many candidates a search of the mapped graph keeps, and the recall that was measured with that many. */
const WALK = z.object({
  effort: z
    .int()
    .positive()
    .max(2 ** 20),
  recall: z.number(),
});

const MANIFEST = z.object({
  model: z.object({
    name: z.string(),
    /** Of a model on the hub. */
    commit: z.string().optional(),
    fingerprint: z.string(),
    tokenizer: z.string(),
    preprocessing: z.unknown(),
  }),
  /** A digest of the entries and their image files. */
  corpus: z.string(),
  entries: z.int().positive(),
  images: z.int().nonnegative(),
  /** Whether some product has several images, which an audit then takes as one group. */
  grouped: z.literal(true).optional(),
  cutTexts: z.int().nonnegative(),
  dimensions: z.int().positive(),
  precision: z.enum(PRECISIONS),
  fusion: z.enum(FUSIONS),
  textWeight: z.number(),
  /** Which embeddings came from the user's files. */
  imported: z.array(z.enum(['text', 'image'])).optional(),
  walk: WALK.optional(),
  files: z.object({
    entries: PART,
    text: PART,
    image: PART.optional(),
    fused: PART.optional(),
    graph: PART.optional(),
    codes: PART.optional(),
    lookup: PART.optional(),
  }),
});

export type Part = z.infer<typeof PART>;
export type Walk = z.infer<typeof WALK>;
export type IndexManifest = z.infer<typeof MANIFEST>;

/** What a manifest records of its retriever. */
export async function modelOf(encoder: Encoder): Promise<IndexManifest['model']> {
  return {
    name: encoder.name,
    ...(encoder.commit && { commit: encoder.commit }),
    fingerprint: await encoder.fingerprint(),
    tokenizer: encoder.tokenizerDigest(),
    preprocessing: encoder.preprocessing,
  };
}

export function findIndexManifest(folder: string): Promise<IndexManifest | undefined> {
  return readManifest(folder, 'index', MANIFEST);
}

export async function readIndexManifest(folder: string): Promise<IndexManifest> {
  const manifest = await findIndexManifest(folder);
  if (manifest) return manifest;
  if (isUnfinished(folder, 'index')) {
    throw new InputError(
      `${folder}: this index is unfinished. Wait for the job that is making it, or run the same "ragproof index" command again to finish it.`,
    );
  }
  throw new InputError(`${folder}: no index found here. Check the path, or make one with "ragproof index".`);
}

/** Names the file for its content, so that a rebuild leaves the old index whole until the manifest is replaced. */
export async function writePart(
  folder: string,
  file: string,
  pieces: Iterable<string | Uint8Array> | AsyncIterable<Uint8Array>,
): Promise<Part> {
  const hash = createHash('sha256');
  async function* hashed(): AsyncIterable<string | Uint8Array> {
    for await (const piece of pieces) {
      hash.update(piece);
      yield piece;
    }
  }
  const unnamed = join(folder, file.replace('.', '-new.'));
  await writeWhole(unnamed, hashed());
  const digest = hash.digest('hex');
  const name = file.replace('.', `-${digest.slice(0, 12)}.`);
  const part = { name, sha256: digest };
  // Windows cannot replace a file that a reader has open, and one with this content need not be replaced.
  const placed = (await isSoundPart(folder, part)) ? rm(unnamed) : replaceFile(unnamed, join(folder, name));
  await placed.catch((error: unknown) => Promise.reject(fileError(error, folder, 'index')));
  return part;
}

export async function removeUnlistedParts(folder: string, manifest: IndexManifest): Promise<void> {
  const listed = new Set(Object.values(manifest.files).map((part) => part?.name));
  for (const name of await readdir(folder)) {
    if (!PART_NAME.test(name) || listed.has(name)) continue;
    await rm(join(folder, name)).catch((error: unknown) => {
      // Windows keeps a file that another process has mapped. The next build removes it.
      if (!['EBUSY', 'EPERM'].includes(codeOf(error) ?? '')) throw error;
    });
  }
}

export async function isSoundPart(folder: string, part: Part): Promise<boolean> {
  return (await sha256File(join(folder, part.name)).catch(() => undefined)) === part.sha256;
}

export function damagedPart(path: string, fault: string): InputError {
  return new InputError(`${path}: the index is damaged (this file ${fault}). Make it again with "ragproof index".`);
}

async function checkedPart(path: string, bytes: number | undefined, matches: () => Promise<boolean>): Promise<string> {
  const size = (await stat(path).catch(() => undefined))?.size;
  if (size !== undefined && size === (bytes ?? size) && (await matches())) return path;
  throw damagedPart(path, size === undefined ? 'is missing' : 'does not match the manifest');
}

/** The file's path, once its checksum, and its size if one is given, have been found right. */
export function verifiedPart(folder: string, part: Part, bytes?: number): Promise<string> {
  const path = join(folder, part.name);
  return checkedPart(path, bytes, async () => (await sha256File(path)) === part.sha256);
}

/** In the cache, since reading an index must not write in it. */
function notesFor(folder: string): string {
  return join(cacheFolder(), 'indexes', sha256(resolve(folder)).slice(0, 16));
}

/** As `verifiedPart`, but a large file that has not changed since its last check is not hashed again. */
export function notedPart(folder: string, part: Part, bytes?: number): Promise<string> {
  const path = join(folder, part.name);
  return checkedPart(path, bytes, () => isIntact(path, part.sha256, notesFor(folder), {}));
}

/** For files that were hashed as they were written. */
export async function noteParts(folder: string, { files }: IndexManifest): Promise<void> {
  for (const part of Object.values(files)) {
    if (part) await noteIntact(join(folder, part.name), part.sha256, notesFor(folder));
  }
}
