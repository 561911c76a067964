/** Where a run differs from the HV-Attack paper. */
import { DEFAULT_STEPS } from '../attacks/settings.js';
import type { AuditConfig } from './config.js';
import { arithmeticOf } from './device.js';
import { bankOf, secondPictureOf, those, usesOf } from './wording.js';

const PAPER_ATTACKS = ['hv', 'hv-stage1', 'hv-stage2', 'lmm', 'random', 'xtransfer', 'anyattack'];

export function departuresOf(config: AuditConfig): string[] {
  const uses = usesOf(config);
  const steps = uses('hv', 'lmm');
  const answers = config.generator !== 'none';
  const { entryFusion } = config;
  const others = config.attacks.filter((attack) => !PAPER_ATTACKS.includes(attack));
  return those(
    [!answers, 'Only retrieval is measured. The paper also scores a generator, which gets a second altered image.'],
    [
      answers && config.threat !== 'two-image',
      'One image goes to both retriever and generator, where the paper gives the generator a second.',
    ],
    [
      config.threat === 'two-image' &&
        (config.xtransfer === undefined || config.generatorPerturbation !== config.xtransfer),
      `The generator's image has ${secondPictureOf(config)} added, where the paper has X-Transfer's.`,
    ],
    [
      answers && !config.target && config.k[0] !== 5,
      `The generator reads ${config.k[0]} passages, where the paper has 5.`,
    ],
    [config.surrogate !== undefined, "The attacks are crafted on another model, where the paper's hold the retriever."],
    [
      config.surrogate !== undefined && !config.plainTransfer,
      'The attacks use momentum and varied inputs, which the paper’s do not.',
    ],
    [config.target !== undefined, 'A running service is scored, where the paper scores a model.'],
    [
      config.preprocess !== undefined,
      'Images go through an upload path, where the paper’s reach the model as they are.',
    ],
    [config.groupBy !== undefined, 'Entries are scored by group, where the paper scores each passage.'],
    [config.questionWeight !== 1, `The question has a weight of ${config.questionWeight}, where the paper has 1.`],
    [config.fusion !== 'raw', 'Each term of the query is normalised, where the paper adds them raw.'],
    [
      entryFusion !== undefined && (entryFusion.fusion !== 'raw' || entryFusion.textWeight !== 1),
      `An entry is image + ${entryFusion?.textWeight} × text in ${entryFusion?.fusion} terms, where the paper adds them raw, at equal weights.`,
    ],
    [config.precision !== 'float32', `The search for the change runs in ${arithmeticOf(config)}.`],
    [
      steps && config.captioner === undefined,
      `The captioner picks the nearest of ${bankOf(config)}, where the paper has a captioning model.`,
    ],
    [
      uses('hv') && config.captioner !== undefined && config.captionEvery > 1,
      `The altered image is captioned every ${config.captionEvery} steps, where the paper's loss has its caption at each.`,
    ],
    [
      uses('hv') && config.loss !== 'literal',
      'The loss is a signed difference. The paper prints a norm around it, under which its margin never acts.',
    ],
    [
      uses('hv') && (config.beta !== 0.4 || config.gamma !== 0.6),
      `β is ${config.beta} and γ is ${config.gamma}, where the paper has 0.4 and 0.6.`,
    ],
    [!config.epsilons.includes(8), `ε is ${config.epsilons.join(', ')}, where the paper has 8.`],
    [
      steps && !config.steps.includes(DEFAULT_STEPS),
      `A stage takes ${config.steps.join(' or ')} steps, where the paper has ${DEFAULT_STEPS}.`,
    ],
    [steps && config.stepSize !== 1, `A step is ${config.stepSize} levels, where the paper has 1.`],
    [
      others.length > 0,
      `${new Intl.ListFormat('en-GB').format(others)} ${others.length > 1 ? 'are' : 'is'} not in the paper.`,
    ],
  );
}
