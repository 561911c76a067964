import { stat } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { codeOf } from '../base/errors.js';
import type { Fields } from './fields.js';
import { quoted } from './problems.js';

/** The absolute path of an image that a record of `file` names. A missing image is noted on the record. */
export async function findImage(written: string, record: Fields, file: string): Promise<string> {
  if (/^(https?:\/\/|s3:\/\/|gs:\/\/|data:)/i.test(written)) {
    record.complain(`image ${quoted(written)} is a URL. Download it, and give the file's path.`);
    return written;
  }
  const forward = written.replaceAll('\\', '/');
  // Windows writes backslashes, and macOS may spell an accent in a file's name otherwise than the list does.
  let denied = false;
  for (const spelling of new Set([written, forward, forward.normalize('NFC'), forward.normalize('NFD')])) {
    const path = resolve(dirname(file), spelling);
    try {
      if ((await stat(path)).isFile()) return path;
    } catch (error) {
      denied ||= codeOf(error) === 'EACCES';
    }
  }
  const path = resolve(dirname(file), forward);
  const folder = JSON.stringify(dirname(path)).slice(1, -1);
  record.complain(
    denied
      ? `image ${quoted(written)} cannot be reached (no permission for ${folder}). Change the folder's permissions.`
      : `image ${quoted(written)} not found (looked in ${folder}). Give its path from this file's folder.`,
  );
  return path;
}
