/** Where every gradient attack on the retriever enters the descent loop, and so where it is told of a defence. */
import { at } from '../base/arrays.js';
import { Draws } from '../base/draws.js';
import { Scope } from '../base/scope.js';
import { chain, type Stage } from '../graph/stage.js';
import type { Vector } from '../metrics/vectors.js';
import type { Tensor } from '../native/tensor.js';
import type { Attacker } from './attacker.js';
import { descendAware } from './aware/descend.js';
import type { KnownDefense } from './aware/known.js';
import { type Descent, descend, type Goal, type Objective, type Subject } from './descent.js';
import { jointEmbedding, jointView } from './ensemble.js';

/** What an attack wants of one picture's embedding. */
export interface Wish {
  readonly objectives: readonly [Objective];
  /** For an attack that stops once it has worked: below 0 for a float32 embedding that bears that out. */
  readonly shortfall?: ((embedding: Vector) => Promise<number>) | undefined;
}

export interface Pursuit extends Wish {
  /** Seeds the draws of a random defence. */
  readonly id: string;
  readonly subject: Subject;
}

export interface Course extends Omit<Descent, 'terms'> {
  /** From a subject's levels to the picture that is uploaded. */
  readonly depict: Stage;
}

/**
 * Lowers each objective on the retriever's image embedding. Gives, for each subject, an earlier picture that is to be
 * uploaded in place of its last, if there is one. The caller disposes of those.
 */
export async function pursue(
  pursuits: readonly Pursuit[],
  attacker: Attacker,
  course: Course,
  against: KnownDefense | undefined,
): Promise<(Tensor | undefined)[]> {
  if (against) return descendAware(pursuits, attacker, course, against);
  const { precision, device } = attacker.settings;
  const isAsScored =
    precision === 'float32' && device === 'cpu' && !attacker.crew.some(({ system }) => system.walksGraph);
  const goals = pursuits.map(({ subject, objectives, shortfall }): Goal => {
    if (!shortfall || isAsScored) return { subject, objectives };
    const confirm = async (): Promise<boolean> => {
      using scope = new Scope();
      const { outputs } = await course.depict([subject.current], scope);
      return (await shortfall(await jointEmbedding(attacker, at(outputs, 0)))) < 0;
    };
    return { subject, objectives, confirm };
  });
  const view = await jointView(attacker);
  const { seed } = attacker.settings;
  const streams = new Map(
    pursuits.map(({ id, subject }) => [subject.current, new Draws(seed, 'varied', id, subject.gradients)]),
  );
  const term: Stage = (inputs, scope) => {
    const batch = inputs.flatMap((levels) => streams.get(levels) ?? []);
    return chain([course.depict, view((item) => at(batch, item))])(inputs, scope);
  };
  await descend(goals, { ...course, terms: [term] });
  return pursuits.map(() => undefined);
}
