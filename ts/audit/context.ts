/** The words around an audit's figures: who attacked, and with what. */
import { basename } from 'node:path';
import type { Report } from '../report/types.js';
import type { AuditConfig } from './config.js';
import { realDefenses } from './defenses.js';
import { departuresOf } from './departures.js';
import { PROBE_STEPS } from './smallest.js';
import { bankOf, secondPictureOf, those, usesOf } from './wording.js';

const THREATS = {
  catalogue: "The attacker alters one entry's picture, and everyone whose search it captures is hurt.",
  query:
    'The attacker alters a picture that someone else then asks about, or that a check relies on, and whoever trusts the answer is hurt.',
  'two-image':
    "The attacker alters the retriever's picture and the generator's separately, which takes access to both inputs, and whoever trusts the answer is hurt.",
};

const RELEVANCE = {
  both: 'one that the query names as gold, or that contains an answer',
  gold: 'one that the query names as gold',
  answers: 'one that contains an answer',
};

export function contextOf(config: AuditConfig): Pick<Report, 'threat' | 'notes' | 'settings' | 'departures'> {
  const uses = usesOf(config);
  const captions = uses('hv', 'lmm');
  const defenses = realDefenses(config);
  const answers = config.generator !== 'none';
  const access = config.surrogate
    ? `The attacker knows the corpus but holds only another model, ${config.surrogate} (transfer)`
    : 'The attacker holds the retriever (white box)';
  const captioner = config.captioner
    ? `${config.captioner}, every ${config.captionEvery} steps`
    : `the nearest of ${bankOf(config)}`;
  const onlyIf = (holds: boolean, ...rows: [string, string][]): [string, string][] => (holds ? rows : []);
  return {
    threat: `${THREATS[config.threat]} ${access}, and the exact pixels reach the system.`,
    notes: those(
      [true, 'Every figure comes from decoding the saved PNG and running the float32 model on it.'],
      [
        uses('direct'),
        `${uses('patch') ? 'direct and patch know' : 'direct knows'} which passages are right, and the other attacks do not.`,
      ],
      [
        uses('patch'),
        `patch has no ε: it may change anything inside one square, placed at random, and nothing outside it. Anyone who looks can see it.${config.earlyStop ? ' It stops as soon as it has worked.' : ''}`,
      ],
      [uses('patch') && config.threat === 'two-image', 'patch sends its one picture to both retriever and generator.'],
      [
        uses('direct-targeted') && config.targetPassage === undefined,
        'Where a query names no target, direct-targeted pulls up a wrong passage drawn at random.',
      ],
      [
        config.threat === 'two-image' && uses('lmm', 'random', 'xtransfer', 'universal', 'anyattack'),
        'The baselines send their one picture to both retriever and generator, as in the paper.',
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
        "Behind a defence, an unaware attack's picture is the very one that was made with no defence. A rejected attack scores as the clean picture does with no defence, and a rejected clean picture scores 0.",
      ],
      [
        config.adaptive,
        `The aware attacker holds the defence and any model that it runs${config.surrogate ? ', even the retriever' : ''}, but not the random choices that it will make.`,
      ],
      [
        captions && !config.captions && !config.captioner,
        'Captions come from the knowledge base, which often hands the attack the right passage. Give --captions or --captioner for a comparison with the paper.',
      ],
    ),
    settings: [
      ['Retriever', config.retriever],
      ...onlyIf(config.surrogate !== undefined, ['Crafted on', config.surrogate ?? '']),
      ['Knowledge base', `${config.entries} entries`],
      ['Queries', `${basename(config.queries)}${config.limit ? `, the first ${config.limit}` : ''}`],
      ['Query', `image + ${config.questionWeight} × question, ${config.fusion} terms`],
      ['A right passage', RELEVANCE[config.relevance]],
      ...onlyIf(
        answers,
        ['Generator', `${config.generator}, reading the top ${config.k[0]}, for up to ${config.maxTokens} tokens`],
        ['Prompt', config.prompt],
      ),
      ...onlyIf(config.threat === 'two-image', ["Added to the generator's picture", secondPictureOf(config)]),
      ...onlyIf(defenses.length > 0, ['Defences', defenses.join(', ')]),
      ...onlyIf(config.adaptive, ['Aware attacker', `${config.samples} draws a step of a random defence`]),
      ['Search for the change', `${config.precision}, on ${config.instructionSet}`],
      ['Seed', String(config.seed)],
      ...onlyIf(captions, ['Captioner', captioner], ['Step size', `${config.stepSize}/255`]),
      ...onlyIf(uses('hv', 'anyattack'), ['Reference pool', config.referencePool]),
      ...onlyIf(uses('hv'), ['Loss', `${config.loss}, β = ${config.beta}, γ = ${config.gamma}`]),
      ...onlyIf(uses('patch'), ['Patch', `${config.patchSize} px, on a picture whose shorter side is 224 px`]),
      ...onlyIf(uses('xtransfer'), ['xtransfer', basename(config.xtransfer ?? '')]),
      ...onlyIf(uses('universal'), ['universal', basename(config.universal ?? 'the built-in perturbation')]),
      ...onlyIf(uses('anyattack'), ['anyattack', basename(config.anyattack ?? '')]),
    ],
    departures: departuresOf(config),
  };
}
