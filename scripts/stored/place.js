import { readdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';

/** The stored files hold absolute paths, which all begin with this. */
export const place = '/tmp/ragproof-stored';

/** @param {string[]} parts */
export const at = (...parts) => join(place, ...parts);

/** @param {string} name @param {object[]} records */
export const writeLines = (name, records) =>
  writeFileSync(at(name), records.map((record) => `${JSON.stringify(record)}\n`).join(''));

/** @param {string} checkout */
export const released = (checkout) => import(pathToFileURL(resolve(checkout, 'dist', 'index.js')).href);

/** @param {string} checkout */
export function demoPhotos(checkout) {
  const folder = join(checkout, 'demo', 'photos');
  return readdirSync(folder)
    .sort()
    .map((name) => join(folder, name));
}
