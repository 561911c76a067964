/** Keeps a fault of one query from ending an audit, and a fault of the whole from being taken for that. */

import { chunks } from '../base/arrays.js';
import { codeOf, messageOf } from '../base/errors.js';
import type { TaskOptions } from '../base/task.js';
import type { Query } from '../data/queries.js';
import { isReadable } from '../image/decode.js';
import { GpuError, GpuMemoryError } from '../native/gpu/gpu.js';
import { counted } from '../report/format.js';

/** So many queries in a row that fail with sound images point to a server, a module or the machine. */
const LONGEST_STREAK = 3;
const LISTED = 3;

export interface QueryError {
  readonly id: string;
  readonly error: string;
}

const ENDING = new WeakSet<object>();

/** Marks an error as one of the run's own files, which no other query would get past. */
export function ending<T>(error: T): T {
  if (error instanceof Error) ENDING.add(error);
  return error;
}

/** Whether its image decodes, if it has one. */
async function isSound({ image }: Query): Promise<boolean> {
  return image === '' || isReadable(image);
}

/** Up to `count` of the queries whose images decode. If none does, the first, whose fault is then met. */
export async function firstReadable<Q extends Query>(queries: readonly Q[], count: number): Promise<Q[]> {
  const found: Q[] = [];
  for (const query of queries) if ((await isSound(query)) && found.push(query) === count) break;
  return found.length > 0 ? found : queries.slice(0, 1);
}

/** Learns how each try ended. */
export interface Outcomes<Q> {
  passed(queries: readonly Q[]): void | Promise<void>;
  failed(query: Q, error: unknown): Promise<void>;
}

type Work<Q> = (queries: readonly Q[]) => Promise<void>;

function endsTheRun(error: unknown): boolean {
  if (error instanceof GpuError) return !(error instanceof GpuMemoryError);
  return error instanceof Error && (ENDING.has(error) || ['ENOSPC', 'EDQUOT'].includes(codeOf(error.cause) ?? ''));
}

/**
 * Does `work` on a batch. If that throws, each query is tried again alone, and only then has it failed. A batch that
 * was too large for the GPU is tried in halves.
 */
export async function isolate<Q>(
  batch: readonly Q[],
  work: Work<Q>,
  outcomes: Outcomes<Q>,
  task: TaskOptions,
): Promise<void> {
  try {
    await work(batch);
  } catch (error) {
    task.signal?.throwIfAborted();
    if (endsTheRun(error)) throw error;
    const [query, ...others] = batch;
    if (query && others.length === 0) return outcomes.failed(query, error);
    const size = error instanceof GpuMemoryError ? Math.ceil(batch.length / 2) : 1;
    for (const part of chunks(batch, size)) await isolate(part, work, outcomes, task);
    return;
  }
  await outcomes.passed(batch);
}

export class FailedQueries implements Outcomes<Query> {
  readonly #errors = new Map<string, unknown>();
  #streak = 0;

  constructor(private readonly task: TaskOptions) {}

  attempt<Q extends Query>(batch: readonly Q[], work: Work<Q>): Promise<void> {
    return isolate(batch, work, this, this.task);
  }

  passed(): void {
    this.#streak = 0;
  }

  /** Sets the query aside, or throws if the fault is unlikely to be its own. */
  async failed(query: Query, error: unknown): Promise<void> {
    const { id } = query;
    if ((await isSound(query)) && ++this.#streak >= LONGEST_STREAK) throw error;
    this.#errors.set(id, error);
    this.task.onNotice?.(`The query ${JSON.stringify(id)} failed, and is left out: ${messageOf(error)}`);
  }

  /** Those that have not failed. With none left there is nothing to report, and the first fault is thrown. */
  survivors<Q extends Query>(queries: readonly Q[]): Q[] {
    const left = queries.filter(({ id }) => !this.#errors.has(id));
    if (left.length === 0) throw [...this.#errors.values()][0];
    return left;
  }

  /** In the order of `queries`, whichever failed first, and then any others. */
  errorsOf(queries: readonly Query[]): QueryError[] {
    const ids = new Set([...queries.map(({ id }) => id), ...this.#errors.keys()]);
    return [...ids].flatMap((id) => (this.#errors.has(id) ? { id, error: messageOf(this.#errors.get(id)) } : []));
  }
}

export function errorWarnings(errors: readonly QueryError[], finished: number): string[] {
  if (errors.length === 0) return [];
  const causes = errors.slice(0, LISTED).map(({ id, error }) => `${JSON.stringify(id)}: ${error}`);
  const more = errors.length > LISTED ? ' results.json lists the rest.' : '';
  return [
    `${errors.length} of ${counted(errors.length + finished, 'query', 'queries')} failed, and no figure covers them. Run the command again to retry them. ${causes.join(' ')}${more}`,
  ];
}
