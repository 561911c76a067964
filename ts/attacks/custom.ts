/** A user's own objective, on the same descent loop as the built-in attacks. */
import { badArgument, InputError } from '../base/errors.js';
import { norm, throughUnit, unit } from '../metrics/vectors.js';
import type { Hit } from '../rag/collection.js';
import { type Aim, type Attack, descendInStages } from './attack.js';
import type { Judgement } from './descent.js';

/** What an objective may know of one query. Every embedding has unit length. */
export interface ObjectiveContext {
  readonly id: string;
  readonly question: string;
  /** The unaltered picture's embedding. */
  readonly clean: Float32Array;
  embedText(text: string): Promise<Float32Array>;
  /** What the system retrieves for a picture with this embedding, and the query's question. */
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

/** Called at each step with the altered picture's embedding, of unit length. */
export type LossFunction = (embedding: Float32Array) => Loss | Promise<Loss>;

export interface CustomAttack {
  /** Names its rows and its folder of pictures: lower-case letters, digits, `-` and `_`. */
  readonly name: string;
  /** Called once for each query. */
  objective(context: ObjectiveContext): LossFunction | Promise<LossFunction>;
}

export function checkCustomAttack(given: object, taken: readonly string[]): CustomAttack {
  const { name, objective } = given as Partial<CustomAttack>;
  if (typeof name !== 'string' || !/^[a-z0-9][a-z0-9_-]{0,39}$/.test(name) || taken.includes(name)) {
    throw badArgument("an attack's name", 'up to 40 lower-case letters, digits, - or _, and no name in use', name);
  }
  if (typeof objective !== 'function') throw badArgument(`the objective of ${name}`, 'a function', objective);
  return given as CustomAttack;
}

export function customAttack(custom: CustomAttack): Attack {
  const fault = (problem: string): InputError => new InputError(`The objective of ${custom.name} ${problem}`);

  const aim: Aim = async ({ id, question, embedding }, { system, texts }) => {
    const lossOf = await custom.objective({
      id,
      question,
      clean: unit(embedding),
      embedText: async (text) => unit(await texts.embed(text)),
      async retrieve(image, k) {
        // A raw sum weighs the picture by its length, which a unit embedding has lost.
        const length = norm(embedding);
        const query = await system.query(
          unit(image).map((value) => value * length),
          question,
        );
        return system.search(query.vector, k);
      },
    });
    if (typeof lossOf !== 'function') throw fault('gave no function. Return (embedding) => ({ loss, gradient }).');

    async function objective(image: Float32Array): Promise<Judgement> {
      const { loss = 0, gradient, done }: Partial<Loss> = (await lossOf(unit(image))) ?? {};
      if (gradient?.length !== image.length) {
        throw fault(
          `gave a gradient of ${gradient?.length ?? 'no'} numbers. Give ${image.length}, as the embedding has.`,
        );
      }
      return { loss, seed: throughUnit(image, Float32Array.from(gradient)), settled: done === true };
    }
    return { objectives: [objective] };
  };

  return {
    gradients: (steps) => steps,
    prepare: (attacker) => attacker.model(),
    craft: (victims, attacker, budget) => descendInStages([aim], victims, attacker, budget),
  };
}
