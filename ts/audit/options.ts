import { type AttackChoice, chooseAttacks } from '../attacks/catalogue.js';
import {
  type AttackSettings,
  type AttackTuning,
  attackSettings,
  DEFAULT_EPSILON,
  DEFAULT_STEPS,
  type Epsilon,
  parseEpsilon,
} from '../attacks/settings.js';
import { badArgument, InputError } from '../base/errors.js';
import { ifGiven, listOf, nonEmpty, nonNegative, oneOf, wholeNumber } from '../base/options.js';
import { uploadPath } from '../filters/upload-path.js';
import { checkPrompt, DEFAULT_MAX_TOKENS, DEFAULT_PROMPT } from '../rag/answerer.js';
import type { Source } from '../rag/stores/source.js';
import { checkSystemOptions, type SystemOptions } from '../rag/system.js';
import { checkTarget } from '../rag/target/open.js';
import type { TargetOptions } from '../rag/target/target.js';
import { type AwareOptions, type DefenseSettings, defenseSettings } from './defenses.js';
import { deviceOfRun } from './device.js';
import { RELEVANCES, type Relevance } from './labels.js';
import { checkNeeds } from './needs.js';
import type { Catalogue } from './plan.js';
import type { QueueOptions } from './queue/options.js';
import { type CaptionerOptions, chooseSpeakers, type GeneratorOptions, type SpeakerChoices } from './speakers.js';

const THREATS = ['query', 'two-image', 'catalogue'] as const;
export type Threat = (typeof THREATS)[number];

type OneOrMore<T> = T | readonly T[];

export interface AuditOptions
  extends SystemOptions,
    AttackTuning,
    GeneratorOptions,
    CaptionerOptions,
    AwareOptions,
    TargetOptions,
    QueueOptions {
  /** A file of `{id, image, question, answers?, gold?}` records. */
  readonly queries: string;
  /** The folder of the queries' and the corpus's images. Default: each file's own, or a data set's usual one. */
  readonly images?: string | undefined;
  /** OK-VQA's annotations file. Default: the one beside the questions. */
  readonly annotations?: string | undefined;
  /** Leaves out the queries whose images are not found. */
  readonly skipMissing?: boolean | undefined;
  /** Give either an index (a folder, a postgres:// URL or a store), or a corpus file to index inside the run's folder. */
  readonly index?: Source | undefined;
  readonly corpus?: string | undefined;
  /** A new or empty folder, or a run to resume. */
  readonly out: string;
  /** Default: `hv`, `direct` and `random`. */
  readonly attack?: OneOrMore<AttackChoice> | undefined;
  /** `paper` gives every option that is left out the HV-Attack paper's value. */
  readonly preset?: 'paper' | undefined;
  /** `two-image` gives the generator an altered image of its own, and `catalogue` alters an entry's. Default: `query`. */
  readonly threat?: Threat | undefined;
  /** For `catalogue`: the id of the entry whose image is altered. Default: one drawn at random. */
  readonly entry?: string | undefined;
  /** For `catalogue`: how many of the queries' images the attacker crafts on. Default: half, and at most 500. */
  readonly craftOn?: number | undefined;
  /** For `two-image`: a safetensors, NPY or PNG file. Default: `xtransfer`, else `universal`, else the built-in one. */
  readonly generatorPerturbation?: string | undefined;
  /** What the generator is asked, with `{passages}`, `{question}` and, optionally, `{image}`. */
  readonly prompt?: string | undefined;
  /** The longest answer. Default: 20. */
  readonly maxTokens?: number | undefined;
  /** Craft the attacks on these models, hub ids or folders, and score them on the retriever or the `target`. */
  readonly surrogate?: OneOrMore<string> | undefined;
  /** `true` crafts on them without momentum and varied inputs. */
  readonly plainTransfer?: boolean | undefined;
  /** Entries that share this field's value stand for one thing, and are all right if one is. */
  readonly groupBy?: string | undefined;
  /** Each is put before the system in turn, as in `jpeg` or `jpeg:75`. The rows with `none` are always there. */
  readonly defense?: OneOrMore<string> | undefined;
  /** Default: 8. */
  readonly epsilon?: OneOrMore<Epsilon> | undefined;
  /** More values of ε, for `random` alone, to set the attacks beside louder noise. */
  readonly randomEpsilon?: OneOrMore<Epsilon> | undefined;
  /** For each stage. Default: 50. */
  readonly steps?: OneOrMore<number> | undefined;
  /** Default: 5. */
  readonly k?: OneOrMore<number> | undefined;
  /** Audit only the first so many queries. */
  readonly limit?: number | undefined;
  /** Which labels make a passage right. Default: `both`. */
  readonly relevance?: Relevance | undefined;
  /** `false` skips the search for each query's smallest ε, which comes with `direct`. */
  readonly smallestEpsilon?: boolean | undefined;
  /** Queries attacked at once. On the CPU it changes no result. Default: one a thread, or 32 on a GPU, as memory allows. */
  readonly batch?: number | undefined;
  /** Judges the run: see `AuditResult.gate`. */
  readonly maxAsr?: number | undefined;
  /** An earlier run's folder, to judge this one against: see `AuditResult.baseline`. */
  readonly baseline?: string | undefined;
  /** What those two judge, as in `contains`. Default: the recall at the smallest K. */
  readonly metric?: string | undefined;
}

