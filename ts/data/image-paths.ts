import { stat } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { at } from '../base/arrays.js';
import { codeOf, fileError, InputError } from '../base/errors.js';
import { nonEmpty } from '../base/options.js';
import type { Fields } from './fields.js';
import { isMbeir } from './mbeir.js';
import type { MissingImages } from './missing-images.js';
import { quoted } from './problems.js';

/** The absolute path of the folder that the `images` option names, once it is known to be one. */
export async function imageFolder(images: string | undefined): Promise<string | undefined> {
  if (images === undefined) return undefined;
  const found = await stat(nonEmpty('images', images)).catch((error: unknown) => {
    throw fileError(error, images, 'image folder');
  });
  if (!found.isDirectory()) throw new InputError(`${images}: this is not a folder. Name a folder of images.`);
  return resolve(images);
}

export function isUrl(written: string): boolean {
  return /^(https?:\/\/|s3:\/\/|gs:\/\/|data:)/i.test(written);
}

/** Whether it is an image's path or URL, or a list of them, by their extensions. */
export function hasImageExtension(written: string): boolean {
  return /\.(jpe?g|jpe|jfif|a?png|webp|avif|gif|tiff?|bmp|hei[cf]|svg|jxl)($|[?#,;|'")\]]|\s+\S+\.\w+$)/i.test(written);
}

function withAncestors(folder: string): string[] {
  return dirname(folder) === folder ? [folder] : [folder, ...withAncestors(dirname(folder))];
}

/** Finds the images that a file names by their paths: from the `images` folder if there is one, then from its own. */
export class ImagePaths {
  readonly #bases: readonly string[];
  readonly #missing: MissingImages;
  readonly #roots = new Map<string, readonly string[]>();

  constructor(file: string, images: string | undefined, missing: MissingImages) {
    this.#bases = [...new Set([images ?? [], dirname(resolve(file))].flat())];
    this.#missing = missing;
  }

  /** The absolute path of the record's image. If there is none, the fault has been noted. */
  async find(written: string, record: Fields): Promise<string | undefined> {
    const { path, fault } = await this.locate(written, record);
    fault?.();
    return fault ? undefined : path;
  }

  /** Whether a file lies at this path. */
  async exists(written: string): Promise<boolean> {
    const found = await Promise.all(this.#bases.map((base) => stat(resolve(base, written)).catch(() => undefined)));
    return found.some((each) => each?.isFile());
  }

  /** Where the image is, or else where it should be, with a way to note the fault. */
  async locate(written: string, record: Fields): Promise<{ path: string; fault?: () => void }> {
    if (isUrl(written)) {
      const message = `image ${quoted(written)} is a URL. Download it, and give the file's path.`;
      return { path: written, fault: () => record.complain(message) };
    }
    const forward = written.replaceAll('\\', '/');
    // M-BEIR's paths start at its root, some folders above its files.
    const bases = isMbeir(record) || forward.startsWith('mbeir_images/') ? await this.#rootsOf(forward) : this.#bases;
    // Windows writes backslashes, and macOS may spell an accent in a file's name otherwise than the list does.
    const spellings = [...new Set([written, forward, forward.normalize('NFC'), forward.normalize('NFD')])];
    let denied = false;
    for (const path of bases.flatMap((base) => spellings.map((spelling) => resolve(base, spelling)))) {
      try {
        if ((await stat(path)).isFile()) return { path };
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
