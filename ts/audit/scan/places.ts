/** Where paths really lead. */
import { realpath } from 'node:fs/promises';
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from 'node:path';

/** The path with every link followed, as far as it exists. */
export async function realPlace(path: string): Promise<string> {
  const whole = resolve(path);
  return realpath(whole).catch(async () =>
    dirname(whole) === whole ? whole : join(await realPlace(dirname(whole)), basename(whole)),
  );
}

/** Whether `path` is `folder` or lies below it. */
export function isWithin(path: string, folder: string): boolean {
  const way = relative(folder, path);
  return way !== '..' && !way.startsWith(`..${sep}`) && !isAbsolute(way);
}

/** Equal for names that some file systems take for one. */
export function folded(path: string): string {
  // Lower case alone keeps σ apart from ς, and ß from ss.
  return path.normalize('NFD').toLowerCase().toUpperCase().normalize('NFD');
}
