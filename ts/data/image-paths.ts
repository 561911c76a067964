/** Finds the images that records name, by a path or by an id. */

import type { Dirent } from 'node:fs';
import { opendir, realpath, stat } from 'node:fs/promises';
import { dirname, join, resolve, sep } from 'node:path';
import { at } from '../base/arrays.js';
import { codeOf, fileError, InputError } from '../base/errors.js';
import { nonEmpty } from '../base/options.js';
import { pacer } from '../base/pace.js';
import { fileOf } from '../store/pages.js';
import { asText, type Fields, isMbeir } from './fields.js';
import { cacheImage, type Fetched, type FetchOptions, fetchImages } from './image-cache.js';
import { type ImageRef, isUrl, withoutSecrets } from './image-cell.js';
import { TEXT_NAME } from './image-folder.js';
import { quoted } from './problems.js';
import { readUtf8 } from './source.js';

/** The absolute path of the folder that the `images` option names, once it is known to be one. */
export async function imageFolder(images: string | undefined): Promise<string | undefined> {
  if (images === undefined) return undefined;
  const found = await stat(nonEmpty('images', images)).catch((error: unknown) => {
    throw fileError(error, images, 'image folder');
  });
  if (!found.isDirectory()) throw new InputError(`${images}: this is not a folder. Name a folder of images.`);
  return resolve(images);
}

function withAncestors(folder: string): string[] {
  return dirname(folder) === folder ? [folder] : [folder, ...withAncestors(dirname(folder))];
}

const isHttp = (written: string): boolean => /^https?:\/\//i.test(written);

interface Location {
  readonly path: string;
  /** Notes that the image is not there. */
  readonly fault?: () => void;
  /** For a URL that could not be fetched: its record's place, and the cause. */
  readonly failure?: string;
}

/** The images of a record's field, with those that it embeds saved as files. */
export async function imagesOf(record: Fields, field: string): Promise<(ImageRef & { readonly source: string })[]> {
  const images = [];
  for (const { source, name } of record.images(field)) {
    const path = typeof source === 'string' ? source : await cacheImage(source);
    if (path !== undefined) images.push({ source: path, name });
    else record.complain(`"${field}" holds bytes that are not an image in a known format. Export it as JPEG or PNG.`);
  }
  return images;
}

/** Finds the images that a file names by their paths: from the `images` folder if there is one, then from its own. */
export class ImagePaths {
  readonly #bases: readonly string[];
  readonly #missing: MissingImages;
  readonly #roots = new Map<string, readonly string[]>();

  #fetched: ReadonlyMap<string, Fetched> | undefined;
  readonly #urls: { url: string; record: Fields }[] = [];

  constructor(file: string, images: string | undefined, missing: MissingImages) {
    this.#bases = [...new Set([images ?? [], dirname(resolve(file))].flat())];
    this.#missing = missing;
  }

  /** Downloads those of the sources that are URLs, if the options allow it. `locate` then finds them. */
  async fetch(
    sources: readonly string[],
    options: FetchOptions & { fetchImages?: boolean | undefined },
  ): Promise<void> {
    if (options.fetchImages) this.#fetched = await fetchImages(new Set(sources.filter(isHttp)), options);
  }

  /** Notes the URLs that were met and were not to be fetched as one fault, since they have one remedy. */
  complainOfUrls(remedy = ''): void {
    const [first] = this.#urls;
    const others = this.#urls.length > 1 ? `, as ${this.#urls.length - 1} more are` : '';
    first?.record.complain(
      `image ${quoted(first.url)} is a URL${others}. Pass --fetch-images to download them${remedy}.`,
    );
  }

  /** The text of the file that a record names. It must lie in or below the usual folders, since a seller may name it. */
  async readText(written: string, record: Fields): Promise<string> {
    for (const base of this.#bases) {
      const root = await realpath(base);
      const path = await realpath(join(base, written.replaceAll('\\', '/'))).catch(() => '');
      if (path.startsWith(join(root, sep)) && TEXT_NAME.test(path)) {
        return asText((await readUtf8(path, 'text file', 'file')).toString()) ?? '';
      }
    }
    record.complain(
      `no text file ${quoted(written)} in or below ${this.#bases.join(' or ')}. Give a .txt or .md file's path from there.`,
    );
    return '';
  }

  /** The absolute path of the record's image. If there is none, the fault has been noted. */
  async find(written: string, record: Fields): Promise<string | undefined> {
    const { path, fault } = await this.locate(written, record);
    if (isUrl(written)) record.complain(`image ${quoted(written)} is a URL. Download it, and give the file's path.`);
    else fault?.();
    return fault ? undefined : path;
  }

