/** Where `maskTo` puts each image. All is settled, and checked, before anything is written. */
import { basename, dirname, join, parse, resolve, sep } from 'node:path';
import { InputError } from '../base/errors.js';
import { pacer } from '../base/pace.js';
import type { Inputs } from './inputs.js';
import { checkMaskPath } from './outputs.js';
import { folded, folderFinder, isWithin, realPlace } from './places.js';

/** A path for each of `inputs.files`. */
export async function maskPaths(inputs: Inputs, maskTo: string): Promise<string[]> {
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
async function relativeNames({ files, roots }: Inputs): Promise<string[]> {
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
    const { dir, base, name: stem } = parse(name);
    let own = chosen[index] ?? claim(join(dir, fitted(stem, '.png'))) ?? claim(join(dir, fitted(base, '.png')));
    for (let count = 2; own === undefined; count++) own = claim(join(dir, fitted(base, `-${count}.png`)));
    distinct.push(own);
    await pace();
  }
  return distinct;
}

async function checkPaths(paths: readonly string[], { files, folders }: Inputs, maskTo: string): Promise<void> {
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
