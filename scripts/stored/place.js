import { readdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';

/** Indexes and runs hold absolute paths. They all begin with this, whoever makes them, and the tests replace it. */
export const place = '/tmp/ragproof-stored';

/** @param {string[]} parts */
export const at = (...parts) => join(place, ...parts);

/** @param {string} file @param {object[]} records */
export const writeLines = (file, records) =>
  writeFileSync(file, records.map((record) => `${JSON.stringify(record)}\n`).join(''));

/** @param {string} release */
export const released = (release) => import(pathToFileURL(resolve(release, 'dist', 'index.js')).href);

/** @param {string} release */
export function demoPhotos(release) {
  const folder = join(release, 'demo', 'photos');
  return readdirSync(folder)
    .sort()
    .map((name) => join(folder, name));
}
