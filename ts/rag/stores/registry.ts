/** The kinds of store, and what `--index` and `--out` name: one of those, a store object, or else an index folder. */
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { InputError } from '../../base/errors.js';
import { nonEmpty } from '../../base/options.js';
import { type Given, type Options, optionsOf, parseOptions } from '../../base/schema.js';
import { flagOf } from '../../base/wording.js';
import type { Entry } from '../../data/corpus.js';
import { CheckedStore, withoutLogins } from './checked.js';
import { CHROMA } from './chroma.js';
import { LANCE } from './lance.js';
import { MODULE } from './module.js';
import { POSTGRES } from './postgres/index.js';
import { QDRANT } from './qdrant.js';
import { SHARED_OPTIONS, type Store, type StoreContext, type StoreKind, type StoreWriter } from './store.js';

const STORES = [POSTGRES, LANCE, CHROMA, QDRANT, MODULE];

/** The same, without the types of their options. */
const KINDS: readonly StoreKind[] = STORES;
const WRITTEN = KINDS.filter(({ writer }) => writer);

export const STORE_OPTIONS = { ...optionsOf(STORES), ...SHARED_OPTIONS };
export const WRITER_OPTIONS = optionsOf(STORES.flatMap((store) => ('writer' in store ? store.writer : [])));

/** For an `index` that is a store, and not a folder. */
type StoreOptions = Given<typeof STORE_OPTIONS>;
export type OpenOptions = StoreOptions & StoreContext;
export type Source = string | Store;

const anyOf = (items: readonly string[]): string => [...items.slice(0, -1), `or ${items.at(-1)}`].join(', ');

/** What `--index` and `--out` take, for help and messages. */
export const INDEX_PLACES = anyOf(["an index's folder", ...KINDS.map(({ addresses }) => addresses)]);
export const OUT_PLACES = anyOf(['a folder', ...WRITTEN.map(({ addresses }) => addresses)]);

/** A login that is taken for a path would be shown in "not found", or become a folder's name. */
export function refuseLogin(flag: string, path: unknown, expected = 'a path'): void {
  if (typeof path !== 'string' || existsSync(path)) return;
  if (!/^\s*[a-z][\w+.:-]+:\/\/|^(?![a-z]:[\\/])[^/\\]*:.*@|\b(password|pwd)\s*=/is.test(path)) return;
  throw new InputError(`${flag}: expected ${expected}. What came is not shown, as it may hold a password.`);
}

/** Whether it is a store's address, which no path option takes. */
export function isStoreUrl(text: string): boolean {
  return KINDS.some((store) => !store.isPath && store.recognises(text));
}

function kindAmong(stores: readonly StoreKind[], address: string, flag: string, places: string): StoreKind | undefined {
  const byUrl = stores.find((store) => !store.isPath && store.recognises(address));
  if (byUrl) return byUrl;
  refuseLogin(flag, address, places);
  return stores.find((store) => store.recognises(address));
}

const isObject = (index: Source): index is Store => typeof index === 'object' && index !== null;

/** Nothing, for a folder or a store object. */
function kindOf(index: Source): StoreKind | undefined {
  return isObject(index) ? undefined : kindAmong(KINDS, nonEmpty('index', index), '--index', INDEX_PLACES);
}

/** Refuses an option that only other kinds of store take, since it would have no effect. */
function refuseOthers(
  flag: string,
  chosen: StoreKind | undefined,
  tableOf: (store: StoreKind) => Options,
  options: object,
): void {
  for (const name of KINDS.flatMap((store) => Object.keys(tableOf(store)))) {
    if (Reflect.get(options, name) === undefined || (chosen && name in tableOf(chosen))) continue;
    const owners = KINDS.filter((store) => name in tableOf(store));
    throw new InputError(
      `${flagOf(name)} is for ${owners.map(({ summary }) => summary).join(' or ')}. Give ${flag} its address, or leave it out.`,
    );
  }
}

/** The folder, unless it is a store. */
export function folderOf(index: Source): string | undefined {
  return typeof index === 'string' && !kindOf(index) ? index : undefined;
}

/** With no secret. */
export function nameOf(index: Source): string {
  if (typeof index !== 'string') return withoutLogins(String(index.name));
  return kindOf(index)?.nameOf(index, '--index') ?? index;
}

/** The same, from any working folder. */
export function fullNameOf(index: Source): string {
  return typeof index === 'string' && !isStoreUrl(index) ? resolve(nameOf(index)) : nameOf(index);
}

/** Checks what can be known without opening it. No `index` counts as a folder. */
export function checkSource(index: Source | undefined, options: OpenOptions): void {
  const store = index === undefined ? undefined : kindOf(index);
  store?.nameOf(String(index), '--index');
  refuseOthers('--index', store, (each) => each.options, options);
  const { imageRoot, allowMismatch, where, textWeight } = parseOptions(STORE_OPTIONS, options);
  if (store || (index !== undefined && isObject(index))) return;
  const forStore = 'is for a store that --index names by address or module.';
  if (imageRoot !== undefined) throw new InputError(`--image-root ${forStore} Leave it out.`);
  if (allowMismatch !== undefined) throw new InputError(`--allow-mismatch ${forStore} Leave it out.`);
  if (where) {
    throw new InputError(
      `--where ${forStore} Files and index folders are used whole, so make an index of the wanted entries alone.`,
    );
  }
  // One object of options may serve buildIndex, which takes this one, and the calls that open its folder.
  if (textWeight !== undefined) {
    options.onNotice?.('--text-weight has no effect here: an index folder keeps the weight that it was made with.');
  }
}

/** What fills `out`, unless that is a folder. `options` are as they were given, with no defaults. */
export function writerOf(out: string, options: object): StoreWriter | undefined {
  const read = KINDS.find((store) => !store.isPath && !store.writer && store.recognises(out));
  if (read) throw new InputError(`--out: ragproof only reads ${read.summary}. Name ${OUT_PLACES}.`);
  const store = kindAmong(WRITTEN, out, '--out', OUT_PLACES);
  refuseOthers('--out', store, (each) => each.writer?.options ?? {}, options);
  return store?.writer;
}

/** `index` must not be a folder. */
export async function openStore(index: Source, options: OpenOptions): Promise<CheckedStore> {
  const { imageRoot, where } = parseOptions(SHARED_OPTIONS, options);
  const root = resolve(imageRoot ?? options.images ?? '');
  if (typeof index !== 'string') return new CheckedStore(index, root, false).where(where);
  const named = kindOf(index);
  if (!named) throw new Error(`${index} is a folder, and not a store.`);
  const store = await named.open(index, parseOptions(named.options, options), options);
  return named.filters ? new CheckedStore(store, root, true, where) : new CheckedStore(store, root, true).where(where);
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
