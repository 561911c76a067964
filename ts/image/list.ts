import { readdir, realpath, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { codeOf, fileError, InputError } from '../base/errors.js';

/** HEIC is listed though it cannot be decoded, so that such photos are reported rather than passed over. */
const IMAGE_NAME = /\.(jpe?g|jpe|jfif|mpo|png|apng|webp|avifs?|gif|tiff?|bmp|hei[cf])$/i;
const EXTENSION = /\.[a-z][a-z\d]{0,4}$/i;
const FAULTS_SHOWN = 5;

export interface Survey {
  /** Sorted. Each path starts with the folder's. */
  readonly images: string[];
  /** By path: the subfolders and links that may hold images and could not be read, each with a line that says why. */
  readonly gaps: ReadonlyMap<string, string>;
}

function linkFault(error: unknown, path: string): string {
  return ['ENOENT', 'ENOTDIR', 'ELOOP'].includes(codeOf(error) ?? '')
    ? `${path}: this link leads nowhere. Mend it, or remove it.`
    : fileError(error, path, 'link').message;
}

/** The image files in and below a folder, apart from dotfiles and the subfolders that `skips` names. */
export async function surveyImages(folder: string, skips?: (subfolder: string) => Promise<boolean>): Promise<Survey> {
  const images: string[] = [];
  const gaps: [string, string][] = [];

  async function visit(parent: string, ancestors: readonly string[]): Promise<void> {
    // A link may lead back up the tree.
    const real = await realpath(parent);
    if (ancestors.includes(real)) return;
    for (const entry of await readdir(parent, { withFileTypes: true })) {
      const { name } = entry;
      if (name.startsWith('.')) continue;
      const path = join(parent, name);
      try {
        const target = entry.isSymbolicLink() ? await stat(path) : entry;
        if (target.isFile() && IMAGE_NAME.test(name)) images.push(path);
        if (!target.isDirectory() || (await skips?.(path))) continue;
      } catch (error) {
        // With no extension, it may have led to a folder.
        if (IMAGE_NAME.test(name) || !EXTENSION.test(name)) gaps.push([path, linkFault(error, path)]);
        continue;
      }
      await visit(path, [...ancestors, real]).catch((error: unknown) =>
        gaps.push([path, fileError(error, path, 'folder').message]),
      );
    }
  }

  try {
    await visit(folder, []);
  } catch (error) {
    if (codeOf(error) !== 'ENOTDIR') throw fileError(error, folder, 'image folder');
    throw new InputError(`${folder}: this is not a folder. Name a folder of images.`);
  }
  return { images: images.sort(), gaps: new Map(gaps.sort(([a], [b]) => (a < b ? -1 : 1))) };
}

/** Several files' faults as one line: the first few, and a count. */
export function faultsInOne(faults: readonly string[]): string {
  const more = faults.length - FAULTS_SHOWN;
  return [...faults.slice(0, FAULTS_SHOWN), ...(more > 0 ? [`And ${more} more.`] : [])].join(' ');
}

/** The images of `surveyImages`, for work that needs them all. */
export async function listImages(folder: string): Promise<string[]> {
  const { images, gaps } = await surveyImages(folder);
  if (gaps.size > 0) throw new InputError(faultsInOne([...gaps.values()]));
  return images;
}
