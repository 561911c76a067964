/** What an audit and a worker are told about the queue. */
import type { AttackChoice } from '../../attacks/catalogue.js';
import { namesFiles } from '../../attacks/names.js';
import type { AttackTuning } from '../../attacks/settings.js';
import { badArgument, InputError } from '../../base/errors.js';
import type { FilterFiles } from '../../defenses/catalogue.js';
import type { Source } from '../../rag/stores/source.js';
import type { SystemOptions } from '../../rag/system.js';
import type { AuditOptions } from '../options.js';
import type { CaptionerOptions, GeneratorOptions } from '../speakers.js';
import { parseQueue } from './address.js';

export const DEFAULT_LOCK_TIME = 30;
const LOCK_TIMES = { least: 0.5, most: 86_400 };

export interface QueueOptions {
  /** A `redis://` or `rediss://` URL. Workers then attack the queries, and this process only writes the run. */
  readonly queue?: string | undefined;
  /** With a `queue`: the seconds for which a silent worker keeps its queries. Default: 30. */
  readonly lockTime?: number | undefined;
}

/** All that a worker may open. A run says which of it is needed, and brings every other setting. */
export interface WorkerOptions
  extends Omit<SystemOptions, 'questionWeight' | 'fusion' | 'preprocess'>,
    GeneratorOptions,
    CaptionerOptions,
    FilterFiles,
    Pick<AttackTuning, 'anyattack' | 'anyattackEncoder'> {
  /** A `redis://` or `rediss://` URL. */
  readonly queue: string;
  /** A copy of the audit's index, or the same store. */
  readonly index: Source;
  /** What messages call this worker. Default: the host and the process id. */
  readonly name?: string | undefined;
  /** Ends once there has been no run to serve for so many seconds. Default: never. */
  readonly idleExit?: number | undefined;
  /** Queries attacked at once. Default: one a thread, or 32 on a GPU, as far as memory allows. */
  readonly batch?: number | undefined;
  /** The attacks of your own that audits use. */
  readonly attack?: AttackChoice | readonly AttackChoice[] | undefined;
  /** The models that audits use as surrogates, in any order. */
  readonly surrogate?: string | readonly string[] | undefined;
}

/** Refuses what workers cannot do. */
export function checkQueueOptions(options: AuditOptions): void {
  const { queue, lockTime = DEFAULT_LOCK_TIME } = options;
  if (queue === undefined) {
    if (options.lockTime !== undefined) throw new InputError('--lock-time is for workers. Name a --queue.');
    return;
  }
  parseQueue(queue);
  if (typeof lockTime !== 'number' || !(lockTime >= LOCK_TIMES.least && lockTime <= LOCK_TIMES.most)) {
    throw badArgument('lockTime', `from ${LOCK_TIMES.least} to ${LOCK_TIMES.most} seconds`, lockTime);
  }
  const needs: [unmet: boolean, problem: string][] = [
    [
      options.target !== undefined,
      'A service is called at one --rate, from one process. Leave out --queue, or --target.',
    ],
    [
      options.threat === 'catalogue',
      '--threat catalogue alters one image, which workers cannot share. Leave out --queue.',
    ],
    [
      options.corpus !== undefined,
      'Each worker needs the index. Make it with "ragproof index", and give it to the audit and the workers with --index.',
    ],
    [
      [options.attack].flat().some(namesFiles),
      'files: scores images that lie on this machine. Run the audit with --queue and the other attacks, and then again with the same --out, no --queue, and files: added.',
    ],
    [options.batch !== undefined, 'Each worker has a batch of its own. Give --batch to "ragproof worker".'],
  ];
  const [, problem] = needs.find(([unmet]) => unmet) ?? [];
  if (problem) throw new InputError(problem);
}
