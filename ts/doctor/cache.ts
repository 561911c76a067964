import { access, constants, lstat, readdir, stat, statfs } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { sum } from '../base/arrays.js';
import { DEFAULT_RETRIEVER } from '../models/encoder.js';
import { ModelCache } from '../models/hub/cache.js';
import { readSettings } from '../models/hub/settings.js';
import { commitOf } from '../models/recorded.js';
import { DEFAULT_GENERATOR } from '../models/vlm/local.js';
import { BUILT_IN, readBuiltIn } from '../screen/database/built-in.js';

export interface CacheFacts {
  readonly folder: string;
  readonly exists: boolean;
  /** Whether a download could go there, once any missing folder is made. */
  readonly writable: boolean;
  readonly freeBytes: number | null;
  /** Its origin alone, since the rest of an address may hold a secret. */
  readonly hub: string;
  readonly offline: boolean;
  /** Whether a token is set. */
  readonly token: boolean;
  /** All that it holds, other programs' models included. */
  readonly models: readonly { readonly id: string; readonly bytes: number }[];
  /** ragproof's default models, and whether each would load with no download. */
  readonly defaults: readonly { readonly role: string; readonly id: string; readonly cached: boolean }[];
}

const PREFIX = 'models--';

/** Links are left out, since each leads to a blob that is counted. */
async function bytesIn(folder: string): Promise<number> {
  const names = await readdir(folder, { recursive: true }).catch(() => []);
  const found = await Promise.all(names.map((name) => lstat(join(folder, name)).catch(() => undefined)));
  return sum(found.map((each) => (each?.isFile() ? each.size : 0)));
}

async function modelsIn(cache: string): Promise<CacheFacts['models']> {
  const names = (await readdir(cache).catch(() => [])).filter((name) => name.startsWith(PREFIX)).sort();
  const models = [];
  for (const name of names) {
    models.push({ id: name.slice(PREFIX.length).replace('--', '/'), bytes: await bytesIn(join(cache, name)) });
  }
  return models;
}

async function isCached(cache: string, id: string, revisions: readonly string[]): Promise<boolean> {
  const model = new ModelCache(cache, id);
  for (const revision of revisions) {
    const commit = await model.completeCommit(revision);
    if (commit && (await model.lackingSettings(commit)).length === 0) return true;
  }
  return false;
}

async function nearestExisting(path: string): Promise<{ path: string; isFolder: boolean }> {
  const found = await stat(path).catch(() => undefined);
  if (found || dirname(path) === path) return { path, isFolder: found?.isDirectory() ?? false };
  return nearestExisting(dirname(path));
}

export async function examineCache(): Promise<CacheFacts> {
  const { cache, endpoint, offline, token } = await readSettings();
  const { path, isFolder } = await nearestExisting(cache);
  const permitted = await access(path, constants.W_OK).then(
    () => true,
    () => false,
  );
  const disk = await statfs(path).catch(() => undefined);
  const screen = (await readBuiltIn(BUILT_IN)).manifest.encoder;
  const roles = [
    { role: 'screen', id: screen.name, revisions: [commitOf(screen) ?? 'main', 'main'] },
    { role: 'retriever', id: DEFAULT_RETRIEVER, revisions: ['main'] },
    { role: 'generator', id: DEFAULT_GENERATOR, revisions: ['main'] },
  ];
  return {
    folder: cache,
    exists: isFolder && path === cache,
    writable: isFolder && permitted,
    freeBytes: disk ? disk.bavail * disk.bsize : null,
    hub: new URL(endpoint).origin,
    offline: offline !== undefined,
    token: token !== undefined,
    models: await modelsIn(cache),
    defaults: await Promise.all(
      roles.map(async ({ role, id, revisions }) => ({ role, id, cached: await isCached(cache, id, revisions) })),
    ),
  };
}
