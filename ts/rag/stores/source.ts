/** What `index` can name: a folder, a PostgreSQL URL, a module, or a store. */
import { existsSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { InputError } from '../../base/errors.js';
import { nonEmpty } from '../../base/options.js';
import type { Entry } from '../../data/corpus.js';
import { CheckedStore, withoutLogins } from './checked.js';
import { filterOf } from './filter.js';
import { loadStore } from './module.js';
import { checkStoreOptions, type OpenOptions, type SourceKind } from './options.js';
import { addressOf, isPostgres } from './postgres/address.js';
import type { Store } from './store.js';

export type Source = string | Store;

/** A login that is taken for a path would be shown in "not found", or become a folder's name. */
export function refuseLogin(flag: string, path: unknown, expected = 'a path'): void {
  if (typeof path !== 'string' || existsSync(path)) return;
  if (!/^\s*[a-z][\w+.:-]+:\/\/|^(?![a-z]:[\\/])[^/\\]*:.*@|\b(password|pwd)\s*=/is.test(path)) return;
  throw new InputError(`${flag}: expected ${expected}. What came is not shown, as it may hold a password.`);
}

export function kindOf(index: Source): SourceKind {
  if (typeof index === 'object' && index !== null) return 'own';
  if (isPostgres(nonEmpty('index', index))) return 'postgres';
  refuseLogin('--index', index, "an index's folder, a URL that starts with postgres://, or a store's module");
  return /\.[mc]?js$/i.test(index) && !statSync(index, { throwIfNoEntry: false })?.isDirectory() ? 'own' : 'folder';
}

/** The folder, unless it is a store. */
export function folderOf(index: Source): string | undefined {
  return typeof index === 'string' && kindOf(index) === 'folder' ? index : undefined;
}

/** Checks what can be known without opening it. */
export function checkSource(index: Source | undefined, options: OpenOptions): void {
  const kind = index === undefined ? 'folder' : kindOf(index);
  if (kind === 'postgres') addressOf(String(index), '--index');
  checkStoreOptions(kind, options);
}

/** With no secret. */
export function nameOf(index: Source): string {
  if (typeof index !== 'string') return withoutLogins(String(index.name));
  return kindOf(index) === 'postgres' ? addressOf(index, '--index').name : index;
}

/** The same, from any working folder. */
export function fullNameOf(index: Source): string {
  return typeof index === 'string' && kindOf(index) !== 'postgres' ? resolve(index) : nameOf(index);
}

export async function openStore(index: Source, options: OpenOptions): Promise<CheckedStore> {
  const root = resolve(options.imageRoot ?? options.images ?? '');
  const filter = filterOf(options.where);
  if (typeof index !== 'string') return new CheckedStore(index, root, false).where(filter);
  if (kindOf(index) === 'own') return new CheckedStore(await loadStore(index), root, true).where(filter);
  const { openTable } = await import('./postgres/store.js');
  return new CheckedStore(await openTable(index, options), root, true, filter);
}

/** What `keep` leaves of each of a store's entries, which are read a page at a time. */
export async function listStore<T>(store: CheckedStore, keep: (entry: Entry) => T | undefined): Promise<T[]> {
  const kept: T[] = [];
  for await (const entry of store.list()) {
    const value = keep(entry);
    if (value !== undefined) kept.push(value);
  }
  return kept;
}

/** Every id with the fields that `options.groupBy` may name, and no text. */
export async function groupedEntries(index: Source, options: OpenOptions): Promise<Entry[]> {
  using store = await openStore(index, { ...options, onNotice: undefined });
  return await listStore(store, ({ id, fields }) => ({ id, text: '', ...(fields && { fields }) }));
}
