/** A user's own objective, on the same descent loop as the built-in attacks. */

import { InputError } from '../../base/errors.js';
import { norm, throughUnit, unit } from '../../metrics/vectors.js';
import type { Hit } from '../../rag/collection.js';
import type { Attack, Sample } from '../attack.js';
import type { Attacker } from '../attacker.js';
import type { Objective } from '../descent.js';
import { fixedStepAttack, type LossOf } from '../pgd.js';
import type { Blame } from './module.js';

/** What an objective may know of one query. Every embedding has unit length. */
export interface ObjectiveContext {
  readonly id: string;
  readonly question: string;
  /** The unaltered image's embedding. */
  readonly clean: Float32Array;
  /** Where the image is an entry's: the vectors of the queries that the attacker may craft on. */
  readonly queries?: readonly Float32Array[] | undefined;
  embedText(text: string): Promise<Float32Array>;
  /** What the system retrieves for an image with this embedding, and the query's question. */
  retrieve(embedding: Float32Array, k: number): Promise<Hit[]>;
}

export interface Loss {
  /** The attack lowers this. */
  readonly loss: number;
  /** d loss / d embedding. */
  readonly gradient: ArrayLike<number>;
  /** `true` ends the attack on this query. */
  readonly done?: boolean | undefined;
}

/** Called at each step with the altered image's embedding, of unit length. */
export type LossFunction = (embedding: Float32Array) => Loss | Promise<Loss>;

export interface CustomAttack {
  /** Names its rows and its folder of images: lower-case letters, digits, `-` and `_`. */
  readonly name: string;
  /** Called once for each query. */
  objective(context: ObjectiveContext): LossFunction | Promise<LossFunction>;
}

export async function objectiveContext(
  { id, question, embedding, trainingSet }: Sample,
  { system, texts }: Attacker,
): Promise<ObjectiveContext> {
  return {
    id,
    question,
    clean: unit(embedding),
    queries: (await trainingSet?.(system))?.queries.map(({ query }) => query.slice()),
    embedText: async (text) => unit(await texts.embed(text)),
    async retrieve(image, k) {
      if (image?.length !== embedding.length) {
        throw new InputError(`retrieve was given no embedding of ${embedding.length} numbers. Await embed's result.`);
      }
      // A raw sum weighs the image by its length, which a unit embedding has lost.
      const length = norm(embedding);
      const query = await system.query(
        unit(image).map((value) => value * length),
        question,
      );
      return system.searchQuickly(query.vector, k);
    },
  };
}

/** A user's loss of the unit embedding, as an objective of the model's own output. */
export function objectiveOf(lossOf: LossFunction, fault: (problem: string) => InputError): Objective {
  return async (image) => {
    const { loss = 0, gradient, done }: Partial<Loss> = (await lossOf(unit(image))) ?? {};
    if (gradient?.length !== image.length) {
      throw fault(
        `gave a gradient of ${gradient?.length ?? 'no'} numbers. Give ${image.length}, as the embedding has.`,
      );
    }
    return { loss, gradient: throughUnit(image, Float32Array.from(gradient)), settled: done === true };
  };
}

/** Without `blame`, what the objective throws reaches the caller as it is. */
export function customAttack(name: string, custom: CustomAttack, blame: Blame = (error) => error): Attack {
  const fault = (problem: string): InputError => new InputError(`The objective of ${name} ${problem}`);

  const lossOf: LossOf = async (sample, attacker) => {
    const rethrow = (error: unknown): never => {
      throw blame(error, sample.id, attacker.task.signal);
    };
    const start = async (): Promise<Objective> => {
      const loss = await custom.objective(await objectiveContext(sample, attacker));
      if (typeof loss !== 'function') throw fault('gave no function. Return (embedding) => ({ loss, gradient }).');
      return objectiveOf(loss, fault);
    };
    const objective = await start().catch(rethrow);
    return { objectives: [(image) => objective(image).catch(rethrow)] };
  };

  return fixedStepAttack(lossOf);
}
