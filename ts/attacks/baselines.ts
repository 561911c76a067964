/** The baselines that take no gradient of the retriever: a stored perturbation, or a decoder's. */
import { Scope } from '../base/scope.js';
import { readPixels } from '../image/pixels.js';
import { type Attack, stepless } from './attack.js';

/** One perturbation for every image: the published X-Transfer's, or one trained here. */
export function stored(which: 'xtransfer' | 'universal'): Attack {
  return stepless(
    async (attacker) => attacker.perturbation(which),
    ({ pixels }, attacker, epsilon) => attacker.perturbation(which).apply(pixels, epsilon),
  );
}

export const anyattack: Attack = stepless(
  async (attacker) => {
    await attacker.decoder();
    await attacker.references();
  },
  async ({ pixels, embedding }, attacker, epsilon) => {
    using scope = new Scope();
    const reference = scope.own(await readPixels((await attacker.referenceFor(embedding)).file));
    return await (await attacker.decoder()).perturb(pixels, reference, epsilon);
  },
);
