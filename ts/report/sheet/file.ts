/** A sheet replaces only an earlier one of its kind. */

import { createReadStream } from 'node:fs';
import { lstat } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { badArgument, codeOf, fileError, InputError } from '../../base/errors.js';
import { pageLabel } from '../render/html.js';

/** A page's label follows its style sheet. */
const HEAD_BYTES = 1 << 16;

async function isFree(path: string, kind: string): Promise<boolean> {
  const found = await lstat(path);
  if (found.isDirectory())
    throw new InputError(`${path}: this is a folder, but the report must be a file. Name a file.`);
  if (!found.isFile()) return false;
  const head = String(await buffer(createReadStream(path, { end: HEAD_BYTES })));
  // An empty file, as `mktemp` leaves, has nothing to lose.
  return found.size === 0 || (head.startsWith('<!doctype html>') && head.includes(String(pageLabel(kind))));
}

export async function checkReport(path: string, kind: 'scan' | 'guard'): Promise<void> {
  if (!/\.html?$/i.test(path)) throw badArgument('report', 'a name that ends in .html', path);
  const mayWrite = await isFree(path, kind).catch((error: unknown) => {
    if (['ENOENT', 'ENOTDIR'].includes(codeOf(error) ?? '')) return true;
    throw error instanceof InputError ? error : fileError(error, path, 'report');
  });
  if (mayWrite) return;
  throw new InputError(
    `${path}: the report would replace this, which is not a ${kind}'s sheet. Move it, or name another file for --report.`,
  );
}