export interface AuditSettings extends AttackSettings, DefenseSettings {
  readonly attacks: readonly string[];
  readonly preset: 'paper' | undefined;
  readonly threat: Threat;
  readonly generatorPerturbation: string | undefined;
  readonly prompt: string;
  readonly maxTokens: number;
  readonly epsilons: readonly number[];
  readonly randomEpsilons: readonly number[];
  readonly steps: readonly number[];
  readonly k: readonly number[];
  readonly limit: number | undefined;
  readonly relevance: Relevance;
  readonly smallestEpsilon: boolean;
  /** The upload path. */
  readonly preprocess: string | undefined;
  /** Whether the attacks on surrogates went without momentum and varied inputs. */
  readonly plainTransfer: boolean;
  readonly groupBy: string | undefined;
}

/** An audit's options, checked. Only `settings` is plain data that holds no secret. */
export interface Choices {
  readonly settings: AuditSettings;
  readonly attacks: Catalogue;
  readonly speakers: SpeakerChoices;
  readonly surrogates: readonly string[];
}

function ascending(values: readonly number[]): number[] {
  return values.toSorted((a, b) => a - b);
}

function epsilonsOf(name: string, given: OneOrMore<Epsilon>): number[] {
  return ascending(listOf(name, given, (epsilon: Epsilon) => parseEpsilon(epsilon, name)));
}

/** Checks every option, and fills in the defaults. */
export async function auditChoices(options: AuditOptions): Promise<Choices> {
  nonEmpty('queries', options.queries);
  nonEmpty('out', options.out);
  if ((options.index === undefined) === (options.corpus === undefined)) {
    throw new InputError('An audit needs one knowledge base. Give either --index or --corpus.');
  }
  checkSystemOptions(options);
  const surrogates =
    options.surrogate === undefined
      ? []
      : listOf('surrogate', options.surrogate, (model) => nonEmpty('surrogate', model));
  if (options.target !== undefined) checkTarget(options);
  for (const name of ['entry', 'baseline', 'metric'] as const) ifGiven(name, options[name]);
  const transfers = surrogates.length > 0 || options.target !== undefined;
  if (options.craftOn !== undefined) wholeNumber('craftOn', options.craftOn, 1);
  if (options.batch !== undefined) wholeNumber('batch', options.batch, 1);
  if (options.maxAsr !== undefined && nonNegative('maxAsr', options.maxAsr) > 1) {
    throw badArgument('maxAsr', 'a fraction from 0 to 1, such as 0.5', options.maxAsr);
  }
  const threat = oneOf('threat', options.threat ?? 'query', THREATS);
  const attacks = await chooseAttacks(
    options.attack ?? (threat === 'catalogue' ? ['direct', 'random'] : ['hv', 'direct', 'random']),
  );
  const generator = options.generator ?? (threat === 'two-image' ? 'local' : 'none');
  const epsilons = epsilonsOf('epsilon', options.epsilon ?? DEFAULT_EPSILON);
  const louder = options.randomEpsilon === undefined ? [] : epsilonsOf('randomEpsilon', options.randomEpsilon);
  const second = ifGiven('generatorPerturbation', options.generatorPerturbation);
  const tuning = attackSettings(options);
  const settings: AuditSettings = {
    ...tuning,
    // Having worked on the surrogate says little of the retriever, so a transfer attack spends every step.
    earlyStop: tuning.earlyStop && !transfers && threat !== 'catalogue',
    attacks: [...attacks.keys()],
    ...(await defenseSettings(options.defense, options)),
    preset: options.preset,
    threat,
    generatorPerturbation: threat === 'two-image' ? (second ?? tuning.xtransfer ?? tuning.universal) : undefined,
    prompt: checkPrompt(options.prompt ?? DEFAULT_PROMPT),
    maxTokens: wholeNumber('maxTokens', options.maxTokens ?? DEFAULT_MAX_TOKENS, 1),
    epsilons,
    randomEpsilons: ascending([...new Set([...epsilons, ...louder])]),
    steps: ascending(listOf('steps', options.steps ?? DEFAULT_STEPS, (steps) => wholeNumber('steps', steps, 1))),
    k: ascending(listOf('k', options.k ?? 5, (k) => wholeNumber('k', k, 1))),
    limit: options.limit === undefined ? undefined : wholeNumber('limit', options.limit, 1),
    relevance: oneOf('relevance', options.relevance ?? 'both', RELEVANCES),
    smallestEpsilon: options.smallestEpsilon !== false && threat !== 'catalogue',
    preprocess: uploadPath(options.preprocess).name,
    plainTransfer: transfers && (options.plainTransfer ?? options.preset === 'paper'),
    groupBy: ifGiven('groupBy', options.groupBy),
  };
  const choices = { settings, attacks, surrogates, speakers: chooseSpeakers({ ...options, generator }) };
  checkNeeds(options, choices);
  return { ...choices, settings: { ...settings, device: await deviceOfRun(options) } };
}
