import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';

/**
 * The default export of a user's module. `file` is absolute, with links resolved. Node keeps what it has loaded, so
 * `hash`, of the file's content, makes sure that an edited module does not run its old code.
 */
export async function importDefault(file: string, hash: string): Promise<unknown> {
  delete createRequire(file).cache[file];
  const { default: outer }: { default?: unknown } = await import(`${pathToFileURL(file).href}?${hash}`);
  // TypeScript's CommonJS output keeps the default export one level down.
  return typeof outer === 'object' && outer !== null && '__esModule' in outer ? Reflect.get(outer, 'default') : outer;
}
