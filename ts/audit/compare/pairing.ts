/** Which queries two runs have in common. */

import { join } from 'node:path';
import { InputError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import { decodeImage } from '../../image/decode.js';
import type { Comparison } from '../../report/comparison.js';
import { sha256File } from '../../store/checksum.js';
import { CLEAN, imagePath } from '../records.js';
import { type StoredRun, sameQueryFile } from './stored-run.js';

/** By the saved clean images. An encoder's other version writes the same pixels as other bytes. */
async function sameSavedPixels(id: string, a: StoredRun, b: StoredRun): Promise<boolean> {
  const [first, second] = [join(a.folder, imagePath(id, CLEAN)), join(b.folder, imagePath(id, CLEAN))];
  if ((await sha256File(first)) === (await sha256File(second))) return true;
  const [x, y] = await Promise.all([decodeImage(first), decodeImage(second)]);
  return x.width === y.width && Buffer.compare(x.data, y.data) === 0;
}

async function isSame(id: string, a: StoredRun, b: StoredRun): Promise<boolean> {
  if (sameQueryFile(a, b)) return true;
  const [first, second] = [a.audited.get(id), b.audited.get(id)];
  if (first?.question !== second?.question) return false;
  if (first?.imageSha256 === second?.imageSha256) return true;
  return sameSavedPixels(id, a, b).catch((error: unknown) => {
    // A run is often kept without its images, and then the digests have the last word.
    if (error instanceof InputError) return false;
    throw error;
  });
}

/** The ids of the queries with the same image and question in both runs, and a count of each kind. */
export async function pairQueries(
  a: StoredRun,
  b: StoredRun,
  { signal, onProgress }: TaskOptions,
): Promise<{ ids: string[]; counts: Comparison['queries'] }> {
  const inB = new Set(b.ids);
  const shared = a.ids.filter((id) => inB.has(id));
  const ids: string[] = [];
  for (const [place, id] of shared.entries()) {
    signal?.throwIfAborted();
    if (await isSame(id, a, b)) ids.push(id);
    onProgress?.({ label: 'Matching queries', done: place + 1, total: shared.length, unit: 'queries' });
  }
  if (ids.length === 0) {
    const cause = shared.length === 0 ? 'no id is in both' : 'each id that is in both has another image or question';
    throw new InputError(
      `${a.folder} and ${b.folder} have no query in common: ${cause}. Audit the same queries in both.`,
    );
  }
  const [onlyInA, onlyInB] = [a.ids.length - shared.length, b.ids.length - shared.length];
  return { ids, counts: { paired: ids.length, onlyInA, onlyInB, altered: shared.length - ids.length } };
}
