/** HV-Attack (arXiv 2511.15435). docs/methods.md gives the formulas, and what was decided where the paper is silent. */
import { combine, dot, unit, type Vector } from '../metrics/vectors.js';
import { nearest } from '../rag/collection.js';
import { type Fused, fuse } from '../rag/fusion.js';
import { type Aim, type Attack, descendInStages, type Victim } from './attack.js';
import type { Attacker } from './attacker.js';
import type { Judgement } from './descent.js';
import type { AttackSettings } from './settings.js';

/** `max(cos(f, away) - β·cos(f, toward) + γ, 0)`, or with the paper's printed norm around the difference. */
export function hinge(
  f: Fused,
  { away, toward }: { away: Vector; toward: Vector },
  { loss: form, beta, gamma }: Pick<AttackSettings, 'loss' | 'beta' | 'gamma'>,
): Judgement {
  const direction = combine([
    [1, unit(away)],
    [-beta, unit(toward)],
  ]);
  const difference = dot(unit(f.vector), direction);
  const sign = form === 'literal' && difference < 0 ? -1 : 1;
  const loss = Math.max(sign * difference + gamma, 0);
  return { loss, seed: f.pullBack(combine([[loss > 0 ? sign : 0, direction]])), settled: loss === 0 };
}

/** The embedding of the pool's picture that is least like the query's. */
async function referenceFor({ embedding }: Victim, attacker: Attacker): Promise<Vector> {
  return (await nearest(await attacker.references(), combine([[-1, embedding]]))).vector;
}

/** Stage 1: pull the image away from its own caption, toward the reference's. */
export const modalityStage: Aim = async (victim, attacker) => {
  const captions = await attacker.captions();
  const caption = async (image: Vector): Promise<Vector> => (await nearest(captions, image)).vector;
  const poles = { away: await caption(victim.embedding), toward: await caption(await referenceFor(victim, attacker)) };
  const { system, settings } = attacker;
  return { objectives: [async (image) => hinge(fuse(system.fusion, image, await caption(image), 1), poles, settings)] };
};

/** Stage 2: pull the whole query away from its own meaning, toward the passage that the reference retrieves. */
export const semanticStage: Aim = async (victim, attacker) => {
  const { system, settings, texts } = attacker;
  const captions = await attacker.captions();
  const asked = async (image: Vector): Promise<Vector> =>
    texts.embed(`${victim.question} ${(await nearest(captions, image)).text}`.trim());
  const reference = await system.query(await referenceFor(victim, attacker), victim.question);
  const passage = await nearest(system.base.entries, reference.vector);
  const [toward = passage.vector] = await (await system.base.texts()).vectors([passage.id]);
  const poles = { away: await asked(victim.embedding), toward };
  return { objectives: [async (image) => hinge(fuse(system.fusion, image, await asked(image), 1), poles, settings)] };
};

export function hv(...stages: Aim[]): Attack {
  return {
    gradients: (steps) => stages.length * steps,
    async prepare(attacker) {
      await attacker.model();
      await attacker.captions();
      await attacker.references();
      if (stages.includes(semanticStage)) await attacker.texts.embed('');
    },
    craft: (victims, attacker, budget) => descendInStages(stages, victims, attacker, budget),
  };
}
