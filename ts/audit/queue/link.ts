/** The connection to Redis. While that is away, commands wait for it to come back. */

import { isIP } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import { codeOf, EnvironmentError, InputError, messageOf } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import { ending } from '../failures.js';
import { parseQueue, type QueueAddress } from './address.js';

const LONGEST_RETRY_MS = 1000;
const PARTING_MS = 2000;
const KEEP_ALIVE_MS = 10_000;

type Clients = readonly [typeof import('bullmq'), { readonly Redis: typeof Redis }];

async function loadClients(): Promise<Clients> {
  try {
    return await Promise.all([import('bullmq'), import('ioredis')]);
  } catch (error) {
    if (!/MODULE_NOT_FOUND$/.test(codeOf(error) ?? '')) throw error;
    throw new EnvironmentError(
      'A queue needs the optional packages bullmq and ioredis. Run "npm install bullmq ioredis".',
    );
  }
}

/** The client's own error holds the command that failed, with any password, so it is never kept as the cause. */
function worded(error: unknown, { name, hide }: QueueAddress): Error {
  const cause = hide(messageOf(error) || (codeOf(error) ?? 'no answer')).replace(/\.$/, '');
  if (/^(WRONGPASS|NOAUTH|NOPERM|ERR (AUTH|invalid password|DB index))/.test(cause)) {
    return new InputError(
      `${name}: the queue turned the login away (${cause}). Check the URL's user, password and database.`,
    );
  }
  return new EnvironmentError(
    `${name}: cannot use the queue (${cause}). Check that Redis or Valkey runs there, and run the command again.`,
  );
}

/** Ends with the signal's own reason. */
export function pause(ms: number, signal: AbortSignal | undefined): Promise<void> {
  return setTimeout(ms, undefined, { signal }).catch(() => signal?.throwIfAborted());
}

export class Link implements Disposable {
  readonly #clients: Redis[];

  private constructor(
    readonly bullmq: Clients[0],
    readonly redis: Redis,
    private readonly address: QueueAddress,
  ) {
    this.#clients = [redis];
  }

  /** Fails if Redis is not there now, since a wrong address is likelier than a restart. */
  static async open(url: string, { signal, onNotice }: TaskOptions): Promise<Link> {
    const address = parseQueue(url);
    const [bullmq, { Redis }] = await loadClients();
    const { host, port, db, tls } = address;
    let [opened, lost, fault]: [boolean, boolean, unknown] = [false, false, undefined];
    const redis = new Redis({
      ...{ host, port, db, ...address.login() },
      ...(tls && { tls: isIP(host) ? {} : { servername: host } }),
      lazyConnect: true,
      keepAlive: KEEP_ALIVE_MS,
      maxRetriesPerRequest: null,
      retryStrategy: (tries) => (opened ? Math.min(100 * tries, LONGEST_RETRY_MS) : null),
    });
    redis.on('error', (error) => (fault ??= error));
    const link = new Link(bullmq, redis, address);
    try {
      await link.wait(
        redis.connect().then(
          // A database that does not exist is only an event.
          () => fault && Promise.reject(fault),
          (error: unknown) => Promise.reject(fault ?? error),
        ),
        signal,
      );
    } catch (error) {
      link[Symbol.dispose]();
      throw error;
    }
    opened = true;
    redis.on('reconnecting', () => {
      if (!lost) onNotice?.(`Lost the connection to ${address.name}. Waiting for it to come back.`);
      lost = true;
    });
    redis.on('ready', () => {
      if (lost) onNotice?.(`${address.name} is back.`);
      lost = false;
    });
    return link;
  }

  get name(): string {
    return this.address.name;
  }

  /** A second connection, for commands that block. It ends with this one. */
  another(): Redis {
    const client = this.redis.duplicate({ lazyConnect: false }).on('error', () => {});
    this.#clients.push(client);
    return client;
  }

  /** Every command is awaited through this, so that it can be interrupted and its fault holds no secret. */
  wait<T>(command: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
    return new Promise((resolve, reject) => {
      const abort = (): void => reject(signal?.reason);
      if (signal?.aborted) abort();
      else signal?.addEventListener('abort', abort, { once: true });
      command
        .then(resolve, (error: unknown) => reject(ending(worded(error, this.address))))
        .finally(() => signal?.removeEventListener('abort', abort));
    });
  }

  /** Runs commands as one transaction. */
  async together(commands: (string | number | Buffer)[][], signal: AbortSignal | undefined): Promise<void> {
    const done = this.redis.multi(commands).exec();
    await this.wait(
      done.then((results) => {
        for (const [error] of results ?? []) if (error) throw error;
      }),
      signal,
    );
  }

  /** For tidying up, which must neither fail nor wait long for a server that is away. */
  async parting(commands: readonly Promise<unknown>[]): Promise<void> {
    const done = new AbortController();
    const patience = this.redis.status === 'ready' ? PARTING_MS : 0;
    await Promise.race([Promise.allSettled(commands), pause(patience, done.signal).catch(() => {})]);
    done.abort();
  }

  [Symbol.dispose](): void {
    for (const client of this.#clients) client.disconnect();
  }
}
