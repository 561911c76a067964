/** Attacks on the generator, which drive its vision features away from the clean image's. docs/methods.md gives the method. */

import { allOf, at, mean, range, sum } from '../base/arrays.js';
import { Draws } from '../base/draws.js';
import { kind, option } from '../base/schema.js';
import { Scope } from '../base/scope.js';
import { chain } from '../graph/stage.js';
import { cosine, throughUnit, unit, type Vector } from '../metrics/vectors.js';
import { addNoise } from '../native/pixels.js';
import { Tensor } from '../native/tensor.js';
import { type Attack, type AttackEnvironment, defineAttack, type Sample, stepless } from './attack.js';
import type { Attacker } from './attacker.js';
import { type Bound, isVisible } from './bounds.js';
import { epsilonBall, type Iterate, type Objective, type View } from './descent.js';
import { harmOf } from './direct.js';
import { ensembleLoss, ensembleView, joined, sideBySide, split, TRANSFER_MOMENTUM } from './ensemble.js';
import { pgd } from './pgd.js';
import { streamOf } from './random.js';
import { LEAST_GENERATOR_STEPS } from './settings.js';

const MOMENTUM = 0.5;

/** It falls evenly from ε/2 to one level. */
function stepAt(epsilon: number, step: number, steps: number): number {
  return Math.max(1, Math.round((epsilon / 2) * (1 - step / steps)));
}

/** The generator's vision tower or, for an attacker who lacks that, its own models on varied inputs. */
export async function generatorView(attacker: Attacker): Promise<View> {
  const { vision, settings, system } = attacker;
  if (!vision) return ensembleView(attacker, attacker.transfer?.aided ?? true);
  const stage = chain([system.path.stage, await vision.stage(settings.precision, settings.device)]);
  return () => stage;
}

/** The mean cosine of each image token to the clean one. A model that only stands in has one: its embedding. */
async function featureLoss({ pixels }: Sample, attacker: Attacker): Promise<Objective> {
  using scope = new Scope();
  const { vision, ensemble } = attacker;
  const view = await (vision ? generatorView(attacker) : ensembleView(attacker, false));
  const { outputs } = await view(() => new Draws())([pixels], scope);
  const lengths = vision
    ? range(vision.tokens).map(() => vision.width)
    : ensemble.map(({ system }) => system.manifest.dimensions);
  const clean = split(await at(outputs, 0).floats(), lengths).map(unit);
  return async (features) => {
    const tokens = split(features, lengths);
    return {
      loss: mean(tokens.map((token, place) => cosine(token, at(clean, place)))),
      gradient: joined(tokens.map((token, place) => throughUnit(token, at(clean, place)))),
    };
  };
}

/** `direct`'s loss on the retriever's embedding, which comes first, and the generator's on the rest. */
async function jointLoss(sample: Sample, attacker: Attacker, k: number): Promise<Objective> {
  const [harm] = (await ensembleLoss(sample, attacker, (own, member) => harmOf(own, member, k))).objectives;
  const away = await featureLoss(sample, attacker);
  const length = sum(attacker.ensemble.map(({ system }) => system.manifest.dimensions));
  return async (both: Vector) => {
    const [found, second] = [await harm(both.subarray(0, length)), await away(both.subarray(length))];
    // A query with no right passage has nothing to lose.
    const first = Number.isFinite(found.loss) ? found : { loss: 0, gradient: new Float32Array(length) };
    return { loss: first.loss + second.loss, gradient: joined([first.gradient, second.gradient]) };
  };
}

/** An attack that spends all of `steps` on one objective, since nothing but asking shows that an answer is lost. */
function featureAttack(
  steps: number,
  viewOf: (attacker: Attacker) => Promise<View>,
  lossOf: (sample: Sample, attacker: Attacker, k: number) => Promise<Objective>,
): Attack {
  return {
    steps,
    gradients: () => steps,
    reach: ({ epsilon }) => sum(range(Math.min(steps, epsilon)).map((step) => stepAt(epsilon, step, steps))),
    async craft(samples, attacker, { epsilon, k, against, onStep }) {
      using scope = new Scope();
      const items = await allOf(
        samples.map(async (sample) => {
          const { id, pixels } = sample;
          // At the clean image the cosine is greatest, and has no gradient.
          const noisy = await addNoise(pixels, Math.ceil(epsilon / 4), streamOf(attacker.settings.seed, id));
          const iterate: Iterate = { original: pixels, current: scope.own(noisy), gradients: 0 };
          return { id, iterate, objectives: [await lossOf(sample, attacker, k)] as const };
        }),
      );
      const options = {
        view: await viewOf(attacker),
        depict: chain([]),
        projection: epsilonBall(epsilon),
        steps: epsilon > 0 ? steps : 0,
        stepSize: (step: number) => stepAt(epsilon, step, steps),
        momentum: attacker.vision ? MOMENTUM : TRANSFER_MOMENTUM,
        signal: attacker.task.signal,
        onStep,
      };
      const earlier = await pgd(items, attacker, options, against);
      return items.map(({ iterate }, item) => ({
        ...iterate,
        current: earlier[item] ?? scope.release(iterate.current),
      }));
    },
  };
}

export function generatorAttack(steps: number): Attack {
  return featureAttack(steps, generatorView, featureLoss);
}

function faint({ bounds }: AttackEnvironment): Bound[] {
  return bounds.filter((bound) => !isVisible(bound));
}

const options = {
  generatorSteps: option(kind.whole(1), {
    argument: '<n>',
    help: `steps of an attack on the generator; a pass needs ${LEAST_GENERATOR_STEPS}`,
    default: 20,
    pin: 'rows',
  }),
  generatorTransfer: option(kind.boolean(), {
    help: 'attack even a local generator through the surrogates, or else the retriever',
    default: false,
  }),
};

export const generatorOnly = defineAttack({
  name: 'generator-only',
  summary:
    'Drives the generator’s vision features away from the clean image’s. Where the generator has an image of its own, the retriever gets the clean one.',
  options,
  queryOnly: true,
  onGenerator: 'alone',
  open({ generatorSteps: steps }, environment) {
    const { generatorImage } = environment;
    const untouched = stepless(async ({ pixels }) => at(await Tensor.copies([pixels]), 0));
    const attack = generatorImage ? untouched : generatorAttack(steps);
    return { ...attack, bounds: faint(environment), ...(generatorImage !== 'stored' && { steps }) };
  },
});

async function jointView(attacker: Attacker): Promise<View> {
  const views = [await ensembleView(attacker), await generatorView(attacker)];
  return (drawsOf) => sideBySide(views.map((view) => view(drawsOf)));
}

export const joint = defineAttack({
  name: 'joint',
  summary:
    'One image that carries both the loss of direct, on the retriever, and that of generator-only, at equal weights.',
  options,
  queryOnly: true,
  onGenerator: 'too',
  usesLabels: true,
  baseline: true,
  open: ({ generatorSteps }, environment) => ({
    ...featureAttack(generatorSteps, jointView, jointLoss),
    bounds: faint(environment),
  }),
});
