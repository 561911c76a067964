/** The one descent loop. An attack gives it terms to lower, a projection and a step size. */

import { allOf, at } from '../base/arrays.js';
import type { Draws } from '../base/draws.js';
import { Scope } from '../base/scope.js';
import type { Stage } from '../graph/stage.js';
import { isUsable, type Vector } from '../metrics/vectors.js';
import { accumulate, signStep } from '../native/pixels.js';
import { Tensor } from '../native/tensor.js';

export interface LossValue {
  readonly loss: number;
  /** d loss / d output. */
  readonly gradient: Vector;
  /** Set when this term has nothing more to ask for. */
  readonly settled?: boolean;
}

export type Objective = (output: Vector) => Promise<LossValue>;

/** One image under attack. The loop changes `current` in place, and keeps the last two fields up to date. */
export interface Iterate {
  readonly original: Tensor;
  readonly current: Tensor;
  gradients: number;
  /** Why the attack could not go on. That says nothing about the system's robustness. */
  failure?: string | undefined;
}

export interface Goal {
  readonly iterate: Iterate;
  /** One for each term. The loss is their sum. */
  readonly objectives: readonly Objective[];
  /** Asked once every term has settled. Unless it says no, the iterate stops there. */
  readonly confirm?: (() => Promise<boolean>) | undefined;
}

/** Moves each iterate against its direction, within what is allowed. Gives each direction's sum of magnitudes. */
export type Projection = (moves: readonly { iterate: Iterate; direction: Tensor }[], step: number) => Promise<number[]>;

export function epsilonBall(epsilon: number): Projection {
  return (moves, step) =>
    signStep(
      moves.map(({ iterate: { original, current }, direction }) => ({
        original,
        current,
        gradient: direction,
        step,
        epsilon,
      })),
    );
}

export interface Descent {
  /** Each leads from the pixels to what one objective judges. */
  readonly terms: readonly Stage[];
  readonly projection: Projection;
  readonly steps: number;
  /** In levels, for the step with this index. */
  readonly stepSize: (step: number) => number;
  readonly momentum?: number;
  readonly signal?: AbortSignal | undefined;
  /** Told how many gradients each step took. */
  readonly onStep?: ((gradients: number) => void) | undefined;
}

/** The seeds of a goal's terms, or nothing if it has stopped. */
async function judge(
  { iterate, objectives, confirm }: Goal,
  tensors: readonly Tensor[],
): Promise<Vector[] | undefined> {
  const outputs = await Promise.all(tensors.map((tensor) => tensor.floats()));
  if (!outputs.every(isUsable)) {
    iterate.failure = "the model's output was zero or NaN";
    return undefined;
  }
  const values = await Promise.all(objectives.map((objective, term) => objective(at(outputs, term))));
  const stops = values.every(({ settled }) => settled) && (!confirm || (await confirm()));
  return stops ? undefined : values.map(({ gradient }) => gradient);
}

/** The gradient of each goal that has not stopped, summed over the terms. */
async function gradientsOf(goals: readonly Goal[], terms: readonly Stage[], scope: Scope): Promise<Map<Goal, Tensor>> {
  const pixels = goals.map(({ iterate }) => iterate.current);
  const passes = await allOf(terms.map((term) => term(pixels, scope)));
  const seeds = await Promise.all(
    goals.map((goal, item) =>
      judge(
        goal,
        passes.map(({ outputs }) => at(outputs, item)),
      ),
    ),
  );
  const moving = seeds.flatMap((ofTerms, item) => (ofTerms ? [{ item, ofTerms }] : []));

  let totals: Tensor[] | undefined;
  for (const [term, { outputs, pullBack }] of passes.entries()) {
    const seeded = moving.map(async ({ item, ofTerms }) => ({
      item,
      tensor: scope.own(await Tensor.of(at(ofTerms, term), at(outputs, item).shape)),
    }));
    const gradients = await pullBack(await Promise.all(seeded));
    if (totals)
      await accumulate(totals.map((sum, place) => ({ sum, term: at(gradients, place), keep: 1, unit: false })));
    totals ??= gradients;
  }
  return new Map(moving.map(({ item }, place) => [at(goals, item), at(totals ?? [], place)]));
}

/** Takes signed steps on a batch. No iterate's path depends on the others. */
export async function descend(batch: readonly Goal[], descent: Descent): Promise<void> {
  using run = new Scope();
  const velocities = new Map<Goal, Tensor>();
  let goals = batch.filter(({ iterate }) => !iterate.failure);

  for (let step = 0; step < descent.steps && goals.length > 0; step++) {
    descent.signal?.throwIfAborted();
    using scope = new Scope();
    const gradients = await gradientsOf(goals, descent.terms, scope);
    goals = [...gradients.keys()];

    let sizes: number[] | undefined;
    if (descent.momentum) {
      if (step === 0) for (const [goal, term] of gradients) velocities.set(goal, run.own(scope.release(term)));
      const keep = step === 0 ? 0 : descent.momentum;
      sizes = await accumulate(
        [...gradients].map(([goal, term]) => ({ sum: velocities.get(goal) ?? term, term, keep, unit: true })),
      );
    }
    const moves = [...gradients].map(([goal, term]) => ({
      iterate: goal.iterate,
      direction: velocities.get(goal) ?? term,
    }));
    const moved = await descent.projection(moves, descent.stepSize(step));

    for (const [place, { iterate }] of goals.entries()) {
      const size = at(sizes ?? moved, place);
      iterate.gradients++;
      if (size === 0 || !Number.isFinite(size)) iterate.failure = `the gradient was ${size === 0 ? 'zero' : 'NaN'}`;
    }
    descent.onStep?.(goals.length);
    goals = goals.filter(({ iterate }) => !iterate.failure);
  }
}

/** What an attack wants of one image's embedding. */
export interface AttackLoss {
  readonly objectives: readonly [Objective];
  /** For an attack that stops once it has worked: below 0 for a float32 embedding that bears that out. */
  readonly shortfall?: ((embedding: Vector) => Promise<number>) | undefined;
}

export interface PgdItem extends AttackLoss {
  /** Seeds the draws of a random defence. */
  readonly id: string;
  readonly iterate: Iterate;
}

/** From a batch of uploads to what is judged. `drawsOf` gives each item's random stream. */
export type View = (drawsOf: (item: number) => Draws) => Stage;

export interface PgdOptions extends Omit<Descent, 'terms'> {
  /** From a iterate's levels to the image that is uploaded. */
  readonly depict: Stage;
  /** Default: to the embedding on the attacker's models. */
  readonly view?: View;
}
