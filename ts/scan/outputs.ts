/** A scan's masked images and its sheet. It replaces or deletes only files that a scan wrote. */
import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { lstat, realpath, rm } from 'node:fs/promises';
import { basename, dirname, isAbsolute, join, parse, relative, resolve, sep } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { codeOf, fileError, InputError } from '../base/errors.js';
import { pacer } from '../base/pace.js';
import { encodePng } from '../image/encode.js';
import { pngChunk } from '../image/formats/png.js';
import type { RawImage } from '../image/image.js';
import { writeWhole } from '../store/write.js';

/**
 * A private chunk before a masked image's end, with a digest of its name and of the bytes before it. So a file that was
 * edited or renamed is the user's. A list kept in the folder could fall out of step with it after a kill.
 */
const SEAL = 'rgPF';
const END = pngChunk('IEND', Buffer.alloc(0));
const SEALED_END_BYTES = 12 + 32 + END.length;

async function sealedEnd(path: string, body: Iterable<Uint8Array> | AsyncIterable<Uint8Array>): Promise<Buffer> {
  const hash = createHash('sha256').update(`${folded(basename(path))}/`);
  for await (const piece of body) hash.update(piece);
  return Buffer.concat([pngChunk(SEAL, hash.digest()), END]);
}

async function isSealed(path: string, size: number): Promise<boolean> {
  const start = size - SEALED_END_BYTES;
  if (start <= 0) return false;
  const end = await buffer(createReadStream(path, { start }));
  return end.includes(SEAL) && end.equals(await sealedEnd(path, createReadStream(path, { end: start - 1 })));
}

async function ownerOf(path: string): Promise<'none' | 'scan' | 'user'> {
  try {
    const found = await lstat(path);
    return found.isFile() && (await isSealed(path, found.size)) ? 'scan' : 'user';
  } catch (error) {
    if (['ENOENT', 'ENOTDIR'].includes(codeOf(error) ?? '')) return 'none';
    throw fileError(error, path, 'masked image');
  }
}

export async function isMaskedImage(path: string): Promise<boolean> {
  return (await ownerOf(path).catch(() => 'user')) === 'scan';
}

async function checkMaskPath(path: string): Promise<void> {
  if ((await ownerOf(path)) !== 'user') return;
  throw new InputError(
    `${path}: a masked image would replace this, which no scan wrote or which has changed since. Move it, or name another folder for --mask-to.`,
  );
}

/** The path is checked again, since a scan can take hours. */
export async function writeMasked(path: string, image: RawImage): Promise<void> {
  const body = (await encodePng(image)).subarray(0, -END.length);
  await checkMaskPath(path);
  await writeWhole(path, [body, await sealedEnd(path, [body])]);
}

/** Deletes what an earlier scan wrote there, if anything. */
export async function withdrawMasked(path: string): Promise<void> {
  if (!(await isMaskedImage(path))) return;
  await rm(path, { force: true }).catch((error: unknown) => Promise.reject(fileError(error, path, 'masked image')));
}

// Where `maskTo` puts each image. All is settled, and checked, before anything is written.

/** The part of a scan's inputs that decides the paths. */
type Scanned = Readonly<Record<'files' | 'folders' | 'roots', readonly string[]>>;

/** A path for each of `inputs.files`. */
export async function maskPaths(inputs: Scanned, maskTo: string): Promise<string[]> {
  const paths = (await distinctNames(await relativeNames(inputs))).map((name) => join(maskTo, name));
  await checkPaths(paths, inputs, maskTo);
  return paths;
}

function steps(path: string): string[] {
  const whole = resolve(path);
  const { root } = parse(whole);
  // On Windows the root names a drive or a share, which tells two files apart.
  return [root.replace(/\W/g, ''), ...whole.slice(root.length).split(sep)].filter(Boolean);
}

/** From the deepest folder that holds all that was named. A file that does not exist may lie outside it. */
async function relativeNames({ files, roots }: Scanned): Promise<string[]> {
  const pace = pacer();
  let shared: string[] | undefined;
  for (const root of new Set(roots)) {
    const own = steps(root);
    const parting = shared?.findIndex((step, index) => step !== own[index]) ?? -1;
    shared = parting < 0 ? (shared ?? own) : own.slice(0, parting);
    await pace();
  }
  const names: string[] = [];
  for (const file of files) {
    names.push(join(...steps(dirname(file)).slice(shared?.length), basename(resolve(file))));
    await pace();
  }
  return names;
}

