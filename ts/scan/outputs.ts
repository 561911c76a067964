/** A scan's masked images and its sheet. It replaces or deletes only files that a scan wrote. */
import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { lstat, rm } from 'node:fs/promises';
import { basename } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { badArgument, codeOf, fileError, InputError } from '../base/errors.js';
import { encodePng } from '../image/encode.js';
import type { RawImage } from '../image/picture.js';
import { pngChunk } from '../image/png-chunks.js';
import { SHEET_LABEL } from '../report/sheet/page.js';
import { writeWhole } from '../store/write.js';
import { folded } from './places.js';

/**
 * A private chunk before a masked image's end, with a digest of its name and of the bytes before it. So a file that was
 * edited or renamed is the user's. A list kept in the folder could fall out of step with it after a kill.
 */
const SEAL = 'rgPF';
const END = pngChunk('IEND', Buffer.alloc(0));
const SEALED_END_BYTES = 12 + 32 + END.length;
/** The sheet's label follows its style sheet. */
const SHEET_HEAD_BYTES = 1 << 16;

async function sealedEnd(path: string, body: Iterable<Uint8Array> | AsyncIterable<Uint8Array>): Promise<Buffer> {
  const hash = createHash('sha256').update(`${folded(basename(path))}/`);
  for await (const piece of body) hash.update(piece);
  return Buffer.concat([pngChunk(SEAL, hash.digest()), END]);
}

async function isSealed(path: string, size: number): Promise<boolean> {
  const start = size - SEALED_END_BYTES;
  if (start <= 0) return false;
  const end = await buffer(createReadStream(path, { start }));
  return end.includes(SEAL) && end.equals(await sealedEnd(path, createReadStream(path, { end: start - 1 })));
}

/** An empty file, as `mktemp` leaves, has nothing to lose. */
async function isSheet(path: string, size: number): Promise<boolean> {
  const head = String(await buffer(createReadStream(path, { end: SHEET_HEAD_BYTES })));
  return size === 0 || (head.startsWith('<!doctype html>') && head.includes(String(SHEET_LABEL)));
}

async function ownerOf(path: string, isOwn: typeof isSealed, what: string): Promise<'none' | 'scan' | 'user'> {
  try {
    const found = await lstat(path);
    return found.isFile() && (await isOwn(path, found.size)) ? 'scan' : 'user';
  } catch (error) {
    if (['ENOENT', 'ENOTDIR'].includes(codeOf(error) ?? '')) return 'none';
    throw fileError(error, path, what);
  }
}

export async function isMaskedImage(path: string): Promise<boolean> {
  return (await ownerOf(path, isSealed, 'masked image').catch(() => 'user')) === 'scan';
}

export async function checkMaskPath(path: string): Promise<void> {
  if ((await ownerOf(path, isSealed, 'masked image')) !== 'user') return;
  throw new InputError(
    `${path}: a masked image would replace this, which no scan wrote or which has changed since. Move it, or name another folder for --mask-to.`,
  );
}

/** The path is checked again, since a scan can take hours. */
export async function writeMasked(path: string, picture: RawImage): Promise<void> {
  const body = (await encodePng(picture)).subarray(0, -END.length);
  await checkMaskPath(path);
  await writeWhole(path, [body, await sealedEnd(path, [body])]);
}

/** Deletes what an earlier scan wrote there, if anything. */
export async function withdrawMasked(path: string): Promise<void> {
  if (!(await isMaskedImage(path))) return;
  await rm(path, { force: true }).catch((error: unknown) => Promise.reject(fileError(error, path, 'masked image')));
}

export async function checkReport(path: string): Promise<void> {
  if (!/\.html?$/i.test(path)) throw badArgument('report', 'a name that ends in .html', path);
  if ((await lstat(path).catch(() => undefined))?.isDirectory()) {
    throw new InputError(`${path}: this is a folder, but the report must be a file. Name a file.`);
  }
  if ((await ownerOf(path, isSheet, 'report')) !== 'user') return;
  throw new InputError(
    `${path}: the report would replace this, which is not a scan's sheet. Move it, or name another file for --report.`,
  );
}
