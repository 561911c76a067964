/** An index folder's manifest and files. docs/formats.md describes them. */
import { createHash } from 'node:crypto';
import { readdir, rename, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { fileError, InputError } from '../base/errors.js';
import { PRECISIONS } from '../models/encoder.js';
import { sha256File } from '../store/checksum.js';
import { isUnfinished, readManifest } from '../store/manifest.js';
import { writeWhole } from '../store/write.js';
import { FUSIONS } from './fusion.js';

const PART_NAME = /^(entries|text|image|fused|graph)-([0-9a-f]{12}|new)\.(jsonl|f32|usearch)$/;
const PART = z.object({ name: z.string().regex(PART_NAME), sha256: z.string() });

const MANIFEST = z.object({
  model: z.object({
    name: z.string(),
    fingerprint: z.string(),
    /** The earliest indexes lack it. */
    tokenizer: z.string().optional(),
    preprocessing: z.unknown(),
  }),
  /** A digest of the entries and their image files. */
  corpus: z.string(),
  entries: z.int().positive(),
  images: z.int().nonnegative(),
  cutTexts: z.int().nonnegative(),
  dimensions: z.int().positive(),
  precision: z.enum(PRECISIONS),
  fusion: z.enum(FUSIONS),
  textWeight: z.number(),
  files: z.object({
    entries: PART,
    text: PART,
    image: PART.optional(),
    fused: PART.optional(),
    graph: PART.optional(),
  }),
});

export type Part = z.infer<typeof PART>;
export type IndexManifest = z.infer<typeof MANIFEST>;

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
  const sha256 = hash.digest('hex');
  const name = file.replace('.', `-${sha256.slice(0, 12)}.`);
  await rename(unnamed, join(folder, name)).catch((error: unknown) =>
    Promise.reject(fileError(error, folder, 'index')),
  );
  return { name, sha256 };
}

export async function removeUnlistedParts(folder: string, manifest: IndexManifest): Promise<void> {
  const listed = new Set(Object.values(manifest.files).map((part) => part?.name));
  for (const name of await readdir(folder)) {
    if (PART_NAME.test(name) && !listed.has(name)) await rm(join(folder, name));
  }
}

export async function isSoundPart(folder: string, part: Part): Promise<boolean> {
  return (await sha256File(join(folder, part.name)).catch(() => undefined)) === part.sha256;
}

/** The file's path, once its checksum, and its size if one is given, have been found right. */
export async function verifiedPart(folder: string, part: Part, bytes?: number): Promise<string> {
  const path = join(folder, part.name);
  const size = (await stat(path).catch(() => undefined))?.size;
  if (size !== undefined && size === (bytes ?? size) && (await sha256File(path)) === part.sha256) return path;
  const fault = size === undefined ? 'is missing' : 'does not match the manifest';
  throw new InputError(`${path}: the index is damaged (this file ${fault}). Make it again with "ragproof index".`);
}
