/** A page of a PDF goes by a path of its own, `file.pdf#page=3`, wherever an image's path does. */
import { lstat, stat } from 'node:fs/promises';
import { codeOf, fileError } from '../base/errors.js';

export interface PageOfFile {
  readonly file: string;
  /** From 1. */
  readonly page: number;
}

export const isPdfName = (path: string): boolean => /\.pdf$/i.test(path);

export const pagePath = (file: string, page: number): string => `${file}#page=${page}`;

/** The page that a path names, if any. A file of that very name comes first, so no upload can stand for another. */
export async function pageOf(path: string): Promise<PageOfFile | undefined> {
  const [, file, page] = /^(.+)#page=(\d+)$/s.exec(path) ?? [];
  if (file === undefined) return undefined;
  const isAbsent = await lstat(path).then(
    () => false,
    (error: unknown) => ['ENOENT', 'ENAMETOOLONG'].includes(codeOf(error) ?? ''),
  );
  return isAbsent ? { file, page: Number(page) } : undefined;
}

/** The file that holds the image at this path. */
export async function fileOf(path: string): Promise<string> {
  return (await pageOf(path))?.file ?? path;
}

/** A key for what is kept of a PDF from page to page. It changes when the file does. */
export async function versionOf(file: string): Promise<string> {
  const { dev, ino, size, mtimeNs, ctimeNs } = await stat(file, { bigint: true }).catch((error: unknown) =>
    Promise.reject(fileError(error, file, 'PDF')),
  );
  return [dev, ino, size, mtimeNs, ctimeNs, file].join();
}
