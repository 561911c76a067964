/**
 * Auto-PGD (Croce and Hein, arXiv 2003.01690): a step that halves when progress stalls, from the best point so far. The
 * change is real-valued, and the model sees it rounded, so every loss is that of an image that could be saved.
 */

import { allOf, at, mean } from '../base/arrays.js';
import { Scope } from '../base/scope.js';
import { chain } from '../graph/stage.js';
import { realStep, startChange } from '../native/pixels.js';
import { Tensor } from '../native/tensor.js';
import type { Budget, Sample } from './attack.js';
import type { Attacker } from './attacker.js';
import type { AttackLoss, Iterate, Objective, Projection } from './descent.js';
import { TRANSFER_MOMENTUM } from './ensemble.js';
import { pgd } from './pgd.js';
import { streamOf } from './random.js';

/** The share of the last move that is made again. */
const INERTIA = 0.25;
/** APGD has none, but it evens out the noise of int8 and of a defence's draws. */
const MOMENTUM = 0.5;
/** The step halves unless this share of the steps since the last checkpoint lowered the loss. */
const ENOUGH_PROGRESS = 0.75;
/** Half a level to each side, so that a small step changes a small share of the values. */
const DITHER = 0.5;

/** The steps after which progress is judged. They come ever sooner. */
function checkpointsOf(steps: number): Set<number> {
  const found = new Set<number>();
  for (let share = 0.22, gap = 0.22; share < 1; gap = Math.max(gap - 0.03, 0.06), share += gap)
    found.add(Math.ceil(share * steps));
  return found;
}

/** One image's run. */
class Search implements Disposable {
  /** The image of least loss, of those that have been judged. */
  best: Tensor | undefined;
  /** Whether the loop has judged the iterate since it last moved, and so stopped there. */
  get hasStopped(): boolean {
    return this.#draws.length > 0;
  }
  #draws: number[] = [];
  #last = Number.POSITIVE_INFINITY;
  #least = Number.POSITIVE_INFINITY;
  #since = { steps: 0, falls: 0, least: Number.POSITIVE_INFINITY, halved: true };

  constructor(
    readonly iterate: Iterate,
    public change: Tensor,
    private step: number,
    private readonly seed: number,
  ) {}

  watching(objective: Objective): Objective {
    return async (output) => {
      const value = await objective(output);
      this.#draws.push(value.loss);
      return value;
    };
  }

  /** Notes the iterate's loss, and gives the next step. With `returns`, a stall goes back to the best image. */
  async next(isCheckpoint: boolean, returns: boolean): Promise<{ step: number; inertia: number }> {
    const [loss, since] = [mean(this.#draws.splice(0)), this.#since];
    const isFirst = this.iterate.gradients === 0;
    since.steps++;
    since.falls += Number(loss < this.#last);
    this.#last = loss;
    if (returns && loss < this.#least) {
      this.best?.[Symbol.dispose]();
      this.best = at(await Tensor.copies([this.iterate.current]), 0);
    }
    this.#least = Math.min(this.#least, loss);
    if (isCheckpoint) {
      const halved = since.falls < ENOUGH_PROGRESS * since.steps || (!since.halved && this.#least >= since.least);
      this.#since = { steps: 0, falls: 0, least: this.#least, halved };
      if (halved) this.step /= 2;
      if (halved && this.best && loss > this.#least) {
        using _ = this.change;
        this.change = await startChange(this.iterate.original, this.best, DITHER, this.seed + this.iterate.gradients);
        // This gradient is of the image that was left.
        return { step: 0, inertia: 0 };
      }
    }
    return { step: this.step, inertia: isFirst ? 0 : INERTIA };
  }

  [Symbol.dispose](): void {
    this.best?.[Symbol.dispose]();
    this.change[Symbol.dispose]();
  }
}

export interface ApgdItem {
  readonly sample: Sample;
  readonly loss: AttackLoss;
  /** The image to go on from. Absent: a random point of the ε ball. */
  readonly from?: Tensor | undefined;
}

export interface ApgdRun {
  /** Each run has draws of its own. */
  readonly name: string;
  /** As a share of ε. */
  readonly firstStep: number;
}

/** The caller disposes of each iterate's `current`. */
export async function apgd(
  items: readonly ApgdItem[],
  attacker: Attacker,
  budget: Budget,
  run: ApgdRun,
): Promise<Iterate[]> {
  const { epsilon, steps, against, onStep } = budget;
  using scope = new Scope();
  const searches = await allOf(
    items.map(async ({ sample: { id, pixels }, from }) => {
      const current = scope.own(at(await Tensor.copies([from ?? pixels]), 0));
      const seed = streamOf(attacker.settings.seed, `${run.name} ${id}`);
      const change = await startChange(pixels, current, from ? DITHER : epsilon, seed);
      return scope.own(new Search({ original: pixels, current, gradients: 0 }, change, run.firstStep * epsilon, seed));
    }),
  );
  const aided = attacker.transfer?.aided === true;
  // Among noisy losses the least is only the luckiest, and behind a detector it may be one that is turned away.
  const returns = !aided && !against?.defense.random && !against?.detector;
  const checkpoints = checkpointsOf(steps);
  const projection: Projection = async (moves) => {
    const sized = moves.map(async ({ iterate, direction: gradient }) => {
      const search = at(
        searches.filter((each) => each.iterate === iterate),
        0,
      );
      const size = await search.next(checkpoints.has(iterate.gradients + 1), returns);
      return {
        original: iterate.original,
        current: iterate.current,
        change: search.change,
        gradient,
        epsilon,
        ...size,
      };
    });
    return realStep(await allOf(sized));
  };
  const watched = items.map(({ sample, loss }, place) => {
    const search = at(searches, place);
    const objectives = [search.watching(loss.objectives[0])] as const;
    return { ...loss, objectives, id: `${run.name} ${sample.id}`, iterate: search.iterate };
  });
  const { signal } = attacker.task;
  const momentum = aided ? TRANSFER_MOMENTUM : MOMENTUM;
  const earlier = await pgd(
    watched,
    attacker,
    { depict: chain([]), projection, steps, stepSize: () => 0, momentum, signal, onStep },
    against,
  );
  return await allOf(
    searches.map(async ({ iterate, best, hasStopped }, place) => ({
      ...iterate,
      current: earlier[place] ?? at(await Tensor.copies([(!hasStopped && best) || iterate.current]), 0),
    })),
  );
}
