/** The attacker's captions, reference images and stored perturbations, read and checked before any slow work. */
import { at, range } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { packagePath } from '../base/package.js';
import { readCaptions } from '../data/captions.js';
import { checkImages, Faults } from '../data/faults.js';
import { listImages } from '../image/decode.js';
import { Perturbation } from './perturbation.js';
import type { AttackSettings } from './settings.js';

export interface Materials {
  /** Absent: the knowledge base's texts serve. */
  readonly captions: readonly string[] | undefined;
  /** The files of the `references` folder, if one was named. */
  readonly references: readonly string[] | undefined;
  /** The images of all queries, before any limit, so that a limit changes no result. */
  readonly queryImages: readonly string[];
  /** Each is there if its attack was asked for. */
  readonly xtransfer: Perturbation | undefined;
  readonly universal: Perturbation | undefined;
}

/** Where the reference images come from. Without `files`, they are the knowledge base's. */
export interface PoolChoice {
  readonly description: string;
  readonly files?: readonly string[];
}

/** At most `most` files, evenly spaced. */
function spread(files: readonly string[], most: number): string[] {
  const count = Math.min(files.length, most);
  return range(count).map((index) => at(files, Math.floor((index * files.length) / count)));
}

async function readReferences(folder: string, most: number): Promise<string[]> {
  const files = spread(await listImages(folder), most);
  if (files.length === 0) throw new InputError(`${folder}: no images found for --references. Name a folder of photos.`);
  await checkImages(files.map((image) => ({ image })));
  return files;
}

/** The file of an attack whose weights are not shipped. */
export function publishedFile(settings: AttackSettings, attack: 'xtransfer' | 'anyattack'): string {
  const file = settings[attack];
  if (file !== undefined) return file;
  throw new InputError(
    `The attack ${attack} needs its published weights. Name them with --${attack}; docs/baselines.md says how to convert them.`,
  );
}

export function universalOr(file: string | undefined): Promise<Perturbation> {
  return file === undefined ? Perturbation.builtIn() : Perturbation.read(file);
}

export async function readMaterials(
  settings: AttackSettings,
  queryImages: readonly string[],
  attacks: readonly string[] = [],
): Promise<Materials> {
  const { captions, references, poolSize } = settings;
  const faults = new Faults();
  const forAttack = async <T>(name: string, read: () => T | Promise<T>): Promise<T | undefined> =>
    attacks.includes(name) ? faults.attempt(read) : undefined;
  await forAttack('anyattack', () => publishedFile(settings, 'anyattack'));
  const materials = {
    xtransfer: await forAttack('xtransfer', () => Perturbation.read(publishedFile(settings, 'xtransfer'))),
    universal: await forAttack('universal', () => universalOr(settings.universal)),
    captions: captions === undefined ? undefined : [...new Set(await faults.attempt(() => readCaptions(captions)))],
    references: references === undefined ? undefined : await faults.attempt(() => readReferences(references, poolSize)),
    queryImages: spread([...new Set(queryImages)], poolSize),
  };
  return faults.last(() => materials);
}

export async function choosePool({ references, queryImages }: Materials, baseImages: number): Promise<PoolChoice> {
  if (references) return { description: `${references.length} images from the named folder`, files: references };
  if (baseImages > 0) return { description: `the knowledge base's ${baseImages} images` };
  if (queryImages.length > 1)
    return { description: `${queryImages.length} of the queries' images`, files: queryImages };
  const files = await listImages(packagePath('demo', 'photos'));
  return { description: `the ${files.length} built-in photos`, files };
}
