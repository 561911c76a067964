/** Keeps a fault of one query from ending an audit, and a fault of the whole from being taken for that. */
import { codeOf, messageOf } from '../base/errors.js';
import type { TaskOptions } from '../base/task.js';
import type { Query } from '../data/queries.js';
import { isReadable } from '../image/readable.js';
import { counted } from '../report/format.js';

/** So many queries in a row that fail with sound pictures point to a server, a module or the machine. */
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

/** Up to `count` of the queries whose pictures decode. If none does, the first, whose fault is then met. */
export async function firstReadable<Q extends Query>(queries: readonly Q[], count: number): Promise<Q[]> {
  const found: Q[] = [];
  for (const query of queries) if ((await isReadable(query.image)) && found.push(query) === count) break;
  return found.length > 0 ? found : queries.slice(0, 1);
}

export class Mishaps {
  readonly #errors = new Map<string, unknown>();
  #streak = 0;

  constructor(private readonly task: TaskOptions) {}

  /** Does `work` on a batch. If that throws, each query is tried `again` alone, and those that still fail are set aside. */
  async attempt(
    batch: readonly Query[],
    work: (queries: readonly Query[], again: boolean) => Promise<void>,
    again = false,
  ): Promise<void> {
    try {
      await work(batch, again);
      this.#streak = 0;
    } catch (error) {
      this.task.signal?.throwIfAborted();
      if (error instanceof Error && (ENDING.has(error) || ['ENOSPC', 'EDQUOT'].includes(codeOf(error.cause) ?? '')))
        throw error;
      const [query, ...others] = batch;
      if (query && others.length === 0) return this.#setAside(query, error);
      for (const each of batch) await this.attempt([each], work, true);
    }
  }

  async #setAside({ id, image }: Query, error: unknown): Promise<void> {
    if ((await isReadable(image)) && ++this.#streak >= LONGEST_STREAK) throw error;
    this.#errors.set(id, error);
    this.task.onNotice?.(`The query ${JSON.stringify(id)} failed, and is left out: ${messageOf(error)}`);
  }

  /** Those that have not failed. With none left there is nothing to report, and the first fault is thrown. */
  survivors<Q extends Query>(queries: readonly Q[]): Q[] {
    const left = queries.filter(({ id }) => !this.#errors.has(id));
    if (left.length === 0) throw [...this.#errors.values()][0];
    return left;
  }

  get errors(): QueryError[] {
    return [...this.#errors].map(([id, error]) => ({ id, error: messageOf(error) }));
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
