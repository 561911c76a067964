/** A store that the user's module makes. */

import { statSync } from 'node:fs';
import { readFile, realpath } from 'node:fs/promises';
import { fileError, InputError } from '../../base/errors.js';
import { importDefault } from '../../base/import-default.js';
import { sha256 } from '../../store/checksum.js';
import { failureOf, wordsOf } from './checked.js';
import type { Store, StoreKind } from './store.js';

/** The default export is a function, since a command may open a store, and close it, more than once. */
async function loadStore(path: string): Promise<Store> {
  const [file, code] = await Promise.all([realpath(path), readFile(path)]).catch((error: unknown) => {
    throw fileError(error, path, 'store module');
  });
  const open = await importDefault(file, sha256(code)).catch((error: unknown) => {
    throw new InputError(`${path}: the module does not load (${wordsOf(error)}). Run it with node to see where.`);
  });
  if (typeof open !== 'function') {
    throw new InputError(
      `${path}: the default export is not a function. Write: export default async () => ({ name, search, get, list }).`,
    );
  }
  try {
    return await open();
  } catch (error) {
    throw failureOf(path, 'opening the store', error);
  }
}

export const MODULE = {
  summary: "a store's module",
  addresses: "a store's module",
  isPath: true,
  filters: false,
  options: {},
  recognises: (path) => /\.[mc]?js$/i.test(path) && !statSync(path, { throwIfNoEntry: false })?.isDirectory(),
  nameOf: (path) => path,
  open: loadStore,
} satisfies StoreKind;
