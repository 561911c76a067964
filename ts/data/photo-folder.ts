/** A folder of photos that stands for a corpus or for queries. */
import { readFile, stat } from 'node:fs/promises';
import { basename, join, posix, relative, resolve, sep } from 'node:path';
import { InputError } from '../base/errors.js';
import type { TaskOptions } from '../base/task.js';
import { faultsInOne, type Survey, surveyImages } from '../image/list.js';
import type { OtherFields } from './other-fields.js';

/** Where archivers, file servers and operating systems keep thumbnails and deleted files. */
const JUNK = /^(__MACOSX|@eaDir|@Recycle|#recycle|#snapshot|\$RECYCLE\.BIN|System Volume Information|lost\+found)$/i;

export interface Photo {
  readonly id: string;
  /** An absolute path. */
  readonly image: string;
  /** `folder`, unless the photo lies at the top. */
  readonly fields?: OtherFields;
}

export async function isFolder(path: string): Promise<boolean> {
  return (await stat(path).catch(() => undefined))?.isDirectory() ?? false;
}

/** A run may be written inside the folder, and its attacked pictures must not join the corpus when it is resumed. */
async function holdsNoPhotos(folder: string): Promise<boolean> {
  if (JUNK.test(basename(folder))) return true;
  const manifest = await readFile(join(folder, 'manifest.json'), 'utf8').catch(() => '');
  return /^\{\s*"format":\s*"ragproof/.test(manifest);
}

export function surveyPhotos(folder: string): Promise<Survey> {
  return surveyImages(folder, holdsNoPhotos);
}

/** The same on every system. */
export function photoId(folder: string, path: string): string {
  return relative(folder, path).split(sep).join('/');
}

/** In the order of their ids. `skipMissing` makes a notice of what cannot be read, in place of an error. */
export async function readPhotos(
  folder: string,
  { skipMissing, onNotice }: TaskOptions & { readonly skipMissing?: boolean | undefined },
): Promise<Photo[]> {
  const { images, gaps } = await surveyPhotos(folder);
  if (gaps.size > 0) {
    const faults = faultsInOne([...gaps.values()]);
    if (!skipMissing || images.length === 0) throw new InputError(faults);
    onNotice?.(`${folder}: left out what could not be read. ${faults}`);
  }
  if (images.length === 0) {
    throw new InputError(
      `${folder}: no photos in or below this folder. Name a folder of photos, or a file of records.`,
    );
  }
  const photos = images.map((path): Photo => {
    const id = photoId(folder, path);
    return { id, image: resolve(path), ...(id.includes('/') && { fields: { folder: posix.dirname(id) } }) };
  });
  return photos.sort((a, b) => (a.id < b.id ? -1 : 1));
}
