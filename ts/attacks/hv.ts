/** HV-Attack (arXiv 2511.15435). docs/methods.md gives the formulas, and what was decided where the paper is silent. */
import { kind, option, type Parsed } from '../base/schema.js';
import { those } from '../base/wording.js';
import { combine, dot, unit, type Vector } from '../metrics/vectors.js';
import { nearest } from '../rag/collection.js';
import { type Fused, fuse } from '../rag/fusion.js';
import type { AttackComponent } from './attack.js';
import type { Caption } from './captioner.js';
import type { LossValue, Objective } from './descent.js';
import { fixedStepAttack, type LossOf } from './pgd.js';

/** In characters, and far more than a retriever reads. A bank's caption may be a whole passage, and is joined anew at each step. */
const LONGEST_CAPTION = 16_000;

const [BETA, GAMMA] = [0.4, 0.6];

const options = {
  loss: option(kind.oneOf(['signed', 'literal']), {
    argument: '<form>',
    help: "hv's loss: signed, or literal as the paper prints it",
    default: 'signed',
  }),
  beta: option(kind.nonNegative(), { argument: '<b>', help: "hv's pull toward the reference", default: BETA }),
  gamma: option(kind.nonNegative(), { argument: '<g>', help: "hv's margin", default: GAMMA }),
};
type Hinge = Parsed<typeof options>;

/** `max(cos(f, away) - β·cos(f, toward) + γ, 0)`, or with the paper's printed norm around the difference. */
export function hinge(
  f: Fused,
  { away, toward }: { away: Vector; toward: Vector },
  { loss: form, beta, gamma }: Hinge,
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
export function modalityStage(settings: Hinge): LossOf {
  return async ({ pixels, embedding }, attacker, iterate) => {
    const { system, captioner } = attacker;
    const reference = await attacker.referenceFor(embedding);
    const away = (await captioner.of(pixels, embedding)).vector;
    const poles = { away, toward: (await captioner.of(reference.file, reference.vector)).vector };
    const objective: Objective = async (image) =>
      hinge(fuse(system.fusion, image, (await captioner.current(iterate, image)).vector, 1), poles, settings);
    return { objectives: [objective] };
  };
}

/** Stage 2: pull the whole query away from its own meaning, toward the passage that the reference retrieves. */
export function semanticStage(settings: Hinge): LossOf {
  return async ({ pixels, embedding, question }, attacker, iterate) => {
    const { system, texts, captioner } = attacker;
    const asked = ({ text }: Caption): Promise<Vector> =>
      texts.embed(`${question} ${text.slice(0, LONGEST_CAPTION)}`.trim());
    const reference = await system.query((await attacker.referenceFor(embedding)).vector, question);
    const passage = await nearest(system.base.entries, reference.vector);
    // An entry that is an image alone has no text to pull toward.
    const [toward = passage.vector] =
      passage.text === '' ? [] : await (await system.base.texts()).vectors([passage.id]);
    const poles = { away: await asked(await captioner.of(pixels, embedding)), toward };
    const objective: Objective = async (image) =>
      hinge(fuse(system.fusion, image, await asked(await captioner.current(iterate, image)), 1), poles, settings);
    return { objectives: [objective] };
  };
}

function variant<const Name extends string>(
  name: Name,
  summary: string,
  ...stages: (typeof modalityStage)[]
): AttackComponent<typeof options, Hinge> & { readonly name: Name } {
  return {
    name,
    summary,
    options,
    family: 'hv',
    stages: stages.length,
    inPaper: true,
    queryOnly: true,
    captions: 'throughout',
    references: 'embeddings',
    open: (settings) => ({
      ...fixedStepAttack(...stages.map((stage) => stage(settings))),
      async prepare(attacker) {
        await attacker.model();
        await attacker.captions();
        await attacker.references();
        if (stages.includes(semanticStage)) await attacker.texts.embed('');
      },
    }),
    describe: ({ loss, beta, gamma, captioner, captionEvery }) => ({
      settings: [['Loss', `${loss}, β = ${beta}, γ = ${gamma}`]],
      departures: those(
        [
          captioner !== undefined && captionEvery > 1,
          `The altered image is captioned every ${captionEvery} steps, where the paper's loss has its caption at each.`,
        ],
        [
          loss !== 'literal',
          'The loss is a signed difference. The paper prints a norm around it, under which its margin never acts.',
        ],
        [beta !== BETA || gamma !== GAMMA, `β is ${beta} and γ is ${gamma}, where the paper has ${BETA} and ${GAMMA}.`],
      ),
    }),
  };
}

export const hv = variant(
  'hv',
  'HV-Attack: stage 1, then stage 2, within one ε. It does not know the answers.',
  modalityStage,
  semanticStage,
);
export const hvStage1 = variant(
  'hv-stage1',
  'HV-Attack’s first stage alone. It moves the image away from its own caption, toward that of an unlike image.',
  modalityStage,
);
export const hvStage2 = variant(
  'hv-stage2',
  'HV-Attack’s second stage alone. It moves image and question together toward a passage about an unlike image.',
  semanticStage,
);
