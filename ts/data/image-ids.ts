/** Finds the images that data sets name by an id, such as COCO's 139 or OVEN's "oven_01963180". */
import type { Dirent } from 'node:fs';
import { opendir, realpath, stat } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { codeOf, fileError } from '../base/errors.js';
import { pacer } from '../base/pace.js';

const EXTENSION = /\.(jpe?g|jpe|jfif|png|webp|avif|gif|tiff?|bmp|hei[cf])$/i;

/** COCO 2017 has 2014's ids as bare numbers. Its masks have the same names, but are PNGs. */
const COCO_NAME = /^(?:COCO_[a-z]+\d{4}_(\d{12})\.\w+|(\d{12})\.jpe?g)$/i;

export interface IdSearch {
  /** The file that holds the ids. */
  readonly file: string;
  readonly images: string | undefined;
  /** COCO's split, as in "val2014". */
  readonly split: string;
  readonly signal: AbortSignal | undefined;
}

export interface FoundImages {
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
    const stem = name.replace(EXTENSION, '');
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
      if (name.startsWith('.') || (id === undefined ? EXTENSION.test(name) : paths.has(id))) continue;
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
