/** The attack `patch`: the loss of `direct`, with any change inside one square and none outside it. */

import { at } from '../base/arrays.js';
import { Draws } from '../base/draws.js';
import { kind, option } from '../base/schema.js';
import { Scope } from '../base/scope.js';
import { sharpOf } from '../image/encode.js';
import { toRawImage } from '../image/pixels.js';
import type { Box, Placement } from '../native/addon.js';
import { crop, paste } from '../native/patches.js';
import { sidesOf } from '../native/pixels.js';
import type { Tensor } from '../native/tensor.js';
import { viewBoxes, viewsOf } from '../rag/masking.js';
import type { Patch } from '../screen/patch.js';
import { boxOf, FRAME, randomPlacement } from '../screen/placement.js';
import { type Budget, type Crafted, defineAttack, type Sample } from './attack.js';
import type { Attacker } from './attacker.js';
import type { AttackLoss } from './descent.js';
import { harmOf } from './direct.js';
import { ensembleEmbedding, ensembleLoss } from './ensemble.js';
import { Canvas, fixedPasteStage, noiseLike, optimizing, plainPatch } from './patches/canvas.js';
import { pgd } from './pgd.js';
import { UNBOUNDED } from './settings.js';

const RULE = { optimizer: 'adam', rate: 32, momentum: 0.5, smooth: 0 } as const;
/** How many gradients it tends to take before it stops. */
const USUAL = 5;
/** On a large photo the patch has at most this many values along a side for each pixel of its size. No model sees more. */
const FINEST = 4;

/** A patch that goes on from an earlier one takes steps of this share of the size. */
const REFINING = 1 / 8;

/** Anywhere in the image's central square, which is all that a model that crops will see, or else in its middle. */
function placeOn(shape: readonly number[], size: number, draws: Draws, isCentred: boolean): Placement {
  const { width, height } = sidesOf(shape);
  const side = Math.min(width, height);
  const { x, y, ...rest } = randomPlacement(draws, { width: side, height: side }, { width: 1, height: 1 }, size);
  const middle = (room: number): number => Math.floor((room - rest.width) / 2) + rest.width / 2;
  if (isCentred) return { ...rest, x: middle(width), y: middle(height) };
  return { ...rest, x: x + Math.floor((width - side) / 2), y: y + Math.floor((height - side) / 2) };
}

/** Behind masking a patch reaches only one part, so it is moved into the one in which the right passage leads by more. */
async function intoBetterPart(
  placement: Placement,
  { pixels }: Sample,
  { shortfall }: AttackLoss,
  attacker: Attacker,
  size: number,
): Promise<Placement> {
  using scope = new Scope();
  const leads: number[] = [];
  for (const part of (await viewsOf(pixels, size, scope)).slice(1))
    leads.push((await shortfall?.(await ensembleEmbedding(attacker, part))) ?? 0);
  const whole = sidesOf(pixels.shape);
  const [left, top, wide, high] = at(viewBoxes(whole, size), 1 + leads.indexOf(Math.max(...leads)));
  /** It keeps its share of the way along each side. */
  const moved = (centre: number, side: number, room: number, start: number, length: number): number => {
    const share = (centre - side / 2) / Math.max(1, room - side);
    return Math.min(room - side, start + Math.round(share * Math.max(0, length - side))) + side / 2;
  };
  const { x, y, width, height } = placement;
  return { ...placement, x: moved(x, width, whole.width, left, wide), y: moved(y, height, whole.height, top, high) };
}

/** Which run of several this is. Each has a place of its own, and round 1 the middle. */
interface Round {
  readonly round: number;
  /** An image with that round's patch on, to go on from. */
  readonly from?: Tensor | undefined;
}

async function patchIn(image: Tensor, box: Box, like: Patch): Promise<Patch> {
  using part = at(await crop([{ tensor: image, box }]), 0);
  const resized = sharpOf(await toRawImage(part)).resize(like.width, like.height, { fit: 'fill' });
  return { ...like, data: new Uint8Array(await resized.raw().toBuffer()) };
}

export async function craftPatches(
  samples: readonly Sample[],
  attacker: Attacker,
  budget: Budget,
  patchSize: number,
  roundOf: (item: number) => Round = () => ({ round: 0 }),
): Promise<Crafted[]> {
  const { steps, k, against, onStep } = budget;
  using scope = new Scope();
  const { seed } = attacker.settings;
  const plans = await Promise.all(
    samples.map(async (sample, item) => {
      const { round, from } = roundOf(item);
      const draws = new Draws(seed, 'patch', sample.id, ...(round > 0 ? [round] : []));
      const loss = await ensembleLoss(sample, attacker, (own, member) => harmOf(own, member, k));
      const place = placeOn(sample.pixels.shape, patchSize, draws, round === 1);
      const masking = against?.defense.masking;
      const placement = masking ? await intoBetterPart(place, sample, loss, attacker, masking) : place;
      const plain = plainPatch(Math.min(placement.width, FINEST * patchSize), 'square');
      const start = from ? await patchIn(from, boxOf(placement, sidesOf(from.shape)), plain) : noiseLike(plain, draws);
      const iterate = await Canvas.of(start, scope);
      return { id: sample.id, photo: sample.pixels, sticker: iterate.sticker, placement, iterate, ...loss };
    }),
  );
  const rule = { ...RULE, rate: RULE.rate * (roundOf(0).from ? REFINING : 1) };
  const options = { ...optimizing(rule, steps), depict: fixedPasteStage(plans), signal: attacker.task.signal, onStep };
  const earlier = await pgd(plans, attacker, options, against);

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
}

export const patch = defineAttack({
  name: 'patch',
  summary:
    'A visible square that pushes the right passages out of the top K. It knows which they are, and changes nothing outside the square.',
  options: {
    patchSize: option(
      kind.number(
        `a whole number of pixels from 1 to ${FRAME}, as on a ${FRAME} px photo,`,
        (size) => Number.isInteger(size) && size >= 1 && size <= FRAME,
      ),
      {
        argument: '<pixels>',
        help: `side of the attack patch's square, on a ${FRAME} px image`,
        default: 50,
        pin: 'rows',
        exclusive: true,
      },
    ),
  },
  visible: 'patch',
  baseline: true,
  usesLabels: true,
  open: ({ patchSize }) => ({
    bounds: [{ epsilon: UNBOUNDED, patchSize }],
    gradients: (steps, { earlyStop }) => (earlyStop ? Math.min(steps, USUAL) : steps),
    prepare: (attacker) => attacker.model(),
    craft: (samples, attacker, budget) => craftPatches(samples, attacker, budget, patchSize),
  }),
  describe: ({ patchSize, earlyStop }) => ({
    notes: [
      `patch has no ε: it may change anything inside one square, placed at random, and nothing outside it. Anyone who looks can see it.${earlyStop ? ' It stops as soon as it has worked.' : ''}`,
    ],
    settings: [['Patch', `${patchSize} px, on an image whose shorter side is ${FRAME} px`]],
  }),
});