  /** Whether a file lies at this path. */
  async exists(written: string): Promise<boolean> {
    const found = await Promise.all(this.#bases.map((base) => stat(resolve(base, written)).catch(() => undefined)));
    return found.some((each) => each?.isFile());
  }

  /** Where the image is, or else where it should be, with a way to note the fault. */
  async locate(written: string, record: Fields): Promise<Location> {
    if (isUrl(written)) return this.#locateUrl(written, record);
    const forward = written.replaceAll('\\', '/');
    // M-BEIR's paths start at its root, some folders above its files.
    const bases = isMbeir(record) || forward.startsWith('mbeir_images/') ? await this.#rootsOf(forward) : this.#bases;
    // Windows writes backslashes, and macOS may spell an accent in a file's name otherwise than the list does.
    const spellings = [...new Set([written, forward, forward.normalize('NFC'), forward.normalize('NFD')])];
    // A site's export gives paths from its root.
    if (forward.startsWith('/')) spellings.push(...spellings.map((spelling) => `./${spelling}`));
    let denied = false;
    for (const path of bases.flatMap((base) => spellings.map((spelling) => resolve(base, spelling)))) {
      try {
        if ((await stat(await fileOf(path))).isFile()) return { path };
      } catch (error) {
        denied ||= codeOf(error) === 'EACCES';
      }
    }
    const looked = [...new Set(bases.map((base) => dirname(resolve(base, forward))))].join(', ');
    const path = resolve(at(bases, 0), forward);
    if (!denied) return { path, fault: () => this.#missing.add(record, written, looked) };
    const cause = `image ${quoted(written)} cannot be reached (no permission for ${JSON.stringify(looked).slice(1, -1)})`;
    return { path, fault: () => record.complain(`${cause}. Change the folder's permissions.`) };
  }

  #locateUrl(url: string, record: Fields): Location {
    const [path, fetched] = [withoutSecrets(url), this.#fetched?.get(url)];
    if (fetched && 'path' in fetched) return fetched;
    if (fetched) {
      const message = `image ${quoted(url)} was not fetched: ${fetched.failure}, or leave it out with --skip-missing.`;
      return {
        path,
        failure: `${record.place}: ${fetched.failure.split('. ')[0]}`,
        fault: () => record.complain(message),
      };
    }
    if (isHttp(url)) return { path, fault: () => void this.#urls.push({ url, record }) };
    const message = `image ${quoted(path)} is a URL, but not http or https. Download it, and give the file's path.`;
    return { path, fault: () => record.complain(message) };
  }

  /** The usual bases and their ancestors that hold the path's first folder. If none does, the usual bases. */
  async #rootsOf(path: string): Promise<readonly string[]> {
    const top = path.slice(0, path.indexOf('/') + 1);
    const known = this.#roots.get(top);
    if (known) return known;
    const holding: string[] = [];
    for (const folder of top === '' ? [] : new Set(this.#bases.flatMap(withAncestors))) {
      if (await stat(resolve(folder, top)).catch(() => undefined)) holding.push(folder);
    }
    const roots = holding.length > 0 ? holding : this.#bases;
    this.#roots.set(top, roots);
    return roots;
  }
}

const MISSING_LISTED = 5;

/** The records whose images were not found. A few are listed, and many are counted, since they have one cause. */
export class MissingImages {
  readonly #first: { record: Fields; name: string; looked: string }[] = [];
  #count = 0;

  get count(): number {
    return this.#count;
  }

  add(record: Fields, name: string, looked: string): void {
    if (this.#count++ < MISSING_LISTED) this.#first.push({ record, name, looked: JSON.stringify(looked).slice(1, -1) });
  }

  /** Notes them as faults. `what` names the file's `total` records, and `remedy` is for when many are missing. */
  complain(total: number, what: string, remedy: string): void {
    const many = this.#count > MISSING_LISTED;
    for (const { record, name, looked } of this.#first.slice(0, many ? 1 : MISSING_LISTED)) {
      const cause = `image ${quoted(name)} not found (looked in ${looked}).`;
      const count = `Images are missing for ${this.#count} of ${total} ${what}.`;
      if (many) record.complain(`${cause} ${count} ${remedy}`);
      else record.complain(`${cause} ${record.has('image') ? "Give its path from this file's folder." : remedy}`);
    }
  }
}

// Finds the images that data sets name by an id, such as COCO's 139 or OVEN's "oven_01963180".

const IMAGE_EXTENSION = /\.(jpe?g|jpe|jfif|png|webp|avif|gif|tiff?|bmp|hei[cf])$/i;

/** COCO 2017 has 2014's ids as bare numbers. Its masks have the same names, but are PNGs. */
const COCO_NAME = /^(?:COCO_[a-z]+\d{4}_(\d{12})\.\w+|(\d{12})\.jpe?g)$/i;

interface IdSearch {
  /** The file that holds the ids. */
  readonly file: string;
  readonly images: string | undefined;
  /** COCO's split, as in "val2014". */
  readonly split: string;
  readonly signal: AbortSignal | undefined;
}

interface FoundImages {
  /** Absolute paths, by id. */
  readonly paths: ReadonlyMap<string, string>;
  /** Where the search went, for a message. */
  readonly looked: string;
}

/** The name under which an id's image was published. */
export function publishedName(id: string, split: string): string {
  return split !== '' && /^\d+$/.test(id) ? `COCO_${split}_${id.padStart(12, '0')}.jpg` : id;
}

/** The folders that the data sets' archives and instructions make, likeliest first. */
function usualFolders(base: string, split: string): string[] {
  // 2014's validation photos were spread over both of 2017's splits.
  const splits = [split || 'val2014', 'val2017', 'train2017'];
  const coco = ['', 'images', 'coco', 'coco/images'].flatMap((parent) => splits.map((name) => join(parent, name)));
  const oven = split === '' ? ['oven_images', 'infoseek_images', 'mbeir_images/oven_images'] : [];
  return [...coco, ...oven, 'images'].map((folder) => join(base, folder));
}

/** Reads each folder once at most, keeps only the names that are wanted, and stops when it has them all. */
export async function findImagesById(
  ids: ReadonlySet<string>,
  { file, images, split, signal }: IdSearch,
): Promise<FoundImages> {
  const paths = new Map<string, string>();
  const visited = new Set<string>();
  const pace = pacer();

  function idOf(name: string): string | undefined {
    const stem = name.replace(IMAGE_EXTENSION, '');
    if (stem === name) return undefined;
    const [, old, bare] = COCO_NAME.exec(name) ?? [];
    return [stem, name, (old ?? bare)?.replace(/^0+(?=\d)/, '')].find((id) => id !== undefined && ids.has(id));
  }

  /** Whether the folder exists and is new. */
  async function visit(folder: string, deep: boolean): Promise<boolean> {
    if (paths.size === ids.size) return false;
    const real = await realpath(folder).catch(() => undefined);
    // A link may lead back up the tree.
    if (real === undefined || visited.has(real)) return false;
    visited.add(real);
    const here = new Map<string, string>();
    const below: string[] = [];
    for await (const entry of entriesOf(folder, folder === images)) {
      const { name } = entry;
      const id = idOf(name);
      if (name.startsWith('.') || (id === undefined ? IMAGE_EXTENSION.test(name) : paths.has(id))) continue;
      const target = entry.isSymbolicLink() ? await stat(join(folder, name)).catch(() => undefined) : entry;
      if (target?.isDirectory()) below.push(join(folder, name));
      // A folder's order differs between disks, so it must not decide between two files with one id.
      else if (id !== undefined && target?.isFile() && name <= (here.get(id) ?? name)) here.set(id, name);
      signal?.throwIfAborted();
    }
    for (const [id, name] of here) {
      paths.set(id, join(folder, name));
      await pace();
    }
    if (deep) for (const inner of below.sort()) await visit(inner, true);
    return true;
  }

  if (images !== undefined) {
    for (const folder of [...usualFolders(images, split), images]) await visit(folder, true);
    return { paths, looked: `${images} and below` };
  }
  const home = dirname(resolve(file));
  const looked = [home];
  await visit(home, false);
  for (const folder of [home, dirname(home)].flatMap((base) => usualFolders(base, split))) {
    if (await visit(folder, true)) looked.push(folder);
  }
  return { paths, looked: looked.join(', ') };
}

/** In pieces, since reading a large folder whole would stall the event loop. One met on the way may be closed. */
async function* entriesOf(folder: string, named: boolean): AsyncIterable<Dirent> {
  try {
    yield* await opendir(folder, { bufferSize: 1024 });
  } catch (error) {
    if (named || !['ENOTDIR', 'EACCES', 'EPERM'].includes(codeOf(error) ?? '')) {
      throw fileError(error, folder, 'image folder');
    }
  }
}
