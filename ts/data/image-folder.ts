/** Lists the images and texts in a folder that stands for a corpus or for queries. */
import { readdir, readFile, realpath, stat } from 'node:fs/promises';
import { basename, dirname, join, relative, sep } from 'node:path';
import { type Survey, surveyImages } from '../image/list.js';

/** Where archivers, file servers and operating systems keep thumbnails and deleted files. */
const JUNK = /^(__MACOSX|@eaDir|@Recycle|#recycle|#snapshot|\$RECYCLE\.BIN|System Volume Information|lost\+found)$/i;

export const TEXT_NAME = /\.(txt|text|md|markdown|mdx|rst)(\.gz)?$/i;

export async function isFolder(path: string): Promise<boolean> {
  return (await stat(path).catch(() => undefined))?.isDirectory() ?? false;
}

/** A run may be written inside the folder, and its attacked images must not join the corpus when it is resumed. */
async function isSkipped(folder: string): Promise<boolean> {
  if (JUNK.test(basename(folder))) return true;
  const manifest = await readFile(join(folder, 'manifest.json'), 'utf8').catch(() => '');
  return /^\{\s*"format":\s*"ragproof/.test(manifest);
}

/** For a scan, which must not go by names. */
export function surveyUploads(folder: string): Promise<Survey> {
  return surveyImages(folder, { skips: isSkipped, byContent: true, pdfs: true });
}

/** The images, with `pdfs` those too, and the text files of the folders that their search goes through. */
export async function surveyImagesAndTexts(
  folder: string,
  pdfs: boolean,
): Promise<Survey & { readonly texts: string[] }> {
  const texts: string[] = [];
  /** For each folder entered: its real path, and those of the folders above it. */
  const trails = new Map<string, readonly string[]>();

  // A folder that cannot be read is among the survey's gaps.
  async function enter(path: string): Promise<void> {
    const real = await realpath(path).catch(() => path);
    const above = trails.get(relative(folder, dirname(path))) ?? [];
    if (above.includes(real)) return;
    trails.set(relative(folder, path), [...above, real]);
    for (const entry of await readdir(path, { withFileTypes: true }).catch(() => [])) {
      if (entry.name.startsWith('.') || !TEXT_NAME.test(entry.name)) continue;
      const text = join(path, entry.name);
      const target = entry.isSymbolicLink() ? await stat(text).catch(() => undefined) : entry;
      // A broken link is reported when it is read.
      if (target?.isFile() ?? true) texts.push(text);
    }
  }

  await enter(folder);
  async function skips(subfolder: string): Promise<boolean> {
    if (await isSkipped(subfolder)) return true;
    await enter(subfolder);
    return false;
  }
  const survey = await surveyImages(folder, { skips, pdfs });
  return { ...survey, texts: texts.sort() };
}

/** The same on every system. */
export function relativeId(folder: string, path: string): string {
  return relative(folder, path).split(sep).join('/');
}
