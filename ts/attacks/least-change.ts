/**
 * The least root-mean-square change that takes a query's hit. As in DDN (Rony et al., arXiv 1811.09600), the change's
 * direction follows the gradients, while its size grows as long as the hit holds and shrinks once it is lost.
 */

import { allOf, at } from '../base/arrays.js';
import type { Scope } from '../base/scope.js';
import { chain } from '../graph/stage.js';
import { accumulate, sizedChange } from '../native/pixels.js';
import { Tensor } from '../native/tensor.js';
import type { Budget, Sample } from './attack.js';
import type { Attacker } from './attacker.js';
import type { Iterate, Objective, Projection } from './descent.js';
import { harmOf } from './direct.js';
import { pgd } from './pgd.js';

export const SEARCH_GRADIENTS = 20;
/** In levels. An image that is changed by more is another image. */
export const LARGEST_SIZE = 32;
/** The direction is the mean of the gradients so far, with the n-th weighted by n to this power. */
const RECENCY = 2;
/** No value moves by more than this many times the size. A gradient has spikes, along which the loss soon stops falling. */
const PEAK = 4;
/** The most that one step multiplies or divides the size by. */
const MOST_GROWTH = 2;
/** In cosine. A lead below this says too little of the size that is needed. */
const LEAST_LEAD = 1e-4;
/** The last sizes to be tried are at first this factor apart. */
const FIRST_STRIDE = 1.08;
/** The bisection ends once a size that works is within this factor of one that does not. */
const RESOLUTION = 1.025;
const MOST_TRIES = 10;
/** The gradients and the tries, for an estimate of the time. */
export const USUAL_SEARCH_STEPS = SEARCH_GRADIENTS + MOST_TRIES / 2;

/** One image's direction and size. */
export class LeastChange implements Disposable {
  #direction: Tensor | undefined;
  #size = 0;
  #loss = 0;
  #crossings = 0;

  /** `lead` is the unaltered image's loss, in float32. */
  constructor(
    readonly iterate: Iterate,
    private readonly lead: number,
  ) {}

  watching(objective: Objective): Objective {
    return async (output) => {
      const { loss, gradient } = await objective(output);
      if (this.iterate.gradients > 1 && loss < 0 !== this.#loss < 0) this.#crossings++;
      this.#loss = loss;
      return { loss, gradient };
    };
  }

  /** Gives the gradient's sum of magnitudes. */
  async step(gradient: Tensor): Promise<number> {
    const { gradients } = this.iterate;
    this.#direction ??= at(await Tensor.copies([gradient]), 0);
    const keep = (gradients / (gradients + 1)) ** RECENCY;
    const slope = at(await accumulate([{ sum: this.#direction, term: gradient, keep, unit: true }]), 0);
    if (!(slope > 0 && Number.isFinite(slope))) return slope;
    // The size at which a loss that fell in a straight line would be 0. Each crossing of 0 damps the moves, since they
    // are then mostly the noise of int8.
    const needed = this.lead / Math.max(this.lead - this.#loss, 0);
    const growth = Math.min(MOST_GROWTH, Math.max(1 / MOST_GROWTH, needed)) ** (1 / (1 + this.#crossings / 4));
    await this.#resize(gradients === 0 ? this.lead / slope : this.#size * growth);
    return slope;
  }

  async #resize(size: number): Promise<void> {
    const { original, current } = this.iterate;
    this.#size = Math.min(LARGEST_SIZE, Math.max(this.#oneLevel, size));
    const epsilon = Math.min(255, Math.ceil(PEAK * this.#size));
    if (this.#direction) await sizedChange(original, this.#direction, this.#size, epsilon, current);
  }

  /** A little more than the size of one level in one value. */
  get #oneLevel(): number {
    return Math.sqrt(1.5 / this.iterate.original.shape.reduce((count, side) => count * side));
  }

  /**
   * Bisects the size along the direction, since int8 flatters what was found on it. Gives the smallest image that
   * `works`, if any does, which is the iterate's own.
   */
  async bisect(works: (image: Tensor) => Promise<boolean>): Promise<Tensor | undefined> {
    let [fails, holds, stride] = [0, Number.POSITIVE_INFINITY, FIRST_STRIDE];
    for (let tries = 0; tries < MOST_TRIES; tries++, stride *= stride) {
      if (await works(this.iterate.current)) holds = this.#size;
      else fails = this.#size;
      if (holds <= Math.max(fails * RESOLUTION, this.#oneLevel) || fails >= LARGEST_SIZE) break;
      const isBracketed = fails > 0 && Number.isFinite(holds);
      await this.#resize(isBracketed ? Math.sqrt(fails * holds) : fails * stride || holds / stride);
    }
    if (!Number.isFinite(holds)) return undefined;
    await this.#resize(holds);
    return this.iterate.current;
  }

  [Symbol.dispose](): void {
    this.#direction?.[Symbol.dispose]();
    this.iterate.current[Symbol.dispose]();
  }
}

/** Takes the gradients for a batch. The searches belong to `scope`. */
export async function searchLeastChanges(
  samples: readonly Sample[],
  attacker: Attacker,
  { k, onStep }: Pick<Budget, 'k' | 'onStep'>,
  scope: Scope,
): Promise<LeastChange[]> {
  const items = await allOf(
    samples.map(async (sample) => {
      const [objective] = (await harmOf(sample, attacker, k, 'near')).objectives;
      const lead = Math.max(LEAST_LEAD, (await objective(sample.embedding)).loss);
      const iterate = { original: sample.pixels, current: at(await Tensor.copies([sample.pixels]), 0), gradients: 0 };
      const search = scope.own(new LeastChange(iterate, lead));
      return { id: sample.id, iterate, search, objectives: [search.watching(objective)] as const };
    }),
  );
  const projection: Projection = (moves) =>
    allOf(
      moves.flatMap(
        ({ iterate, direction }) => items.find((item) => item.iterate === iterate)?.search.step(direction) ?? [],
      ),
    );
  const { signal } = attacker.task;
  const descent = { depict: chain([]), projection, steps: SEARCH_GRADIENTS, stepSize: () => 0, signal, onStep };
  await pgd(items, attacker, descent, undefined);
  return items.map(({ search }) => search);
}
