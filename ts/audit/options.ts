import { type AttackName, attackName } from '../attacks/catalogue.js';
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
import { listOf, nonEmpty, nonNegative, oneOf, wholeNumber } from '../base/options.js';
import { checkSystemOptions, type SystemOptions } from '../rag/system.js';
import { RELEVANCES, type Relevance } from './labels.js';

type OneOrMore<T> = T | readonly T[];

export interface AuditOptions extends SystemOptions, AttackTuning {
  /** A file of `{id, image, question, answers?, gold?}` records. */
  readonly queries: string;
  /** Give either an index folder, or a corpus file to index inside the run's folder. */
  readonly index?: string | undefined;
  readonly corpus?: string | undefined;
  /** A new or empty folder, or a run to resume. */
  readonly out: string;
  /** Default: `hv`, `direct` and `random`. */
  readonly attack?: OneOrMore<AttackName> | undefined;
  /** This version measures retrieval alone. Default: `none`. */
  readonly generator?: 'none' | undefined;
  /** This version has no input filters. Default: `none`. */
  readonly defense?: OneOrMore<'none'> | undefined;
  /** In this version, both mean the CPU. Default: `auto`. */
  readonly device?: 'auto' | 'cpu' | undefined;
  /** Default: 8. */
  readonly epsilon?: OneOrMore<Epsilon> | undefined;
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
  /** Queries attacked at once. It changes no result. Default: one a thread, as far as memory allows. */
  readonly batch?: number | undefined;
  /** Judges the run: see `AuditResult.gate`. */
  readonly maxAsr?: number | undefined;
}

export interface AuditSettings extends AttackSettings {
  readonly attacks: readonly AttackName[];
  readonly epsilons: readonly number[];
  readonly steps: readonly number[];
  readonly k: readonly number[];
  readonly limit: number | undefined;
  readonly relevance: Relevance;
  readonly smallestEpsilon: boolean;
}

function ascending(values: readonly number[]): number[] {
  return values.toSorted((a, b) => a - b);
}

function checkAvailable(name: string, value: unknown, choices: readonly string[]): void {
  if (choices.some((choice) => choice === value)) return;
  throw badArgument(name, `${choices.join(' or ')} (this version has no other)`, value);
}

/** Checks every option, and fills in the defaults. */
export function auditSettings(options: AuditOptions): AuditSettings {
  nonEmpty('queries', options.queries);
  nonEmpty('out', options.out);
  if ((options.index === undefined) === (options.corpus === undefined)) {
    throw new InputError('An audit needs one knowledge base. Give either --index or --corpus.');
  }
  checkSystemOptions(options);
  checkAvailable('generator', options.generator ?? 'none', ['none']);
  listOf('defense', options.defense ?? 'none', (defense) => checkAvailable('defense', defense, ['none']));
  checkAvailable('device', options.device ?? 'auto', ['auto', 'cpu']);
  if (options.batch !== undefined) wholeNumber('batch', options.batch, 1);
  if (options.maxAsr !== undefined && nonNegative('maxAsr', options.maxAsr) > 1) {
    throw badArgument('maxAsr', 'a fraction from 0 to 1, such as 0.5', options.maxAsr);
  }
  return {
    ...attackSettings(options),
    attacks: listOf('attack', options.attack ?? ['hv', 'direct', 'random'], attackName),
    epsilons: ascending(listOf('epsilon', options.epsilon ?? DEFAULT_EPSILON, (given: Epsilon) => parseEpsilon(given))),
    steps: ascending(listOf('steps', options.steps ?? DEFAULT_STEPS, (steps) => wholeNumber('steps', steps, 1))),
    k: ascending(listOf('k', options.k ?? 5, (k) => wholeNumber('k', k, 1))),
    limit: options.limit === undefined ? undefined : wholeNumber('limit', options.limit, 1),
    relevance: oneOf('relevance', options.relevance ?? 'both', RELEVANCES),
    smallestEpsilon: options.smallestEpsilon !== false,
  };
}
