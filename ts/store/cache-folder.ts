import { homedir } from 'node:os';
import { join, resolve } from 'node:path';

/** ragproof's own cache, which is safe to delete. */
export function cacheFolder(): string {
  return resolve(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'ragproof');
}
