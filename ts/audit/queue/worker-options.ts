/** A worker's own options. */

import type { AttackComponent } from '../../attacks/attack.js';
import { namesFiles } from '../../attacks/names.js';
import { ATTACKS, chooseAttacks } from '../../attacks/registry.js';
import { InputError } from '../../base/errors.js';
import { type Given, kind, option, type Parsed, parseOptions } from '../../base/schema.js';
import type { TaskOptions } from '../../base/task.js';
import { checkSource } from '../../rag/stores/registry.js';
import { chooseModels, type ModelChoices } from '../models.js';
import { AUDIT_OPTIONS } from '../options.js';
import { ATTACK_KIND, INDEX_KIND } from '../spec.js';
import { parseQueue } from './connection.js';
import { optionsSentAs, pick } from './wire.js';

/** The audit's options for which a worker has a flag of its own. */
type Own = {
  [Name in keyof typeof AUDIT_OPTIONS]: (typeof AUDIT_OPTIONS)[Name] extends { readonly worker: 'own' } ? Name : never;
}[keyof typeof AUDIT_OPTIONS];
const OWN_OPTIONS = pick(AUDIT_OPTIONS, optionsSentAs('own')) as Pick<typeof AUDIT_OPTIONS, Own>;

export const WORKER_OPTIONS = {
  ...OWN_OPTIONS,
  generator: { ...OWN_OPTIONS.generator, help: "the audit's generator, unless that is local" },
  captioner: { ...OWN_OPTIONS.captioner, help: "the audit's captioner, unless that is local or the generator" },
  concurrency: { ...OWN_OPTIONS.concurrency, help: 'most requests in flight from this worker to an endpoint' },
  timeout: { ...OWN_OPTIONS.timeout, help: 'for one request to an endpoint' },
  queue: option(
    kind.checked((url: string) => parseQueue(url) && url),
    { required: true },
  ),
  index: option(INDEX_KIND, {
    argument: '<dir>',
    help: "a copy of the audit's index, or the same store. An audit of a --corpus sends its own",
  }),
  attack: option(kind.list(ATTACK_KIND), { argument: '<modules>', help: 'the modules that audits name with --attack' }),
  surrogate: option(kind.list(kind.path()), {
    argument: '<models>',
    help: 'the models that audits name with --surrogate',
  }),
  name: option(kind.text(), {
    argument: '<name>',
    help: 'what messages call this worker (default: the host and the process id)',
  }),
  idleExit: option(kind.nonNegative(), {
    argument: '<seconds>',
    help: 'exit once there has been no run to serve for so long',
  }),
};

/** All that a worker may open. A run says which of it is needed, and brings every other setting. */
export interface WorkerOptions extends Given<typeof WORKER_OPTIONS>, TaskOptions {}

export interface WorkerSpec extends Parsed<typeof WORKER_OPTIONS>, TaskOptions {
  readonly attacks: readonly AttackComponent[];
  readonly models: ModelChoices;
}

/** Checks the options, and loads the attacks' modules. */
export async function workerSpecOf(options: WorkerOptions): Promise<WorkerSpec> {
  const { signal, onNotice, onProgress } = options;
  const parsed = { ...parseOptions(WORKER_OPTIONS, options), signal, onNotice, onProgress };
  const { attack } = parsed;
  checkSource(parsed.index, parsed);
  if (attack?.some(namesFiles)) throw new InputError('A worker cannot score files:. Name only modules with --attack.');
  return {
    ...parsed,
    attacks: [...ATTACKS, ...(attack ? await chooseAttacks(attack) : [])],
    models: chooseModels(parsed),
  };
}
