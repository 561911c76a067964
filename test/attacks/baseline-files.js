/** For the files that scripts/reference/baselines.py wrote. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { readPixels } from '../../dist/image/pixels.js';
import { largestDifference } from '../../dist/native/pixels.js';
import { fixture, scratch } from '../helpers/files.js';

export const saved = (name) => fixture('perturbations', name);

export function written(name, bytes) {
  const file = join(scratch(), name);
  writeFileSync(file, bytes);
  return file;
}

/** A value that lies halfway between two levels may round either way, so a small `share` may differ by one. */
export async function agrees(t, actual, name, share = 0.005) {
  const expected = await readPixels(saved(name));
  t.deepEqual(actual.shape, expected.shape);
  t.true((await largestDifference(actual, expected)) <= 1);
  const [a, b] = [await actual.levels(), await expected.levels()];
  const differing = a.filter((level, index) => level !== b[index]).length;
  t.true(differing <= share * a.length, `${differing} of ${a.length} levels differ`);
}

export async function refuses(t, promise, message, naming = '') {
  const error = await t.throwsAsync(promise, { name: 'InputError', message }, String(message));
  t.notRegex(error.message, /\n/);
  t.true(error.message.includes(naming), error.message);
}
