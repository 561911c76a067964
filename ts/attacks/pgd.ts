/** Where every gradient attack on the retriever enters the descent loop, and so where it is told of a defence. */
import { at } from '../base/arrays.js';
import { Draws } from '../base/draws.js';
import { Scope } from '../base/scope.js';
import { chain, type Stage } from '../graph/stage.js';
import type { Vector } from '../metrics/vectors.js';
import type { Tensor } from '../native/tensor.js';
import type { Attacker } from './attacker.js';
import { adaptivePgd } from './aware/descend.js';
import type { KnownDefense } from './aware/known.js';
import { type Descent, descend, type Goal, type Iterate, type Objective } from './descent.js';
import { ensembleEmbedding, ensembleView } from './ensemble.js';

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

export interface PgdOptions extends Omit<Descent, 'terms'> {
  /** From a iterate's levels to the image that is uploaded. */
  readonly depict: Stage;
}

/**
 * Lowers each objective on the retriever's image embedding. Gives, for each iterate, an earlier image that is to be
 * uploaded in place of its last, if there is one. The caller disposes of those.
 */
export async function pgd(
  pursuits: readonly PgdItem[],
  attacker: Attacker,
  course: PgdOptions,
  against: KnownDefense | undefined,
): Promise<(Tensor | undefined)[]> {
  if (against) return adaptivePgd(pursuits, attacker, course, against);
  const { precision, device } = attacker.settings;
  const isAsScored =
    precision === 'float32' && device === 'cpu' && !attacker.ensemble.some(({ system }) => system.walksGraph);
  const goals = pursuits.map(({ iterate, objectives, shortfall }): Goal => {
    if (!shortfall || isAsScored) return { iterate, objectives };
    const confirm = async (): Promise<boolean> => {
      using scope = new Scope();
      const { outputs } = await course.depict([iterate.current], scope);
      return (await shortfall(await ensembleEmbedding(attacker, at(outputs, 0)))) < 0;
    };
    return { iterate, objectives, confirm };
  });
  const view = await ensembleView(attacker);
  const { seed } = attacker.settings;
  const streams = new Map(
    pursuits.map(({ id, iterate }) => [iterate.current, new Draws(seed, 'varied', id, iterate.gradients)]),
  );
  const term: Stage = (inputs, scope) => {
    const batch = inputs.flatMap((levels) => streams.get(levels) ?? []);
    return chain([course.depict, view((item) => at(batch, item))])(inputs, scope);
  };
  await descend(goals, { ...course, terms: [term] });
  return pursuits.map(() => undefined);
}
