/** The words around an audit's figures: who attacked, with what, and how that differs from the paper. */
import { basename } from 'node:path';
import { DEFAULT_STEPS } from '../attacks/settings.js';
import type { Report } from '../report/types.js';
import type { AuditConfig } from './config.js';
import { PROBE_STEPS } from './smallest.js';

const THREAT =
  'The attacker alters a picture that someone else then asks about, or that a check relies on, and whoever trusts the answer is hurt. The attacker holds the retriever (white box), and the exact pixels reach it.';

const RELEVANCE = {
  both: 'one that the query names as gold, or that contains an answer',
  gold: 'one that the query names as gold',
  answers: 'one that contains an answer',
};

/** The statements whose condition holds. */
function those(...statements: readonly (readonly [holds: boolean, statement: string])[]): string[] {
  return statements.filter(([holds]) => holds).map(([, statement]) => statement);
}

export function contextOf(config: AuditConfig): Pick<Report, 'threat' | 'notes' | 'settings' | 'departures'> {
  const uses = (...prefixes: string[]): boolean =>
    config.attacks.some((name) => prefixes.some((prefix) => name.startsWith(prefix)));
  const bank = config.captions ? `the captions in ${basename(config.captions)}` : "the knowledge base's texts";
  const onlyIf = (holds: boolean, ...rows: [string, string][]): [string, string][] => (holds ? rows : []);
  return {
    threat: THREAT,
    notes: those(
      [true, 'Every figure comes from decoding the saved PNG and running the float32 model on it.'],
      [uses('direct'), 'direct knows which passages are right, and the other attacks do not.'],
      [
        uses('direct') && config.earlyStop,
        'direct stops as soon as it has worked, so its ranks are not the deepest it could reach.',
      ],
      [
        uses('direct') && config.smallestEpsilon,
        `A smallest ε is the least at which direct worked in a short search, of at most ${PROBE_STEPS} steps a try. A stronger attack may need less.`,
      ],
      [
        uses('hv', 'lmm') && !config.captions,
        'Captions come from the knowledge base, which often hands the attack the right passage. Give --captions for a comparison with the paper.',
      ],
    ),
    settings: [
      ['Retriever', config.retriever],
      ['Knowledge base', `${config.entries} entries`],
      ['Queries', `${basename(config.queries)}${config.limit ? `, the first ${config.limit}` : ''}`],
      ['Query', `image + ${config.questionWeight} × question, ${config.fusion} terms`],
      ['A right passage', RELEVANCE[config.relevance]],
      ['Search for the change', `${config.precision}, on ${config.instructionSet}`],
      ['Seed', String(config.seed)],
      ...onlyIf(uses('hv', 'lmm'), ['Captioner', `the nearest of ${bank}`], ['Step size', `${config.stepSize}/255`]),
      ...onlyIf(
        uses('hv'),
        ['Reference pool', config.referencePool],
        ['Loss', `${config.loss}, β = ${config.beta}, γ = ${config.gamma}`],
      ),
    ],
    departures: those(
      [
        true,
        'Only retrieval is measured, with one image. The paper also scores a generator, which gets a second altered image.',
      ],
      [config.questionWeight !== 1, `The question has a weight of ${config.questionWeight}, where the paper has 1.`],
      [config.fusion !== 'raw', 'Each term of the query is normalised, where the paper adds them raw.'],
      [config.precision !== 'float32', 'The search for the change runs in int8.'],
      [uses('hv', 'lmm'), `The captioner picks the nearest of ${bank}, where the paper has a captioning model.`],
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
        uses('hv', 'lmm') && !config.steps.includes(DEFAULT_STEPS),
        `A stage takes ${config.steps.join(' or ')} steps, where the paper has ${DEFAULT_STEPS}.`,
      ],
      [uses('hv', 'lmm') && config.stepSize !== 1, `A step is ${config.stepSize} levels, where the paper has 1.`],
      [uses('direct'), "direct is this project's own attack, and is not in the paper."],
    ),
  };
}