const LONGEST_NAME_BYTES = 255;

/** An upload's name may be as long as a name can be, and one that grew past that would end the whole scan. */
function fitted(stem: string, ending: string): string {
  const { read } = new TextEncoder().encodeInto(stem, new Uint8Array(LONGEST_NAME_BYTES - ending.length));
  return stem.slice(0, read) + ending;
}

/** `a.jpg` becomes `a.png`; if that is taken, `a.jpg.png`; and then `a.jpg-2.png`. A PNG has first claim on its name. */
async function distinctNames(names: readonly string[]): Promise<string[]> {
  const pace = pacer();
  const taken = new Set<string>();
  const claim = (name: string): string | undefined =>
    taken.has(folded(name)) ? undefined : taken.add(folded(name)) && name;
  for (const name of names) {
    let folder = dirname(name);
    while (folder !== '.' && claim(folder)) folder = dirname(folder);
    await pace();
  }
  const chosen: (string | undefined)[] = [];
  for (const name of names) {
    chosen.push(/\.png$/i.test(name) ? claim(name) : undefined);
    await pace();
  }
  const distinct: string[] = [];
  for (const [index, name] of names.entries()) {
    const { dir, base, name: bare } = parse(name);
    // A page's number is no part of an extension.
    const stem = /#page=\d+$/.test(base) ? base : bare;
    let own = chosen[index] ?? claim(join(dir, fitted(stem, '.png'))) ?? claim(join(dir, fitted(base, '.png')));
    for (let count = 2; own === undefined; count++) own = claim(join(dir, fitted(base, `-${count}.png`)));
    distinct.push(own);
    await pace();
  }
  return distinct;
}

async function checkPaths(paths: readonly string[], { files, folders }: Scanned, maskTo: string): Promise<void> {
  const folderOf = folderFinder();
  /** A write replaces a link, and does not follow it. So only the folders on the way are resolved. */
  const entry = async (path: string): Promise<string> => join(await folderOf(path), basename(path));
  const inputs = new Set<string>();
  for (const file of files) inputs.add(folded(await entry(file))).add(folded(await realPlace(file)));
  const output = await realPlace(maskTo);
  const scanned = (await Promise.all(folders.map(realPlace))).filter((folder) => isWithin(folder, output));
  const pace = pacer();
  for (const path of paths) {
    const place = await entry(path);
    const refuse = (cause: string): InputError =>
      new InputError(`${path}: ${cause}. Name another folder for --mask-to.`);
    if (!isWithin(place, output)) throw refuse(`a link on this path leads out of ${maskTo}`);
    if (inputs.has(folded(place))) throw refuse('a masked image would replace this file, which is being scanned');
    if (scanned.some((folder) => isWithin(place, folder))) throw refuse('this is in a folder that is being scanned');
    await pace();
  }
  for (const path of paths) await checkMaskPath(path);
}

// Where paths really lead.

/** The path with every link followed, as far as it exists. */
export async function realPlace(path: string): Promise<string> {
  const whole = resolve(path);
  return realpath(whole).catch(async () =>
    dirname(whole) === whole ? whole : join(await realPlace(dirname(whole)), basename(whole)),
  );
}

/** Gives the real place of a path's folder, and looks each folder up once. */
export function folderFinder(): (path: string) => Promise<string> {
  const places = new Map<string, string>();
  return async (path) => {
    const folder = dirname(path);
    const place = places.get(folder) ?? (await realPlace(folder));
    places.set(folder, place);
    return place;
  };
}

/** Whether `path` is `folder` or lies below it. */
export function isWithin(path: string, folder: string): boolean {
  const way = relative(folder, path);
  return way !== '..' && !way.startsWith(`..${sep}`) && !isAbsolute(way);
}

/** Equal for names that some file systems take for one. */
function folded(path: string): string {
  // Lower case alone keeps σ apart from ς, and ß from ss.
  return path.normalize('NFD').toLowerCase().toUpperCase().normalize('NFD');
}
