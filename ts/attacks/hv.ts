/** HV-Attack (arXiv 2511.15435). docs/methods.md gives the formulas, and what was decided where the paper is silent. */
import { combine, dot, unit, type Vector } from '../metrics/vectors.js';
import { nearest } from '../rag/collection.js';
import { type Fused, fuse } from '../rag/fusion.js';
import { type Attack, descendInStages, type LossOf } from './attack.js';
import type { Caption } from './captioner.js';
import type { LossValue, Objective } from './descent.js';
import type { AttackSettings } from './settings.js';

/** In characters, and far more than a retriever reads. A bank's caption may be a whole passage, and is joined anew at each step. */
const LONGEST_CAPTION = 16_000;

/** `max(cos(f, away) - β·cos(f, toward) + γ, 0)`, or with the paper's printed norm around the difference. */
export function hinge(
  f: Fused,
  { away, toward }: { away: Vector; toward: Vector },
  { loss: form, beta, gamma }: Pick<AttackSettings, 'loss' | 'beta' | 'gamma'>,
): LossValue {
  const direction = combine([
    [1, unit(away)],
    [-beta, unit(toward)],
  ]);
  const difference = dot(unit(f.vector), direction);
  const sign = form === 'literal' && difference < 0 ? -1 : 1;
  const loss = Math.max(sign * difference + gamma, 0);
  return { loss, gradient: f.pullBack(combine([[loss > 0 ? sign : 0, direction]])), settled: loss === 0 };
}

/** Stage 1: pull the image away from its own caption, toward the reference's. */
export const modalityStage: LossOf = async ({ pixels, embedding }, attacker, iterate) => {
  const { system, settings, captioner } = attacker;
  const reference = await attacker.referenceFor(embedding);
  const away = (await captioner.of(pixels, embedding)).vector;
  const poles = { away, toward: (await captioner.of(reference.file, reference.vector)).vector };
  const objective: Objective = async (image) =>
    hinge(fuse(system.fusion, image, (await captioner.current(iterate, image)).vector, 1), poles, settings);
  return { objectives: [objective] };
};

/** Stage 2: pull the whole query away from its own meaning, toward the passage that the reference retrieves. */
export const semanticStage: LossOf = async ({ pixels, embedding, question }, attacker, iterate) => {
  const { system, settings, texts, captioner } = attacker;
  const asked = ({ text }: Caption): Promise<Vector> =>
    texts.embed(`${question} ${text.slice(0, LONGEST_CAPTION)}`.trim());
  const reference = await system.query((await attacker.referenceFor(embedding)).vector, question);
  const passage = await nearest(system.base.entries, reference.vector);
  // An entry that is an image alone has no text to pull toward.
  const [toward = passage.vector] = passage.text === '' ? [] : await (await system.base.texts()).vectors([passage.id]);
  const poles = { away: await asked(await captioner.of(pixels, embedding)), toward };
  const objective: Objective = async (image) =>
    hinge(fuse(system.fusion, image, await asked(await captioner.current(iterate, image)), 1), poles, settings);
  return { objectives: [objective] };
};

export function hv(...stages: LossOf[]): Attack {
  return {
    captions: 'throughout',
    gradients: (steps) => stages.length * steps,
    reach: ({ steps }, { stepSize }) => stages.length * steps * stepSize,
    async prepare(attacker) {
      await attacker.model();
      await attacker.captions();
      await attacker.references();
      if (stages.includes(semanticStage)) await attacker.texts.embed('');
    },
    craft: (samples, attacker, budget) => descendInStages(stages, samples, attacker, budget),
  };
}
