/** A guard's folder. docs/formats.md describes it. */

import { readdir, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { at, range } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { PRECISIONS } from '../models/tower.js';
import { writePart } from '../rag/folder/format.js';
import { FUSIONS } from '../rag/fusion.js';
import { sha256Large } from '../store/checksum.js';
import { readManifest, writeManifest } from '../store/manifest.js';
import { parseStored } from '../store/text.js';
import type { Bank } from './bank.js';
import type { Top } from './survey.js';

const PART_NAME = /^(bank|searches|entries)-([0-9a-f]{12}|new)\.(f32|json)$/;
const PART = z.object({ name: z.string().regex(PART_NAME), sha256: z.string() });
const COUNT = z.int().positive();

const MANIFEST = z.object({
  model: z.object({ name: z.string(), commit: z.string().optional(), fingerprint: z.string(), tokenizer: z.string() }),
  dimensions: COUNT,
  /** How the index makes an entry's vector. */
  precision: z.enum(PRECISIONS),
  fusion: z.enum(FUSIONS),
  textWeight: z.number(),
  /** `name` is a folder, or a store's address with no secret. */
  index: z.object({ name: z.string(), isFolder: z.boolean(), corpus: z.string(), entries: COUNT }),
  k: COUNT,
  searches: COUNT,
  effective: COUNT,
  tries: COUNT,
  confidence: z.number().gt(0).lt(1),
  limits: z.object({ entry: z.int().nonnegative(), seller: z.int().nonnegative().optional() }),
  /** The field that names an entry's seller. */
  by: z.string().optional(),
  files: z.object({ bank: PART, searches: PART, entries: PART }),
});
export type GuardManifest = Omit<z.infer<typeof MANIFEST>, 'files'>;

const SEARCHES = z.array(
  z.object({
    id: z.string(),
    question: z.string(),
    image: z.string(),
    key: z.string(),
    top: z.array(z.tuple([z.string(), z.number()])),
  }),
);
const ENTRIES = z.array(z.object({ id: z.string(), fields: z.record(z.string(), z.string()).optional() }));

export interface StoredGuard {
  readonly manifest: GuardManifest;
  readonly bank: Bank;
  readonly tops: readonly Top[];
  /** Those in the tops, for their sellers. */
  readonly entries: readonly { readonly id: string; readonly fields?: Readonly<Record<string, string>> | undefined }[];
}

/** The folder must be claimed. The old guard stays whole until the manifest is replaced. */
export async function writeGuard(folder: string, { manifest, bank, tops, entries }: StoredGuard): Promise<void> {
  const searches = bank.searches.map((search, place) => ({ ...search, top: at(tops, place) }));
  const files = {
    bank: await writePart(
      folder,
      'bank.f32',
      bank.vectors.map((vector) => new Uint8Array(vector.buffer, vector.byteOffset, vector.byteLength)),
    ),
    searches: await writePart(folder, 'searches.json', [JSON.stringify(searches)]),
    entries: await writePart(folder, 'entries.json', [JSON.stringify(entries)]),
  };
  await writeManifest(folder, 'guard', { ...manifest, files });
  const listed = Object.values(files).map(({ name }) => name);
  for (const name of await readdir(folder))
    if (PART_NAME.test(name) && !listed.includes(name)) await rm(join(folder, name));
}

export async function readGuard(folder: string): Promise<StoredGuard> {
  const found = await readManifest(folder, 'guard', MANIFEST);
  if (!found)
    throw new InputError(`${folder}: no guard found here. Check the path, or make one with "ragproof guard build".`);
  const { files, ...manifest } = found;
  const damaged = (name: string) => (fault: string) =>
    new InputError(
      `${join(folder, name)}: the guard is damaged (${fault}). Make it again with "ragproof guard build".`,
    );
  async function read({ name, sha256 }: z.infer<typeof PART>): Promise<Buffer> {
    const bytes = await readFile(join(folder, name)).catch(() => undefined);
    if (bytes && (await sha256Large(bytes)) === sha256) return bytes;
    throw damaged(name)(bytes ? 'this file does not match the manifest' : 'this file is missing');
  }
  const searches = parseStored(String(await read(files.searches)), SEARCHES, damaged(files.searches.name));
  const values = new Float32Array(new Uint8Array(await read(files.bank)).buffer);
  const { dimensions } = manifest;
  if (searches.length !== manifest.searches || values.length !== searches.length * dimensions)
    throw damaged(files.bank.name)('it has another number of searches than the manifest');
  return {
    manifest,
    bank: {
      searches,
      vectors: range(searches.length).map((row) => values.subarray(row * dimensions, (row + 1) * dimensions)),
    },
    tops: searches.map(({ top }) => top),
    entries: parseStored(String(await read(files.entries)), ENTRIES, damaged(files.entries.name)),
  };
}
