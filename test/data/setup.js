import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { DEFAULT_LIMITS, setLimits } from '../../dist/base/limits.js';
import { fixture, scratch } from '../helpers/files.js';

/** Writes files in a new folder. Gives paths within it. */
export function tree(files) {
  const root = scratch();
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), content);
  }
  return (name = '') => join(root, name);
}

/** One file, beside an `img/a.png`. */
export const fileOf = (name, content) => tree({ [name]: content, 'img/a.png': '' })(name);

export const parquet = (name) => readFileSync(fixture('parquet', `${name}.parquet`));

export const refuses = (t, reading, message) => t.throwsAsync(reading, { name: 'InputError', message });

/** For serial tests only. */
export function limitTo(t, changes) {
  setLimits(changes);
  t.teardown(() => setLimits(DEFAULT_LIMITS));
}

/** What a reader gives, and its notices. */
export async function heard(read, path, options) {
  const notices = [];
  const records = await read(path, { ...options, onNotice: (notice) => notices.push(notice) });
  return { records, notices };
}
