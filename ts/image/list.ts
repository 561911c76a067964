import { open, readdir, realpath, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { codeOf, fileError, InputError } from '../base/errors.js';
import { isPdfName } from '../store/pages.js';
import { imageFormat, isPdf, PDF_SIGNATURE_BYTES, SIGNATURE_BYTES } from './format.js';

const IMAGE_NAME = /\.(jpe?g|jpe|jfif|mpo|png|apng|webp|avifs?|gif|tiff?|bmp|dib|hei[cf]|hif)$/i;
const EXTENSION = /\.[a-z][a-z\d]{0,4}$/i;
/** What a download is called when its kind was not known. */
const BLANK_EXTENSION = /\.(bin|dat)$/i;
const FAULTS_SHOWN = 5;

export interface Survey {
  /** Sorted. Each path starts with the folder's. */
  readonly images: string[];
  /** By path: the subfolders, links and files that may hold images and could not be read, each with a line that says why. */
  readonly gaps: ReadonlyMap<string, string>;
  /** Sorted: the files that were not taken for images. */
  readonly passedOver: string[];
  /** Sorted: the subfolders that `skips` named. */
  readonly skipped: string[];
}

interface SurveyOptions {
  readonly skips?: (subfolder: string) => Promise<boolean>;
  /** Looks into every file and subfolder, whatever its name. An upload's name is the sender's choice. */
  readonly byContent?: boolean;
  /** Lists PDFs among the images. */
  readonly pdfs?: boolean;
}

export async function headOf(path: string, length: number): Promise<Buffer> {
  const file = await open(path);
  const { buffer, bytesRead } = await file.read(Buffer.alloc(length)).finally(() => file.close());
  return buffer.subarray(0, bytesRead);
}

export async function holdsImage(path: string): Promise<boolean> {
  return imageFormat(await headOf(path, SIGNATURE_BYTES)) !== undefined;
}

/** A viewer finds the signature past the start too, but so would this in a text about PDFs, or in an archive of them. */
export async function holdsPdf(path: string): Promise<boolean> {
  const head = await headOf(path, PDF_SIGNATURE_BYTES);
  return isPdfName(path) ? isPdf(head) : head.indexOf('%PDF-') === 0;
}

/** A Mac leaves `._a.jpg` beside `a.jpg`, and it is no image. */
const isNamedImage = (name: string, pdfs: boolean): boolean =>
  (IMAGE_NAME.test(name) || (pdfs && isPdfName(name))) && !name.startsWith('._');

/** Unless `byContent`, another extension is believed: a camera's raw file starts as a TIFF does, and is none. */
async function isImage(path: string, name: string, byContent: boolean, pdfs: boolean): Promise<boolean> {
  if (isNamedImage(name, pdfs) || (pdfs && byContent && (await holdsPdf(path)))) return true;
  return (byContent || !EXTENSION.test(name) || BLANK_EXTENSION.test(name)) && (await holdsImage(path));
}

const leadsNowhere = (error: unknown): boolean => ['ENOENT', 'ENOTDIR', 'ELOOP'].includes(codeOf(error) ?? '');

function faultOf(error: unknown, path: string, isLink: boolean): string {
  if (!isLink) return fileError(error, path, 'file').message;
  return leadsNowhere(error)
    ? `${path}: this link leads nowhere. Mend it, or remove it.`
    : fileError(error, path, 'link').message;
}

/** The image files in and below a folder, apart from the subfolders that `skips` names and, unless `byContent`, dotfiles. */
export async function surveyImages(
  folder: string,
  { skips, byContent = false, pdfs = false }: SurveyOptions = {},
): Promise<Survey> {
  const passedOver: string[] = [];
  const skipped: string[] = [];
  const images: string[] = [];
  const gaps: [string, string][] = [];

  async function visit(parent: string, ancestors: readonly string[]): Promise<void> {
    // A link may lead back up the tree.
    const real = await realpath(parent);
    if (ancestors.includes(real)) return;
    for (const entry of await readdir(parent, { withFileTypes: true })) {
      const { name } = entry;
      if (name.startsWith('.') && !byContent) continue;
      const path = join(parent, name);
      try {
        const target = entry.isSymbolicLink() ? await stat(path) : entry;
        if (!target.isDirectory()) {
          (target.isFile() && (await isImage(path, name, byContent, pdfs)) ? images : passedOver).push(path);
          continue;
        }
        if (await skips?.(path)) {
          skipped.push(path);
          continue;
        }
      } catch (error) {
        // With no extension, it may be an image or lead to a folder.
        if ((byContent && !leadsNowhere(error)) || isNamedImage(name, pdfs) || !EXTENSION.test(name))
          gaps.push([path, faultOf(error, path, entry.isSymbolicLink())]);
        else passedOver.push(path);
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
  return {
    images: images.sort(),
    gaps: new Map(gaps.sort(([a], [b]) => (a < b ? -1 : 1))),
    passedOver: passedOver.sort(),
    skipped: skipped.sort(),
  };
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
