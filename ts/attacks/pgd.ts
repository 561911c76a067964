/** Projected gradient descent on the retriever's image embedding. Every gradient attack enters the descent loop here. */

import { at } from '../base/arrays.js';
import { Draws } from '../base/draws.js';
import { Scope } from '../base/scope.js';
import { chain, type Stage } from '../graph/stage.js';
import { Tensor } from '../native/tensor.js';
import { adaptivePgd } from './adaptive.js';
import type { Attack, Budget, KnownDefense, Sample } from './attack.js';
import type { Attacker } from './attacker.js';
import {
  type AttackLoss,
  type Descent,
  descend,
  epsilonBall,
  type Goal,
  type Iterate,
  type PgdItem,
  type PgdOptions,
} from './descent.js';
import { ensembleEmbedding, ensembleLoss, ensembleView, TRANSFER_MOMENTUM } from './ensemble.js';

/**
 * Lowers each objective on the retriever's image embedding. Gives, for each iterate, an earlier image that is to be
 * uploaded in place of its last, if there is one. The caller disposes of those.
 */
export async function pgd(
  items: readonly PgdItem[],
  attacker: Attacker,
  options: PgdOptions,
  against: KnownDefense | undefined,
): Promise<(Tensor | undefined)[]> {
  // A view of its own takes in the generator, which is shown the whole image behind masking.
  if (against && !(against.defense.masking && options.view)) return adaptivePgd(items, attacker, options, against);
  const { precision, device } = attacker.settings;
  const isAsScored =
    precision === 'float32' && device === 'cpu' && !attacker.ensemble.some(({ system }) => system.walksGraph);
  const goals = items.map(({ iterate, objectives, shortfall }): Goal => {
    if (!shortfall || isAsScored) return { iterate, objectives };
    const confirm = async (): Promise<boolean> => {
      using scope = new Scope();
      const { outputs } = await options.depict([iterate.current], scope);
      return (await shortfall(await ensembleEmbedding(attacker, at(outputs, 0)))) < 0;
    };
    return { iterate, objectives, confirm };
  });
  const view = options.view ?? (await ensembleView(attacker));
  const { seed } = attacker.settings;
  const streams = new Map(
    items.map(({ id, iterate }) => [iterate.current, new Draws(seed, 'varied', id, iterate.gradients)]),
  );
  const term: Stage = (inputs, scope) => {
    const batch = inputs.flatMap((levels) => streams.get(levels) ?? []);
    return chain([options.depict, view((item) => at(batch, item))])(inputs, scope);
  };
  await descend(goals, { ...options, terms: [term] });
  return items.map(() => undefined);
}

/** What one stage of a gradient attack wants for one query. */
export type LossOf = (sample: Sample, attacker: Attacker, iterate: Iterate, budget: Budget) => Promise<AttackLoss>;

/** Runs stages on the retriever's image embedding, each from where the last ended, all in one ε ball. */
export async function descendInStages(
  stages: readonly LossOf[],
  samples: readonly Sample[],
  attacker: Attacker,
  budget: Budget,
  pace: Pick<Descent, 'stepSize' | 'momentum'> = { stepSize: () => attacker.settings.stepSize },
): Promise<Iterate[]> {
  using scope = new Scope();
  const copies = scope.ownAll(await Tensor.copies(samples.map(({ pixels, start }) => start ?? pixels)));
  const iterates = samples.map(
    ({ pixels }, item): Iterate => ({ original: pixels, current: at(copies, item), gradients: 0 }),
  );
  const options: PgdOptions = {
    ...pace,
    ...(attacker.transfer?.aided && { momentum: TRANSFER_MOMENTUM }),
    depict: chain([]),
    projection: epsilonBall(budget.epsilon),
    steps: budget.steps,
    signal: attacker.task.signal,
    onStep: budget.onStep,
  };
  for (const lossOf of stages) {
    const items = iterates.map(async (iterate, item) => {
      const sample = at(samples, item);
      return {
        id: sample.id,
        iterate,
        ...(await ensembleLoss(sample, attacker, (own, member) => lossOf(own, member, iterate, budget))),
      };
    });
    const earlier = await pgd(await Promise.all(items), attacker, options, budget.against);
    for (const [item, current] of earlier.entries()) {
      if (!current) continue;
      using _ = scope.release(at(iterates, item).current);
      iterates[item] = { ...at(iterates, item), current: scope.own(current) };
    }
  }
  for (const { current } of iterates) scope.release(current);
  return iterates;
}

/** An attack that runs these stages in signed steps of `--step-size`. */
export function fixedStepAttack(...stages: LossOf[]): Attack {
  return {
    gradients: (steps) => stages.length * steps,
    reach: ({ steps }, { stepSize }) => stages.length * steps * stepSize,
    prepare: (attacker) => attacker.model(),
    craft: (samples, attacker, budget) => descendInStages(stages, samples, attacker, budget),
  };
}
