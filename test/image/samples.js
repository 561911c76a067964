/** The files of test/fixtures/formats, and ways to spoil them. */
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fixture, scratch } from '../helpers/files.js';

export const sample = (name) => fixture('formats', name);
export const bytesOf = (name) => readFileSync(sample(name));
export const EXPECTED = JSON.parse(bytesOf('expected.json'));
export const NAMES = Object.keys(EXPECTED);

export function written(name, bytes) {
  const path = join(scratch(), name);
  writeFileSync(path, bytes);
  return path;
}

/** Asserts one line, with no control characters, that starts with the file's name. */
export async function refuses(t, work, message, file, label) {
  const error = await t.throwsAsync(work, { name: 'InputError', message }, label);
  t.true(error.message.startsWith(file) && !/\p{Cc}/u.test(error.message), error.message);
}
