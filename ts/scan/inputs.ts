/** What a scan is pointed at: files and folders, a corpus, or an index. */

import { stat } from 'node:fs/promises';
import { basename, dirname, relative, resolve } from 'node:path';
import { InputError } from '../base/errors.js';
import { pacer } from '../base/pace.js';
import type { TaskOptions } from '../base/task.js';
import { type CorpusOptions, type Entry, readCorpus } from '../data/corpus.js';
import { withoutFields } from '../data/fields.js';
import { extensionOf } from '../data/file-records.js';
import { isUrl } from '../data/image-cell.js';
import { isFolder, relativeId, surveyUploads } from '../data/image-folder.js';
import { checkImage } from '../image/decode.js';
import { holdsImage, holdsPdf, type Survey, surveyImages } from '../image/list.js';
import { pagePaths } from '../image/pdf.js';
import { readIndexManifest } from '../rag/folder/format.js';
import { readEntries } from '../rag/folder/read.js';
import type { OpenOptions } from '../rag/stores/registry.js';
import {
  checkSource,
  folderOf,
  isStoreUrl,
  listStore,
  openStore,
  refuseLogin,
  type Source,
} from '../rag/stores/registry.js';
import { counted, decimal } from '../report/format.js';
import { plain } from '../report/plain.js';
import { digestRecords } from '../store/checksum.js';
import { fileOf, pagePath } from '../store/pages.js';
import { isUnfinishedWrite } from '../store/write.js';
import type { ScanSettings } from './options.js';
import { folderFinder, isMaskedImage, isWithin, realPlace } from './outputs.js';

const RECORDS = ['.jsonl', '.ndjson', '.json', '.csv', '.tsv', '.parquet'];

/** Only a lone path counts, so that a stray table among `uploads/*` can neither stop a scan nor widen it. */
async function corpusAmong([path, ...others]: readonly string[]): Promise<string | undefined> {
  if (path === undefined || others.length > 0 || !RECORDS.includes(extensionOf(path))) return undefined;
  if (!(await stat(path).catch(() => undefined))?.isFile()) return undefined;
  // An image is an image whatever it is called.
  return checkImage(path).then(
    () => undefined,
    () => path,
  );
}

/** The one path given, unless it is a folder, a corpus or a PDF. A fault in its header is thrown before a model loads. */
export async function loneFile([path, ...others]: readonly string[]): Promise<string | undefined> {
  if (!path || others.length > 0) return undefined;
  if (await corpusAmong([path])) return undefined;
  const found = await stat(path).catch(() => undefined);
  if (await isPdfFile(path)) {
    if (!(await holdsImage(path))) await pagePaths(path);
    return undefined;
  }
  // A pipe can be read only once.
  if (!found || found.isFile()) await checkImage(path);
  return found?.isDirectory() ? undefined : path;
}

async function isPdfFile(path: string): Promise<boolean> {
  const found = await stat(path).catch(() => undefined);
  return (found?.isFile() ?? false) && (await holdsPdf(path).catch(() => false));
}

/** Each PDF gives way to all its pages. One that is an image too, as a file can be, is also screened as that. */
async function withPdfPages(inputs: Inputs, signal: AbortSignal | undefined): Promise<Inputs> {
  const files = new Set<string>();
  const [gaps, ids] = [new Map(inputs.gaps), inputs.ids && new Map(inputs.ids)];
  for (const file of inputs.files) {
    signal?.throwIfAborted();
    let pages: string[] = [];
    try {
      if (!gaps.has(file) && (await isPdfFile(file))) pages = await pagePaths(file);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      gaps.set(file, error.message);
    }
    if (pages.length === 0 || (await holdsImage(file))) files.add(file);
    for (const [before, page] of pages.entries()) {
      files.add(page);
      ids?.set(page, [...(ids.get(page) ?? []), ...(ids.get(file) ?? []).map((id) => pagePath(id, before + 1))]);
    }
  }
  return { ...inputs, files: [...files], gaps, ...(ids && { ids }) };
}

export async function inputsOf(settings: ScanSettings): Promise<Inputs> {
  return await withPdfPages(await filesOf(settings), settings.signal);
}

