/** `files:DIR`: images that another tool altered, scored as they decode. */

import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import { fileError, InputError } from '../../base/errors.js';
import { contentPin } from '../../base/schema.js';
import { readPixels } from '../../image/pixels.js';
import type { Tensor } from '../../native/tensor.js';
import { sha256 } from '../../store/checksum.js';
import { type AttackComponent, type Sample, stepless } from '../attack.js';
import { type FilesChoice, toRowName } from '../names.js';
import { type Accepted, survey } from './survey.js';

/** A shell leaves `~` alone after a colon or a comma. */
export function withHome(path: string): string {
  return /^~(?:$|[/\\])/.test(path) ? join(homedir(), path.slice(1)) : path;
}

export function filesFolderOf(choice: FilesChoice): string {
  const folder = choice.slice('files:'.length);
  if (folder === '') throw new InputError('--attack files: names no folder. Write it as files:DIR, with no space.');
  return withHome(folder);
}

/** A row's name for each folder, by its absolute path. Folders of one name are told apart by their parents', then by number. */
export function rowNames(given: readonly string[]): Map<string, string> {
  const folders = [...new Set(given.map((folder) => resolve(folder)))].sort();
  if (folders.length === 1) return new Map(folders.map((folder) => [folder, 'files']));
  const own = (folder: string): string => toRowName(basename(folder), 30);
  const names = new Map<string, string>();
  for (const folder of folders) {
    const shared = folders.some((other) => other !== folder && own(other) === own(folder));
    const parent = shared ? toRowName(basename(dirname(folder)), 14) : '';
    const stem = toRowName(`files ${parent} ${own(folder)}`, 36);
    let name = stem;
    for (let number = 2; [...names.values()].includes(name); number++) name = `${stem}-${number}`;
    names.set(folder, name);
  }
  return names;
}

async function load({ file, digest }: Accepted): Promise<Tensor> {
  const bytes = await readFile(file).catch((error: unknown) => {
    throw fileError(error, file, 'altered image');
  });
  if (sha256(bytes) === digest) return readPixels(bytes);
  throw new InputError(
    `${file}: this image changed while the audit ran. Restore it to resume, or name another folder with --out.`,
  );
}

export function filesAttack(name: string, folder: string): AttackComponent {
  return {
    name,
    summary: 'Images that another tool made, checked against ε and scored here. Its effort is not known.',
    options: {},
    imported: true,
    baseline: true,
    async open(_, { queries, allQueries, epsilons, ...task }) {
      const { images, digest } = await survey(folder, queries, allQueries, Math.max(...epsilons), task);
      const distances = [...images.values()].map(({ distance }) => distance);
      const furthest = distances.reduce((most, distance) => Math.max(most, distance), 0);
      const unaltered = distances.filter((distance) => distance === 0).length;
      // They would do no harm, and so pass any gate.
      if (furthest === 0) {
        throw new InputError(
          `${folder}: every image is the same as its original. Name the folder of the altered ones, and check that the tool's change survives rounding to 8 bits.`,
        );
      }
      if (unaltered > 0) {
        task.onNotice?.(
          `Warning: ${folder} holds the unaltered image for ${unaltered} of ${distances.length} queries. Each counts as an attack that did no harm.`,
        );
      }
      const epsilon = Math.min(...epsilons.filter((listed) => listed >= furthest));
      const alter = ({ id }: Sample): Promise<Tensor> => {
        const accepted = images.get(id);
        if (!accepted) throw new Error(`The image of "${id}" in ${name} was not checked.`);
        return load(accepted);
      };
      return {
        ...stepless(alter),
        bounds: [{ epsilon }],
        pins: () => ({ [`the pictures of ${name}`]: contentPin(sha256(digest)) }),
      };
    },
    describe: () => ({
      notes: [
        'Another tool made the images of a files row. Their ε was checked, but not what that tool knew, and they have no aware figure.',
      ],
    }),
  };
}
