import { readdir, realpath, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { codeOf, fileError, InputError } from '../base/errors.js';

/** HEIC is listed though it cannot be decoded, so that such photos are reported rather than passed over. */
const IMAGE_NAME = /\.(jpe?g|jpe|jfif|mpo|png|apng|webp|avifs?|gif|tiff?|bmp|hei[cf])$/i;

/** The image files in and below a folder, sorted. Each path starts with `folder`. Dotfiles are left out. */
export async function listImages(folder: string): Promise<string[]> {
  const images: string[] = [];

  async function visit(parent: string, ancestors: readonly string[]): Promise<void> {
    // A link may lead back up the tree.
    const real = await realpath(parent);
    if (ancestors.includes(real)) return;
    for (const entry of await readdir(parent, { withFileTypes: true })) {
      if (entry.name.startsWith('.')) continue;
      const path = join(parent, entry.name);
      const target = entry.isSymbolicLink() ? await stat(path).catch(() => undefined) : entry;
      if (target?.isDirectory()) await visit(path, [...ancestors, real]);
      else if (target?.isFile() && IMAGE_NAME.test(entry.name)) images.push(path);
    }
  }

  try {
    await visit(folder, []);
  } catch (error) {
    if (codeOf(error) !== 'ENOTDIR') throw fileError(error, folder, 'image folder');
    throw new InputError(`${folder}: this is not a folder. Name a folder of images.`);
  }
  return images.sort();
}