async function filesOf(settings: ScanSettings): Promise<Inputs> {
  // A store has a `distance` too, and the screen's is another.
  const options = { ...settings, distance: undefined };
  const { paths = [], index, maskTo } = options;
  const given = [options.paths, options.corpus, options.index].filter((source) => source !== undefined);
  if (given.length !== 1) {
    const cause = given.length === 0 ? 'There is nothing to scan' : 'A scan takes one source';
    throw new InputError(`${cause}. Name either images and folders, or --corpus, or --index.`);
  }
  if (paths.some(isStoreUrl)) throw new InputError('A database is no path. Give its URL to --index.');
  checkSource(index, options);
  refuseLogin('--corpus', options.corpus);
  const corpus = options.corpus ?? (await corpusAmong(paths));
  if (corpus !== undefined) return corpusInputs(corpus, maskTo, options);
  if (options.images !== undefined && (index === undefined || folderOf(index) !== undefined)) {
    throw new InputError("--images is only for a corpus's image paths. Add --corpus, or leave it out.");
  }
  return index === undefined ? listInputs(paths, maskTo, options.onNotice) : indexInputs(index, options);
}

// The files that a scan's paths stand for.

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
async function listInputs(
  paths: readonly string[],
  maskTo: string | undefined,
  onNotice?: (message: string) => void,
  survey: (folder: string) => Promise<Survey> = (folder) => surveyImages(folder, { byContent: true, pdfs: true }),
): Promise<Inputs> {
  const files = new Map<string, string>();
  const folders: string[] = [];
  const roots: string[] = [];
  const gaps = new Map<string, string>();
  const pace = pacer();
  for (const path of paths) {
    const found = await stat(await fileOf(path)).catch(() => undefined);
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

// The images of a knowledge base, as a scan's inputs.

async function corpusInputs(corpus: string, maskTo: string | undefined, options: CorpusOptions): Promise<Inputs> {
  const { onNotice } = options;
  if (!(await isFolder(corpus))) {
    return entryInputs(corpus, await readCorpus(corpus, options, 'keep'), options);
  }
  const inputs = await listInputs([corpus], maskTo, onNotice, surveyUploads);
  return { ...inputs, ids: new Map(inputs.files.map((file) => [file, [relativeId(corpus, file)]])) };
}

async function storeInputs(index: Source, options: OpenOptions): Promise<Inputs> {
  using store = await openStore(index, options);
  const entries = await listStore(store, ({ id, image }) => ({ id, text: '', ...(image !== undefined && { image }) }));
  const { retriever } = await store.describe();
  return { ...(await entryInputs(store.name, entries, options)), ...(retriever !== undefined && { retriever }) };
}

export async function indexInputs(source: Source, task: OpenOptions): Promise<Inputs> {
  const index = folderOf(source);
  if (index === undefined) return storeInputs(source, task);
  const manifest = await readIndexManifest(index);
  const entries = await readEntries(index, manifest);
  const inputs = await entryInputs(index, entries, task);
  // An image that cannot be read gets its own verdict.
  const now = await digestRecords(entries.map(withoutFields)).catch(() => manifest.corpus);
  const retriever = manifest.model.name;
  if (now === manifest.corpus) return { ...inputs, retriever };
  task.onNotice?.(
    `${index}: an image has changed since it was indexed, so the scan does not see what the index holds. Make the index again with "ragproof index".`,
  );
  // One digest covers them all, so any of them may be the one.
  return { ...inputs, retriever, unscreened: 'the index may hold an earlier version of this image' };
}

async function entryInputs(
  source: string,
  entries: readonly Entry[],
  { signal, onNotice }: TaskOptions,
): Promise<Inputs> {
  const ids = new Map<string, string[]>();
  let bare = 0;
  for (const { id, image } of entries) {
    if (image === undefined) bare++;
    else if (!ids.get(image)?.push(id)) ids.set(image, [id]);
  }
  if (ids.size === 0) {
    throw new InputError(`${source}: no entry has an image, so there is nothing to screen. Name a corpus with images.`);
  }
  if (bare > 0) {
    const all = counted(entries.length, 'entry', 'entries');
    onNotice?.(`${source}: left out ${decimal(bare)} of ${all}, for having no image.`);
  }
  const roots = new Set<string>();
  const gaps = new Map<string, string>();
  for (const file of ids.keys()) {
    signal?.throwIfAborted();
    if (isUrl(file)) gaps.set(file, `${file}: this is a URL. Download the image, and give the file's path.`);
    else if (!roots.has(dirname(file)) && (await stat(await fileOf(file)).catch(() => undefined)))
      roots.add(dirname(file));
  }
  return { files: [...ids.keys()], folders: [], roots: [...roots], gaps, ids };
}
