/** The words around an audit's figures: what the attacks knew, the settings, and the departures from the paper. */

import { basename } from 'node:path';
import type { AttackComponent, AttackTraits, Description } from '../attacks/attack.js';
import { SEARCH_GRADIENTS } from '../attacks/least-change.js';
import { ATTACKS } from '../attacks/registry.js';
import { DEFAULT_STEPS } from '../attacks/settings.js';
import { those } from '../base/wording.js';
import { ON_GPU } from '../models/tower.js';
import { listed } from '../report/format.js';
import type { AttackFacts, Report } from '../report/types.js';
import { type AuditConfig, SERVICE } from './config.js';
import { findsMargins } from './plan.js';
import { PROBE_STEPS } from './smallest.js';
import { type RunSpec, realDefenses } from './spec.js';

const RELEVANCE = {
  both: 'one that the query names as gold, or that contains an answer',
  gold: 'one that the query names as gold',
  answers: 'one that contains an answer',
};

export function commitRows({ commits }: AuditConfig): [string, string][] {
  return Object.entries(commits).map(([name, commit]) => [`Commit of ${name}`, commit]);
}

function bankOf({ captions }: AuditConfig): string {
  return captions ? `the captions in ${basename(captions)}` : "the knowledge base's texts";
}

function secondImageOf({ generatorPerturbation, generatorCrafted }: AuditConfig): string {
  if (generatorCrafted) return 'a perturbation crafted for each query';
  return generatorPerturbation ? basename(generatorPerturbation) : 'the built-in universal perturbation';
}

/** The model whose features an attack on the generator moves. */
function generatorModelOf({ generatorAccess, surrogate, retriever }: AuditConfig): string {
  return generatorAccess === 'white-box' ? 'its own vision tower' : `${surrogate ?? retriever}, by transfer`;
}

/** The arithmetic of the gradients. */
function arithmeticOf({ device, precision }: AuditConfig): string {
  return device === 'cuda' ? ON_GPU[precision] : precision;
}

/** As in "int8, on avx2". */
export function searchOf(config: AuditConfig): string {
  const where = config.device === 'cuda' ? (config.gpu ?? "the workers' GPUs") : config.instructionSet;
  return `${arithmeticOf(config)}, on ${where}`;
}

/** What a report may know of each attack. */
export function factsOf({ attacks }: RunSpec): AttackFacts[] {
  return attacks.map(({ name, summary, control, family, stages, minimizes, escalates, imported, blackBox }) => ({
    name,
    summary,
    control,
    family,
    stages,
    minimizes,
    escalates,
    imported,
    blackBox,
  }));
}

/** What the attacks say of themselves, with what several say given once. */
export function describeAttacks(spec: RunSpec, config: AuditConfig): Required<Description> {
  const each = spec.attacks.map((attack) => attack.describe?.({ ...spec, captioner: config.captioner }) ?? {});
  return {
    notes: [...new Set(each.flatMap(({ notes = [] }) => notes))],
    settings: [...new Map(each.flatMap(({ settings = [] }) => settings))],
    departures: [...new Set(each.flatMap(({ departures = [] }) => departures))],
  };
}

/** Whether any attack is crafted on another model. One that asks the service is not. */
function transfers({ attacks }: RunSpec, { surrogate, target }: AuditConfig): boolean {
  return surrogate !== undefined && (target === undefined || attacks.some(({ blackBox }) => !blackBox));
}

