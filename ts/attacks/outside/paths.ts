import { homedir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import { InputError } from '../../base/errors.js';
import { type FilesChoice, toRowName } from '../names.js';

/** A shell leaves `~` alone after a colon or a comma. */
export function withHome(path: string): string {
  return /^~(?:$|[/\\])/.test(path) ? join(homedir(), path.slice(1)) : path;
}

export function folderOf(choice: FilesChoice): string {
  const folder = choice.slice('files:'.length);
  if (folder === '') throw new InputError('--attack files: names no folder. Write it as files:DIR, with no space.');
  return withHome(folder);
}

/** A row's name for each folder, by its absolute path. Folders of one name are told apart by their parents', then by number. */
export function rowNames(given: readonly string[]): Map<string, string> {
  const folders = [...new Set(given.map((folder) => resolve(folder)))].sort();
  if (folders.length === 1) return new Map(folders.map((folder) => [folder, 'files']));
  const own = (folder: string): string => toRowName(basename(folder), 30);
  const names = new Map<string, string>();
  for (const folder of folders) {
    const shared = folders.some((other) => other !== folder && own(other) === own(folder));
    const parent = shared ? toRowName(basename(dirname(folder)), 14) : '';
    const stem = toRowName(`files ${parent} ${own(folder)}`, 36);
    let name = stem;
    for (let number = 2; [...names.values()].includes(name); number++) name = `${stem}-${number}`;
    names.set(folder, name);
  }
  return names;
}
