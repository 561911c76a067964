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

/** Gives the real place of a path's folder, and looks each folder up once. */
export function folderFinder(): (path: string) => Promise<string> {
  const places = new Map<string, string>();
  return async (path) => {
    const folder = dirname(path);
    const place = places.get(folder) ?? (await realPlace(folder));
    places.set(folder, place);
    return place;
  };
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
