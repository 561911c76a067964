/**
 * A patch on the one descent loop: its float levels are the iterate, a paste is a stage, and its update a projection.
 */

import { at } from '../../base/arrays.js';
import type { Draws } from '../../base/draws.js';
import type { Scope } from '../../base/scope.js';
import type { Stage } from '../../graph/stage.js';
import { decodeImage } from '../../image/decode.js';
import { sharpOf } from '../../image/encode.js';
import type { RawImage } from '../../image/image.js';
import {
  type Pasting,
  type PatchRule,
  type PatchTensors,
  paste,
  pasteAdjoint,
  patchStep,
} from '../../native/patches.js';
import { Tensor } from '../../native/tensor.js';
import { type Patch, type Shape, shapeMask, toSticker } from '../../screen/patch.js';
import type { Descent, Iterate } from '../descent.js';
import type { PatchRecipe } from './options.js';

export type StepListeners = Pick<Descent, 'signal' | 'onStep'>;

const GREY = 128;
/** The rate falls in a line to this share of the first. */
const LAST_RATE = 0.06;

export function plainPatch(width: number, shape: Shape, height = width): Patch {
  return { width, height, data: new Uint8Array(3 * width * height).fill(GREY), mask: shapeMask(shape, width, height) };
}

/** Uniform noise inside the patch's outline: a start, and what a patch does when it has no target. */
export function noiseLike<T extends Patch>(patch: T, draws: Draws): T {
  return { ...patch, data: patch.data.map(() => draws.whole(0, 255)) };
}

/** `start` is `grey`, `noise` or an image file, unless it is `photo` and `under` is what the patch will hide. */
export async function startingPatch(
  { start, resolution, mask }: PatchRecipe,
  draws: Draws,
  grey = plainPatch(resolution, mask),
  under?: RawImage,
): Promise<Patch> {
  if (start === 'grey') return grey;
  if (start === 'noise') return noiseLike(grey, draws);
  const { data, width, height } = under ?? (await decodeImage(start));
  const image = sharpOf({ data, width, height }).resize(grey.width, grey.height, { fit: 'cover' });
  return { ...grey, data: new Uint8Array(await image.raw().toBuffer()) };
}

/** A patch while it is crafted. No ball holds it near its start, so `original` is the patch itself. */
export class Canvas implements Iterate {
  gradients = 0;
  failure: string | undefined;
  readonly original: Tensor;
  readonly current: Tensor;

  private constructor(
    private readonly start: Patch,
    readonly sticker: PatchTensors,
    readonly moments: Tensor,
  ) {
    this.original = this.current = sticker.levels;
  }

  static async of(start: Patch, scope: Scope): Promise<Canvas> {
    const moments = await Tensor.of(new Float32Array(2 * start.data.length), [2, start.height, start.width, 3]);
    return new Canvas(start, await toSticker(start, scope), scope.own(moments));
  }

  /** As it stands, in whole levels. */
  async patch(): Promise<Patch> {
    return { ...this.start, data: new Uint8Array((await this.current.floats()).map(Math.round)) };
  }
}

/** How the loop moves canvases. */
export function optimizing(
  rule: Omit<PatchRule, 'taken'>,
  steps: number,
): Pick<Descent, 'projection' | 'steps' | 'stepSize'> {
  return {
    steps,
    stepSize: (step) => rule.rate * (1 - ((1 - LAST_RATE) * step) / steps),
    projection: (moves, rate) =>
      patchStep(
        moves.map(({ iterate, direction }) => {
          if (!(iterate instanceof Canvas)) throw new TypeError('Only a canvas can take a patch step.');
          const { sticker, moments, gradients: taken } = iterate;
          return { ...sticker, moments, gradient: direction, rule: { ...rule, rate, taken } };
        }),
      ),
  };
}

/** From each patch's levels to an image with it on. `pastings` is asked anew at each step. */
export function pasteStage(pastings: (levels: readonly Tensor[], scope: Scope) => Promise<readonly Pasting[]>): Stage {
  return async (inputs, scope) => {
    const items = await pastings(inputs, scope);
    return {
      outputs: scope.ownAll(await paste(items)),
      pullBack: async (gradients) =>
        scope.ownAll(await pasteAdjoint(gradients.map(({ item, tensor }) => ({ ...at(items, item), photo: tensor })))),
    };
  };
}

/** For patches that each keep one place on one image. */
export function fixedPasteStage(pastings: readonly Pasting[]): Stage {
  const byLevels = new Map(pastings.map((pasting) => [pasting.sticker.levels, pasting]));
  return pasteStage(async (levels) => levels.flatMap((tensor) => byLevels.get(tensor) ?? []));
}
