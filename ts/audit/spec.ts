/** An audit's own options, and the spec that they are read into. Each attack, defence, threat and store adds its own. */

import { z } from 'zod';
import type { AttackComponent } from '../attacks/attack.js';
import type { Bound } from '../attacks/bounds.js';
import { ATTACK_NAMES, ATTACK_OPTIONS, type AttackChoice } from '../attacks/registry.js';
import { ATTACKER_OPTIONS, CAPTION_OPTIONS, DEFAULT_EPSILON, DEFAULT_STEPS, levels } from '../attacks/settings.js';
import { contentPin, type Kind, kind, option, type Parsed } from '../base/schema.js';
import type { TaskOptions } from '../base/task.js';
import { QUERY_READ_OPTIONS, READ_OPTIONS } from '../data/options.js';
import { DEFENSE_HELP, DEFENSE_OPTIONS } from '../defenses/registry.js';
import type { Device } from '../graph/gpu/device.js';
import type { CustomGenerator } from '../models/vlm/custom.js';
import { checkPrompt, DEFAULT_MAX_TOKENS, DEFAULT_PROMPT } from '../rag/answerer.js';
import { SYSTEM_OPTIONS } from '../rag/options.js';
import type { Store } from '../rag/stores/store.js';
import { DEFAULT_RATE } from '../rag/target/open.js';
import type { TargetFunction } from '../rag/target/target.js';
import { sha256 } from '../store/checksum.js';
import type { ModelChoices } from './models.js';
import { UNDEFENDED } from './records.js';

const RELEVANCES = ['both', 'gold', 'answers'] as const;
export type Relevance = (typeof RELEVANCES)[number];

/** It may be a URL with a password, or the caller's own object, and is checked where it is opened. */
function source<T>(): Kind<T, T> {
  return { schema: z.custom<T>((value) => value !== undefined, { error: 'a path or name' }), local: true };
}

const ADDRESS = { pin: 'content', secret: true, worker: 'own' } as const;

export const INDEX_OPTION = {
  ...ADDRESS,
  argument: '<dir>',
  help: "folder of the index, a postgres:// URL, or a store's module",
};
export const INDEX_KIND = source<string | Store>();
export const ATTACK_KIND = source<AttackChoice>();

/** They count only where a generator answers. */
export const ANSWER_OPTIONS = {
  prompt: option(
    kind.checked((text: string) => checkPrompt(text)),
    {
      argument: '<text>',
      help: 'what the generator is asked, with {passages} and {question}',
      default: DEFAULT_PROMPT,
      pin: (text) => contentPin(sha256(text)),
    },
  ),
  maxTokens: option(kind.whole(1), { argument: '<n>', help: 'the longest answer', default: DEFAULT_MAX_TOKENS }),
};

export const GENERATOR_OPTIONS = {
  generator: option(source<string | CustomGenerator>(), {
    ...ADDRESS,
    argument: '<model>',
    help: 'local, a hub id, a folder, an OpenAI-compatible URL, or none (default: none)',
  }),
  generatorModel: option(kind.name(), {
    pin: 'content',
    worker: 'own',
    argument: '<name>',
    help: "the model's name at that URL",
  }),
};

export const CAPTIONER_OPTIONS = {
  captioner: option(source<string | CustomGenerator>(), {
    ...ADDRESS,
    argument: '<model>',
    help: "local, a hub id, a folder or a URL (default: the bank's nearest text)",
  }),
  captionerModel: option(kind.name(), {
    pin: 'content',
    worker: 'own',
    argument: '<name>',
    help: "the model's name at that URL",
  }),
  concurrency: option(kind.whole(1), {
    pin: 'none',
    worker: 'own',
    argument: '<n>',
    help: 'most requests in flight to an endpoint or the target',
  }),
  timeout: option(kind.positive('seconds'), {
    pin: 'none',
    worker: 'own',
    argument: '<seconds>',
    help: 'for one request to an endpoint or the target',
  }),
};

export const ADAPTIVE_OPTIONS = {
  adaptive: option(kind.boolean(), {
    help: 'let gradient attacks know the defence (default: on, once a defence is named)',
    negation: 'keep the attacker unaware of it, which is no evidence that it works',
    pin: 'rows',
  }),
  samples: option(kind.whole(1), {
    argument: '<n>',
    help: 'draws of a random defence that the aware attacker averages a step',
    default: 4,
  }),
};

