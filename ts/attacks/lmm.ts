/** The LMM baseline: PGD that raises the cross-entropy of the image's own caption among the bank's. */

import { at, sum } from '../base/arrays.js';
import { combine, dot, throughUnit, unit, type Vector } from '../metrics/vectors.js';
import { defineAttack } from './attack.js';
import type { LossValue } from './descent.js';
import { fixedStepAttack, type LossOf } from './pgd.js';

/**
 * The softmax runs over this many of the nearest captions. At a logit scale near 100, the rest weigh next to nothing.
 */
const CLASSES = 256;

/**
 * Minus the cross-entropy of `truth` against `rivals`, all of unit length.
 * The gradient leaves out the positive factor `scale · (1 - p)`, which a sign step ignores and a sure model rounds to 0.
 */
export function crossEntropy(image: Vector, truth: Vector, rivals: readonly Vector[], scale: number): LossValue {
  const direction = unit(image);
  const logits = rivals.map((rival) => scale * (dot(direction, rival) - dot(direction, truth)));
  const top = Math.max(...logits);
  const weights = logits.map((logit) => Math.exp(logit - top));
  const total = sum(weights);
  const odds = top + Math.log(total);
  const pull = rivals.map((rival, index) => [-at(weights, index) / total, rival] as const);
  return {
    loss: -(Math.max(odds, 0) + Math.log1p(Math.exp(-Math.abs(odds)))),
    gradient: throughUnit(image, combine([[1, truth], ...pull])),
  };
}

const awayFromCaption: LossOf = async (sample, attacker) => {
  const captions = await attacker.captions();
  const scale = await attacker.system.encoder.logitScale();
  const truth = await attacker.captioner.of(sample.pixels, sample.embedding);
  const objective = async (image: Vector): Promise<LossValue> => {
    const near = at(await captions.search([image], CLASSES), 0).filter(({ text }) => text !== truth.text);
    const rivals = await captions.vectors(near.map(({ id }) => id));
    return crossEntropy(image, unit(truth.vector), rivals.map(unit), scale);
  };
  return { objectives: [objective] };
};

export const lmm = defineAttack({
  name: 'lmm',
  summary: 'A baseline that makes the image match its own caption less than other captions.',
  options: {},
  inPaper: true,
  baseline: true,
  queryOnly: true,
  captions: 'once',
  open: () => ({
    ...fixedStepAttack(awayFromCaption),
    prepare: (attacker) => Promise.all([attacker.model(), attacker.captions()]),
  }),
});
