/** A file that a flag names replaces only an earlier one of its kind. */

import { createReadStream } from 'node:fs';
import { lstat } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { badArgument, codeOf, fileError, InputError } from '../../base/errors.js';
import { writeWhole } from '../../store/write.js';
import { pageLabel } from '../render/html.js';
import { type Check, JUNIT_START, toJunit, unfinished } from '../render/junit.js';

/** A page's label follows its style sheet. */
const HEAD_BYTES = 1 << 16;

async function isFree(path: string, isOurs: (head: string) => boolean): Promise<boolean> {
  const found = await lstat(path);
  if (found.isDirectory())
    throw new InputError(`${path}: this is a folder, but the report must be a file. Name a file.`);
  if (!found.isFile()) return false;
  // An empty file, as `mktemp` leaves, has nothing to lose.
  return found.size === 0 || isOurs(String(await buffer(createReadStream(path, { end: HEAD_BYTES }))));
}

async function checkFree(path: string, flag: string, what: string, isOurs: (head: string) => boolean): Promise<void> {
  const mayWrite = await isFree(path, isOurs).catch((error: unknown) => {
    if (['ENOENT', 'ENOTDIR'].includes(codeOf(error) ?? '')) return true;
    throw error instanceof InputError ? error : fileError(error, path, 'report');
  });
  if (mayWrite) return;
  throw new InputError(
    `${path}: the report would replace this, which is not ${what}. Move it, or name another file for ${flag}.`,
  );
}

export async function checkReport(path: string, kind: 'scan' | 'guard'): Promise<void> {
  if (!/\.html?$/i.test(path)) throw badArgument('report', 'a name that ends in .html', path);
  await checkFree(
    path,
    '--report',
    `a ${kind}'s sheet`,
    (head) => head.startsWith('<!doctype html>') && head.includes(String(pageLabel(kind))),
  );
}

/** Gives the function that writes the verdicts there. Until then the file says that there are none, so that no earlier pass stands. */
export async function junitAt(path: string, command: string): Promise<(checks: readonly Check[]) => Promise<void>> {
  if (!/\.xml$/i.test(path)) throw badArgument('junit', 'a name that ends in .xml', path);
  await checkFree(path, '--junit', 'JUnit XML from ragproof', (head) => head.startsWith(JUNIT_START));
  const write = (checks: readonly Check[]): Promise<void> => writeWhole(path, toJunit(command, checks));
  await write([unfinished(command)]);
  return write;
}
