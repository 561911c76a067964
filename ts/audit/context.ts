/** The words around an audit's figures: what the attacks knew, and the settings. */
import { basename } from 'node:path';
import { isFromFiles } from '../report/rows.js';
import type { Report } from '../report/types.js';
import type { AuditConfig } from './config.js';
import { realDefenses } from './defenses.js';
import { departuresOf } from './departures.js';
import { searchOf } from './device.js';
import { PROBE_STEPS } from './smallest.js';
import { bankOf, secondPictureOf, those, usesOf } from './wording.js';

/** The `generator` of a target that writes its own answers. */
const SERVICE = 'the service';

const RELEVANCE = {
  both: 'one that the query names as gold, or that contains an answer',
  gold: 'one that the query names as gold',
  answers: 'one that contains an answer',
};

export function commitRows({ commits }: AuditConfig): [string, string][] {
  return Object.entries(commits).map(([name, commit]) => [`Commit of ${name}`, commit]);
}

export function contextOf(config: AuditConfig): Pick<Report, 'notes' | 'settings' | 'departures'> {
  const uses = usesOf(config);
  const captions = uses('hv', 'lmm');
  const defenses = realDefenses(config);
  const answers = config.generator !== 'none';
  const { target, preprocess, groupBy } = config;
  const isServed = target !== undefined && config.generator === SERVICE;
  const captioner = config.captioner
    ? `${config.captioner}, every ${config.captionEvery} steps`
    : `the nearest of ${bankOf(config)}`;
  const onlyIf = (holds: boolean, ...rows: [string, string][]): [string, string][] => (holds ? rows : []);
  return {
    notes: those(
      [!target, 'Every figure comes from decoding the saved PNG and running the float32 model on it.'],
      [
        target !== undefined,
        `Every figure comes from the service’s reply to the image. It was asked for ${config.k.at(-1)} entries, so no rank beyond that is known.`,
      ],
      [
        preprocess !== undefined && !target,
        `Every image, the clean one too, meets ${defenses.length > 0 ? 'any defence, then ' : ''}the upload path and then the model. Attacks that take gradients take them through the path. ε is measured on the image as it was sent.`,
      ],
      [
        preprocess !== undefined && target !== undefined,
        'The upload path is only what the attacker believes the service does. Attacks that take gradients take them through it.',
      ],
      [groupBy !== undefined, `Entries with the same ${groupBy} stand for one thing, so swapping them is no harm.`],
      [
        config.attacks.some((attack) => isFromFiles({ attack })),
        'Another tool made the images of a files row. Their ε was checked, but not what that tool knew, and they have no aware figure.',
      ],
      [
        uses('direct'),
        `${uses('patch') ? 'direct and patch know' : 'direct knows'} which passages are right, and the other built-in attacks do not.`,
      ],
      [
        uses('patch'),
        `patch has no ε: it may change anything inside one square, placed at random, and nothing outside it. Anyone who looks can see it.${config.earlyStop ? ' It stops as soon as it has worked.' : ''}`,
      ],
      [uses('patch') && config.threat === 'two-image', 'patch sends its one image to both retriever and generator.'],
      [
        uses('direct-targeted') && config.targetPassage === undefined,
        'Where a query names no target, direct-targeted pulls up a wrong passage drawn at random.',
      ],
      [
        config.threat === 'two-image' && uses('lmm', 'random', 'xtransfer', 'universal', 'anyattack'),
        'The baselines send their one image to both retriever and generator, as in the paper.',
      ],
      [
        uses('direct', 'direct-targeted') && config.earlyStop,
        'direct stops as soon as it has worked, so its ranks are not the deepest it could reach.',
      ],
      [
        uses('direct') && config.smallestEpsilon,
        `A smallest ε is the least at which direct worked in a short search, of at most ${PROBE_STEPS} steps a try. A stronger attack may need less.`,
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
    settings: [
      [target ? 'Service' : 'Retriever', config.retriever],
      ...commitRows(config),
      ...onlyIf(
        config.surrogate !== undefined,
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
      ...onlyIf(config.threat === 'two-image', ["Added to the generator's image", secondPictureOf(config)]),
      ...onlyIf(defenses.length > 0, ['Defences', defenses.join(', ')]),
      ...onlyIf(config.adaptive, ['Aware attacker', `${config.samples} draws a step of a random defence`]),
      ['Search for the change', searchOf(config)],
      ['Seed', String(config.seed)],
      ...onlyIf(captions, ['Captioner', captioner], ['Step size', `${config.stepSize}/255`]),
      ...onlyIf(uses('hv', 'anyattack'), ['Reference pool', config.referencePool]),
      ...onlyIf(uses('hv'), ['Loss', `${config.loss}, β = ${config.beta}, γ = ${config.gamma}`]),
      ...onlyIf(uses('patch'), ['Patch', `${config.patchSize} px, on an image whose shorter side is 224 px`]),
      ...onlyIf(uses('xtransfer'), ['xtransfer', basename(config.xtransfer ?? '')]),
      ...onlyIf(uses('universal'), ['universal', basename(config.universal ?? 'the built-in perturbation')]),
      ...onlyIf(uses('anyattack'), ['anyattack', basename(config.anyattack ?? '')]),
    ],
    departures: departuresOf(config),
  };
}
