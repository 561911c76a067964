/** `files:DIR`: images that another tool altered, scored as they decode. */
import { readFile } from 'node:fs/promises';
import { fileError, InputError } from '../../base/errors.js';
import { readPixels } from '../../image/pixels.js';
import type { Tensor } from '../../native/tensor.js';
import { sha256 } from '../../store/checksum.js';
import { stepless } from '../attack.js';
import type { ChosenAttack } from '../catalogue.js';
import { filesNeedAudit } from '../names.js';
import { type Accepted, survey } from './survey.js';

async function load({ file, digest }: Accepted): Promise<Tensor> {
  const bytes = await readFile(file).catch((error: unknown) => {
    throw fileError(error, file, 'altered image');
  });
  if (sha256(bytes) === digest) return readPixels(bytes);
  throw new InputError(
    `${file}: this image changed while the audit ran. Restore it to resume, or name another folder with --out.`,
  );
}

function withPictures(name: string, pictures: ReadonlyMap<string, Accepted>): ChosenAttack {
  const alter = ({ id }: { id: string }): Promise<Tensor> => {
    const picture = pictures.get(id);
    if (!picture) throw new Error(`The image of "${id}" in ${name} was not checked.`);
    return load(picture);
  };
  return { ...stepless(async () => undefined, alter), name };
}

export function filesAttack(name: string, folder: string): ChosenAttack {
  return {
    ...withPictures(name, new Map()),
    // An audit goes on with what `inspect` gives, so only the attack on one image comes here.
    prepare: () => Promise.reject(filesNeedAudit()),
    async inspect(queries, all, epsilons, task) {
      const { pictures, digest } = await survey(folder, queries, all, Math.max(...epsilons), task);
      const distances = [...pictures.values()].map(({ distance }) => distance);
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
      return { ...withPictures(name, pictures), source: digest, epsilons: [epsilon] };
    },
  };
}
