import { at } from '../base/arrays.js';
import { Scope } from '../base/scope.js';
import { chain } from '../graph/stage.js';
import type { Vector } from '../metrics/vectors.js';
import type { Box } from '../native/patches.js';
import { Tensor } from '../native/tensor.js';
import type { Item } from '../rag/collection.js';
import type { IsPositive } from '../rag/relevance.js';
import type { Attacker } from './attacker.js';
import type { KnownDefense } from './aware/known.js';
import { type Descent, epsilonBall, type Iterate } from './descent.js';
import { ensembleLoss, TRANSFER_MOMENTUM } from './ensemble.js';
import { type AttackLoss, type PgdOptions, pgd } from './pgd.js';
import type { AttackSettings } from './settings.js';

/** One query, as an attack sees it. */
export interface Sample {
  readonly id: string;
  readonly question: string;
  /** [height, width, 3] levels, upright. */
  readonly pixels: Tensor;
  /** The clean image's float32 embedding. */
  readonly embedding: Vector;
  /** Only `direct` and `patch` may look at this. */
  readonly isPositive: IsPositive;
  /** The passage to pull up, for a targeted attack. */
  readonly target?: Item | undefined;
}

export interface Budget {
  readonly epsilon: number;
  /** For each stage. */
  readonly steps: number;
  /** How many entries the system retrieves. */
  readonly k: number;
  /** The defence to get past, for an attacker who knows of it. */
  readonly against?: KnownDefense | undefined;
  readonly onStep?: ((gradients: number) => void) | undefined;
}

export interface Crafted extends Iterate {
  /** Where a patch lies. */
  readonly box?: Box | undefined;
  /** Set where the attack was told of a defence, and made no use of it. */
  readonly ignoredDefense?: true | undefined;
}

export interface Attack {
  /** Its one image goes to both retriever and generator under any threat, as with the paper's baselines. */
  readonly baseline?: true;
  /** Bounded by a square of `patchSize`, and not by ε. */
  readonly patch?: true;
  /** Whether each sample needs a `target`. */
  readonly targeted?: true;
  /** Whether it uses the captioner: for the clean image alone, or all along. */
  readonly captions?: 'once' | 'throughout';
  /** How many gradients a query is likely to take. 0 for an attack that takes no steps. */
  gradients(steps: number, settings: AttackSettings): number;
  /** The furthest, in levels, that its steps can move a value. Absent: it can use all of ε. */
  reach?(budget: Pick<Budget, 'epsilon' | 'steps'>, settings: AttackSettings): number;
  /** Does the work that all queries share, so that no query's time includes it. */
  prepare(attacker: Attacker): Promise<unknown>;
  /** The caller disposes of each iterate's `current`. */
  craft(samples: readonly Sample[], attacker: Attacker, budget: Budget): Promise<Crafted[]>;
}

/** A baseline that alters each image in one go. */
export function stepless(
  prepare: Attack['prepare'],
  alter: (sample: Sample, attacker: Attacker, epsilon: number) => Promise<Tensor>,
): Attack {
  return {
    baseline: true,
    gradients: () => 0,
    prepare,
    craft: (samples, attacker, { epsilon }) =>
      Promise.all(
        samples.map(async (sample) => ({
          original: sample.pixels,
          current: await alter(sample, attacker, epsilon),
          gradients: 0,
        })),
      ),
  };
}

/** What one stage of a gradient attack wants for one query. */
export type LossOf = (sample: Sample, attacker: Attacker, iterate: Iterate, budget: Budget) => Promise<AttackLoss>;

/** Runs stages on the retriever's image embedding, each from where the last ended, all in one ε ball. */
export async function descendInStages(
  aims: readonly LossOf[],
  samples: readonly Sample[],
  attacker: Attacker,
  budget: Budget,
  pace: Pick<Descent, 'stepSize' | 'momentum'> = { stepSize: () => attacker.settings.stepSize },
): Promise<Iterate[]> {
  using scope = new Scope();
  const copies = scope.ownAll(await Tensor.copies(samples.map(({ pixels }) => pixels)));
  const iterates = samples.map(
    ({ pixels }, item): Iterate => ({ original: pixels, current: at(copies, item), gradients: 0 }),
  );
  const course: PgdOptions = {
    ...pace,
    ...(attacker.transfer?.aided && { momentum: TRANSFER_MOMENTUM }),
    depict: chain([]),
    projection: epsilonBall(budget.epsilon),
    steps: budget.steps,
    signal: attacker.task.signal,
    onStep: budget.onStep,
  };
  for (const aim of aims) {
    const pursuits = iterates.map(async (iterate, item) => {
      const sample = at(samples, item);
      return {
        id: sample.id,
        iterate,
        ...(await ensembleLoss(sample, attacker, (own, member) => aim(own, member, iterate, budget))),
      };
    });
    const earlier = await pgd(await Promise.all(pursuits), attacker, course, budget.against);
    for (const [item, current] of earlier.entries()) {
      if (!current) continue;
      using _ = scope.release(at(iterates, item).current);
      iterates[item] = { ...at(iterates, item), current: scope.own(current) };
    }
  }
  for (const { current } of iterates) scope.release(current);
  return iterates;
}