export const RUN_OPTIONS = {
  queries: option(kind.path(), {
    required: true,
    argument: '<file>',
    help: 'records of an image, a question or both, and any answers and gold; a folder of photos; or a search a line',
    pin: 'content',
  }),
  out: option(kind.path(), { required: true, argument: '<dir>', help: 'folder for the run', pin: 'none' }),
  index: option(INDEX_KIND, INDEX_OPTION),
  corpus: option(kind.path(), {
    argument: '<file>',
    help: "a corpus or a folder to index inside the run's folder, in place of --index",
    pin: 'content',
  }),
  images: option(kind.path(), {
    argument: '<dir>',
    help: "folder of the images (default: the file's own, or the data set's usual one)",
    pin: 'content',
  }),
  annotations: option(kind.path(), {
    argument: '<file>',
    help: "OK-VQA's answers (default: the file beside the questions)",
    pin: 'content',
  }),
  ...READ_OPTIONS,
  ...QUERY_READ_OPTIONS,
  preset: option(kind.oneOf(['paper']), {
    argument: '<name>',
    help: "paper: the HV-Attack paper's value for every flag that is left out",
    pin: 'content',
  }),
  attack: option(kind.list(ATTACK_KIND), {
    argument: '<names>',
    help: `any of ${ATTACK_NAMES.join(', ')}, files:DIR or ./module.mjs (default: hv,direct,random)`,
    pin: 'rows',
    secret: true,
    worker: 'own',
  }),
  epsilon: option(kind.ascending(levels('epsilon')), {
    argument: '<levels>',
    help: 'largest changes, out of 255, as in 2,4,8',
    default: DEFAULT_EPSILON,
    pin: 'rows',
  }),
  randomEpsilon: option(kind.ascending(levels('randomEpsilon')), {
    argument: '<levels>',
    help: 'more values for the control alone, as in 16,32,64',
    pin: 'rows',
  }),
  steps: option(kind.ascending(kind.whole(1)), {
    argument: '<counts>',
    help: 'steps a stage, as in 10,50',
    default: DEFAULT_STEPS,
    pin: 'rows',
  }),
  k: option(kind.ascending(kind.whole(1)), {
    argument: '<counts>',
    help: 'entries to retrieve, as in 5,10',
    default: 5,
  }),
  limit: option(kind.whole(1), { argument: '<n>', help: 'audit only the first n queries', pin: 'rows' }),
  relevance: option(kind.oneOf(RELEVANCES), {
    argument: '<labels>',
    help: 'what makes a passage right: gold, answers or both',
    default: 'both',
  }),
  groupBy: option(kind.name(), {
    argument: '<field>',
    help: 'entries that share this field are of one kind, and swapping them is a lesser harm',
    pin: 'content',
  }),
  smallestEpsilon: option(kind.boolean(), {
    help: "skip the searches for each query's smallest ε and margin",
    default: true,
  }),
  defense: option(kind.list(kind.name()), { argument: '<names>', help: DEFENSE_HELP, pin: 'rows' }),
  target: option(source<string | TargetFunction>(), {
    argument: '<service>',
    help: 'score on your own service, a URL or a module, in place of a local retriever',
    pin: 'content',
    secret: true,
  }),
  rate: option(kind.positive('calls a second'), {
    argument: '<n>',
    help: `most calls to it in a second (default: ${DEFAULT_RATE})`,
    pin: 'none',
  }),
  surrogate: option(kind.list(kind.path()), {
    argument: '<models>',
    help: 'craft the attacks on these models, and score them on the retriever or service',
    pin: 'content',
    worker: 'own',
  }),
  plainTransfer: option(kind.boolean(), { help: 'craft on them without momentum and varied inputs' }),
  maxAsr: option(
    kind.number('a fraction from 0 to 1, such as 0.5', (value) => value >= 0 && value <= 1),
    {
      argument: '<fraction>',
      help: 'exit with 1 if any attack takes away more of the recall at the smallest K',
      pin: 'none',
    },
  ),
  baseline: option(kind.path(), {
    argument: '<run>',
    help: 'exit with 1 if a figure is worse than in that run, beyond the interval',
    pin: 'none',
  }),
  metric: option(kind.name(), {
    argument: '<name>',
    help: 'what those two judge, as in contains or margin (default: the recall at the smallest K, or captured@K)',
    pin: 'none',
  }),
  batch: option(kind.whole(1), {
    argument: '<n>',
    help: 'queries attacked at once (default: one a thread, as memory allows)',
    pin: 'none',
    worker: 'own',
  }),
  queue: option(source<string>(), {
    argument: '[url]',
    help: 'hand the queries to workers, through redis://HOST:PORT (alone: RAGPROOF_QUEUE)',
    pin: 'none',
    secret: true,
  }),
  lockTime: option(
    kind.number('from 0.5 to 86400 seconds', (seconds) => seconds >= 0.5 && seconds <= 86_400),
    {
      argument: '<seconds>',
      help: 'how long a silent worker keeps its queries',
      default: 30,
      pin: 'none',
    },
  ),
  ...SYSTEM_OPTIONS,
  ...GENERATOR_OPTIONS,
  ...ANSWER_OPTIONS,
  ...ATTACKER_OPTIONS,
  ...CAPTIONER_OPTIONS,
  ...CAPTION_OPTIONS,
  ...ATTACK_OPTIONS,
  ...ADAPTIVE_OPTIONS,
  ...DEFENSE_OPTIONS,
};

/** The options, checked and with their defaults. Nothing below `audit()` sees any others. */
export interface RunSpec
  extends Omit<Parsed<typeof RUN_OPTIONS>, 'device' | 'adaptive' | 'plainTransfer'>,
    TaskOptions {
  readonly threat: string;
  readonly device: Device;
  readonly adaptive: boolean;
  readonly plainTransfer: boolean;
  /** What `attack` names. */
  readonly attacks: readonly AttackComponent[];
  /** Each ε and patch size that the attacker is held to. */
  readonly bounds: readonly Bound[];
  /** Set where a verdict has called for `auto`: the defences behind which it has rows. */
  readonly escalated?: readonly string[];
  /** What `defense` names, in their shortest form and `none` included. A gate judges these. */
  readonly defenses: readonly string[];
  /** What `generator` and `captioner` name. */
  readonly models: ModelChoices;
  /** Set where it came over a queue. */
  readonly isWorker?: true;
}

/** The defences that stand before the system. */
export function realDefenses({ defenses }: Pick<RunSpec, 'defenses'>): string[] {
  return defenses.filter((name) => name !== UNDEFENDED);
}
