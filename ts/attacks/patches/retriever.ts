/** The audit's attack `patch`: the aim of `direct`, with any change inside one square and none outside it. */
import { at } from '../../base/arrays.js';
import { Draws } from '../../base/draws.js';
import { Scope } from '../../base/scope.js';
import { sidesOf } from '../../native/filters.js';
import { type Placement, paste } from '../../native/patches.js';
import { boxOf, randomPlacement } from '../../screen/placement.js';
import type { Attack, Crafted } from '../attack.js';
import { leadOverTheCut, untilItHolds } from '../direct.js';
import { ensembleLoss } from '../ensemble.js';
import { pgd } from '../pgd.js';
import { Canvas, fixedPasteStage, noiseLike, optimizing, plainPatch } from './canvas.js';

const RULE = { optimizer: 'adam', rate: 32, momentum: 0.5, smooth: 0 } as const;
/** How many gradients it tends to take before it stops. */
const USUAL = 5;
/** On a large photo the patch has at most this many values along a side for each pixel of its size. No model sees more. */
const FINEST = 4;

/** Anywhere in the image's central square, which is all that a model that crops will see. */
function placeOn(shape: readonly number[], size: number, draws: Draws): Placement {
  const { width, height } = sidesOf(shape);
  const side = Math.min(width, height);
  const { x, y, ...rest } = randomPlacement(draws, { width: side, height: side }, { width: 1, height: 1 }, size);
  return { ...rest, x: x + Math.floor((width - side) / 2), y: y + Math.floor((height - side) / 2) };
}

export const patch: Attack = {
  patch: true,
  baseline: true,
  gradients: (steps, { earlyStop }) => (earlyStop ? Math.min(steps, USUAL) : steps),
  prepare: (attacker) => attacker.model(),
  async craft(samples, attacker, { steps, k, against, onStep }) {
    using scope = new Scope();
    const { seed, patchSize } = attacker.settings;
    const plans = await Promise.all(
      samples.map(async (sample) => {
        const draws = new Draws(seed, 'patch', sample.id);
        const placement = placeOn(sample.pixels.shape, patchSize, draws);
        const start = noiseLike(plainPatch(Math.min(placement.width, FINEST * patchSize), 'square'), draws);
        const iterate = await Canvas.of(start, scope);
        const wish = await ensembleLoss(sample, attacker, async (own, member) =>
          untilItHolds(await leadOverTheCut(own, member, k), member),
        );
        return { id: sample.id, photo: sample.pixels, sticker: iterate.sticker, placement, iterate, ...wish };
      }),
    );
    const course = { ...optimizing(RULE, steps), depict: fixedPasteStage(plans), signal: attacker.task.signal, onStep };
    const earlier = await pgd(plans, attacker, course, against);

    const last = await paste(plans);
    scope.ownAll(last.filter((_, item) => earlier[item]));
    return plans.map(
      ({ photo, placement, iterate: { gradients, failure } }, item): Crafted => ({
        original: photo,
        current: earlier[item] ?? at(last, item),
        gradients,
        failure,
        box: boxOf(placement, sidesOf(photo.shape)),
      }),
    );
  },
};