function departuresOf(spec: RunSpec, config: AuditConfig, ofAttacks: readonly string[]): string[] {
  const steps = spec.attacks.some(({ captions }) => captions);
  const answers = config.generator !== 'none';
  const { entryFusion, generatorPerturbation: second } = config;
  const isPublished =
    second !== undefined &&
    ATTACKS.some((attack: AttackComponent) => attack.inPaper && attack.perturbationFile?.(spec) === second);
  const others = spec.attacks.filter(({ inPaper }) => !inPaper).map(({ name }) => name);
  return [
    ...those(
      [!answers, 'Only retrieval is measured. The paper also scores a generator, which gets a second altered image.'],
      [
        answers && config.threat !== 'two-image',
        'One image goes to both retriever and generator, where the paper gives the generator a second.',
      ],
      [
        config.threat === 'two-image' && !isPublished,
        `The generator's image has ${secondImageOf(config)} added, where the paper has a published perturbation.`,
      ],
      [config.generatorAccess === 'white-box', 'The attacker holds the generator, where the paper’s does not.'],
      [
        answers && !config.target && config.k[0] !== 5,
        `The generator reads ${config.k[0]} passages, where the paper has 5.`,
      ],
      [transfers(spec, config), "The attacks are crafted on another model, where the paper's hold the retriever."],
      [
        transfers(spec, config) && !config.plainTransfer,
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
    ),
    ...ofAttacks,
    ...those(
      [!config.epsilons.includes(8), `ε is ${config.epsilons.join(', ')}, where the paper has 8.`],
      [
        steps && !config.steps.includes(DEFAULT_STEPS),
        `A stage takes ${config.steps.join(' or ')} steps, where the paper has ${DEFAULT_STEPS}.`,
      ],
      [steps && config.stepSize !== 1, `A step is ${config.stepSize} levels, where the paper has 1.`],
      [others.length > 0, `${listed(others)} ${others.length > 1 ? 'are' : 'is'} not in the paper.`],
    ),
  ];
}

export function describeAudit(spec: RunSpec, config: AuditConfig): Pick<Report, 'notes' | 'settings' | 'departures'> {
  const having = (trait: keyof AttackTraits): string[] =>
    spec.attacks.filter((attack) => attack[trait]).map(({ name }) => name);
  const [captions, informed, baselines] = [having('captions').length > 0, having('usesLabels'), having('baseline')];
  const ofAttacks = describeAttacks(spec, config);
  const defenses = realDefenses(config);
  const answers = config.generator !== 'none';
  const { target, preprocess, groupBy } = config;
  const isServed = target !== undefined && config.generator === SERVICE;
  const captioner = config.captioner
    ? `${config.captioner}, every ${config.captionEvery} steps`
    : `the nearest of ${bankOf(config)}`;
  const onlyIf = (holds: boolean, ...rows: [string, string][]): [string, string][] => (holds ? rows : []);
  return {
    notes: [
      ...those(
        [!target, 'Every figure comes from decoding the saved PNG and running the float32 model on it.'],
        [
          target !== undefined,
          `Every figure comes from the service’s reply to the image. It was asked for ${config.k.at(-1)} entries, so no rank beyond that is known.`,
        ],
        [
          target !== undefined && having('blackBox').length > 0,
          `${listed(having('blackBox'))} is not crafted on another model: it chooses by the service’s own replies, and its choice is then sent anew to be scored.`,
        ],
        [
          preprocess !== undefined && !target,
          `Every image, the clean one too, meets ${defenses.length > 0 ? 'any defence, then ' : ''}the upload path and then the model. Attacks that take gradients take them through the path. ε is measured on the image as it was sent.`,
        ],
        [
          preprocess !== undefined && target !== undefined,
          'The upload path is only what the attacker believes the service does. Attacks that take gradients take them through it.',
        ],
        [
          groupBy !== undefined,
          `Entries with the same ${groupBy} stand for one thing, so swapping them costs no recall.`,
        ],
        [
          informed.length > 0,
          `${listed(informed)} ${informed.length > 1 ? 'know' : 'knows'} which passages are right, and the other built-in attacks do not.`,
        ],
        [
          config.threat === 'two-image' && baselines.length > 0,
          `${listed(baselines)} ${baselines.length > 1 ? 'send their' : 'sends its'} one image to both retriever and generator, as the paper's baselines do.`,
        ],
        [
          config.generatorAccess === 'transfer',
          'The generator is attacked through another model, so answers that stay right are no evidence of safety.',
        ],
      ),
      ...ofAttacks.notes,
      ...those(
        ...having('minimizes')
          .slice(0, 1)
          .map((name): [boolean, string] => [
            config.smallestEpsilon,
            `A smallest ε is the least at which ${name} worked in a short search, of at most ${PROBE_STEPS} steps a try. A stronger attack may need less.`,
          ]),
        [
          findsMargins(spec),
          `A margin is the least change that took the hit in a search of ${SEARCH_GRADIENTS} gradients, with no defence. A stronger search may need less.`,
        ],
        [
          defenses.length > 0,
          "Behind a defence, an unaware attack's image is the very one that was made with no defence. A rejected attack scores as the clean image does with no defence, and a rejected clean image scores 0.",
        ],
        [
          config.adaptive,
          `The aware attacker holds the defence and any model that it runs${config.surrogate && !target ? ', even the retriever' : ''}, but not the random choices that it will make.`,
        ],
        [
          captions && !config.captions && !config.captioner,
          'Captions come from the knowledge base, which often hands the attack the right passage. Give --captions or --captioner for a comparison with the paper.',
        ],
      ),
    ],
    settings: [
      [target ? 'Service' : 'Retriever', config.retriever],
      ...commitRows(config),
      ...onlyIf(
        transfers(spec, config),
        ['Crafted on', config.surrogate ?? ''],
        ['Transfer', config.plainTransfer ? 'plain steps' : 'with momentum and varied inputs'],
      ),
      ...onlyIf(preprocess !== undefined, [target ? 'Upload path, as believed' : 'Upload path', preprocess ?? '']),
      ...onlyIf(groupBy !== undefined, ['Grouped by', groupBy ?? '']),
      ['Knowledge base', `${config.entries} entries`],
      ...(config.store ? onlyIf(!target, ['Store', `${config.store.name}, searched as ${config.store.search}`]) : []),
      ['Queries', `${basename(config.queries)}${config.limit ? `, the first ${config.limit}` : ''}`],
      [
        target ? 'The attacker’s query' : 'Query',
        `image + ${config.questionWeight} × question, ${config.fusion} terms`,
      ],
      ['A right passage', RELEVANCE[config.relevance]],
      ...onlyIf(isServed, ['Generator', SERVICE]),
      ...onlyIf(
        answers && !isServed,
        ['Generator', `${config.generator}, reading the top ${config.k[0]}, for up to ${config.maxTokens} tokens`],
        ['Prompt', config.prompt],
      ),
      ...onlyIf(config.threat === 'two-image', ["Added to the generator's image", secondImageOf(config)]),
      ...onlyIf(config.generatorAccess !== undefined, [
        'Attack on the generator',
        `${config.generatorSteps} steps on ${generatorModelOf(config)}`,
      ]),
      ...onlyIf(defenses.length > 0, ['Defences', defenses.join(', ')]),
      ...onlyIf(config.adaptive, ['Aware attacker', `${config.samples} draws a step of a random defence`]),
      ['Search for the change', searchOf(config)],
      ['Seed', String(config.seed)],
      ...onlyIf(captions, ['Captioner', captioner], ['Step size', `${config.stepSize}/255`]),
      ...onlyIf(having('references').length > 0, ['Reference pool', config.referencePool]),
      ...ofAttacks.settings,
    ],
    departures: departuresOf(spec, config, ofAttacks.departures),
  };
}
