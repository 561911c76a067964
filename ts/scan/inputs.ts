/** The files that a scan's paths stand for. */
import { stat } from 'node:fs/promises';
import { basename, dirname, relative, resolve } from 'node:path';
import { InputError } from '../base/errors.js';
import { pacer } from '../base/pace.js';
import { type Survey, surveyImages } from '../image/list.js';
import { counted, decimal } from '../report/format.js';
import { plain } from '../report/plain.js';
import { isUnfinishedWrite } from '../store/write.js';
import { isMaskedImage } from './outputs.js';
import { folderFinder, isWithin, realPlace } from './places.js';

export interface Inputs {
  /** In the order given, a folder's sorted, and none twice. A named file is here even if it does not exist. */
  readonly files: readonly string[];
  /** The folders that were named. */
  readonly folders: readonly string[];
  /** Those, and the folders of the named files that exist. */
  readonly roots: readonly string[];
  /** Those of `files` that are known not to be readable, such as a closed subfolder, with the reasons. */
  readonly gaps: ReadonlyMap<string, string>;
  /** For a corpus or an index: the entries that have each file. */
  readonly ids?: ReadonlyMap<string, readonly string[]>;
  /** The model that an index was made with. */
  readonly retriever?: string;
  /** Why none of the files can be called clean, if that is so. */
  readonly unscreened?: string;
}

const MOST_NAMED = 5;

/** What an earlier scan wrote to `maskTo` is left out of a folder. */
export async function listInputs(
  paths: readonly string[],
  maskTo: string | undefined,
  onNotice?: (message: string) => void,
  survey: (folder: string) => Promise<Survey> = (folder) => surveyImages(folder, { byContent: true }),
): Promise<Inputs> {
  const files = new Map<string, string>();
  const folders: string[] = [];
  const roots: string[] = [];
  const gaps = new Map<string, string>();
  const pace = pacer();
  for (const path of paths) {
    const found = await stat(path).catch(() => undefined);
    const isFolder = found?.isDirectory();
    if (isFolder) folders.push(path);
    if (found) roots.push(isFolder ? path : dirname(path));
    const surveyed = isFolder ? await survey(path) : undefined;
    for (const [gap, reason] of surveyed?.gaps ?? []) gaps.set(gap, reason);
    for (const file of surveyed ? await imagesIn(path, surveyed, maskTo, onNotice) : [path]) {
      if (!files.has(resolve(file))) files.set(resolve(file), file);
      await pace();
    }
  }
  return { files: [...files.values()], folders, roots, gaps };
}

async function imagesIn(
  folder: string,
  survey: Survey,
  maskTo: string | undefined,
  onNotice?: (message: string) => void,
): Promise<string[]> {
  const all = [...survey.images, ...survey.gaps.keys()].sort();
  const images = maskTo === undefined ? all : await outside(all, folder, maskTo);
  if (images.length < all.length) {
    onNotice?.(`${maskTo}: left out ${counted(all.length - images.length, 'image')}, since --mask-to writes there.`);
  }
  if (images.length === 0) {
    throw new InputError(`${folder}: no images in this folder. Name another, or name the files themselves.`);
  }
  const { passedOver, skipped } = survey;
  if (passedOver.length > 0) {
    onNotice?.(`${folder}: passed over ${named(folder, passedOver)}, for not being an image in a known format.`);
  }
  if (skipped.length > 0) {
    onNotice?.(`${folder}: passed over ${named(folder, skipped)}, for being a system's or ragproof's own folder.`);
  }
  return images;
}

function named(folder: string, paths: readonly string[]): string {
  const names = paths.slice(0, MOST_NAMED).map((path) => plain(relative(folder, path)));
  return names.join(', ') + (paths.length > MOST_NAMED ? ` and ${decimal(paths.length - MOST_NAMED)} more` : '');
}

async function outside(images: readonly string[], folder: string, maskTo: string): Promise<string[]> {
  const [scanned, output] = await Promise.all([realPlace(folder), realPlace(maskTo)]);
  if (scanned === output) {
    throw new InputError(`${maskTo}: this folder is being scanned. Name another one for --mask-to.`);
  }
  const kept: string[] = [];
  const folderOf = folderFinder();
  for (const image of images) {
    const place = await folderOf(image);
    // Where the output folder holds the scanned one, the scanned one's own images are no output.
    const inOutput = isWithin(place, output) && !(isWithin(scanned, output) && isWithin(place, scanned));
    if (!inOutput || !(isUnfinishedWrite(basename(image)) || (await isMaskedImage(image)))) kept.push(image);
  }
  return kept;
}
