/** The connection to Redis. While that is away, commands wait for it to come back. */

import { isIP } from 'node:net';
import { unescape as percentDecode } from 'node:querystring';
import { setTimeout } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import { codeOf, EnvironmentError, InputError, messageOf } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import { credentialsFrom } from '../../remote/credentials.js';
import { ending } from '../failures.js';

const DEFAULT_PORT = 6379;

export interface QueueAddress {
  /** The URL with no user or password. It is the only form that may be shown or stored. */
  readonly name: string;
  readonly host: string;
  readonly port: number;
  readonly db: number;
  readonly tls: boolean;
  /** A function, so that logging the address cannot show the password. */
  login(): { readonly username?: string; readonly password?: string };
  /** A server's or a client's words, without any secret that they echo. */
  hide(text: string): string;
}

/** No message quotes the text: where a URL cannot be parsed, its password cannot be told from the rest. */
export function parseQueue(given: unknown): QueueAddress {
  const text = typeof given === 'string' ? given.trim() : '';
  if (!/^rediss?:\/\//i.test(text)) {
    throw new InputError('--queue: the URL must start with redis:// or rediss://, as in redis://127.0.0.1:6379.');
  }
  const url = URL.canParse(text) ? new URL(text) : undefined;
  // A raw "/", "?" or "#" in a password ends the host early, and leaves the rest in one of these parts.
  if (!url?.hostname || !/^\/?\d{0,9}$/.test(url.pathname) || url.search || url.hash) {
    throw new InputError(
      '--queue: this is not a valid URL. Write it as redis://USER:PASSWORD@HOST:PORT/DATABASE, with any password percent-encoded.',
    );
  }
  const [user, password] = [percentDecode(url.username), percentDecode(url.password)];
  const [port, db] = [Number(url.port || DEFAULT_PORT), Number(url.pathname.slice(1))];
  return {
    name: `${url.protocol}//${url.hostname}:${port}${db > 0 ? `/${db}` : ''}`,
    host: url.hostname.replace(/^\[(.*)\]$/, '$1'),
    port,
    db,
    tls: url.protocol === 'rediss:',
    // As redis-cli reads it, a lone word before the "@" is the password.
    login: () => (password ? { ...(user && { username: user }), password } : user ? { password: user } : {}),
    hide: credentialsFrom([], undefined, [password || user]).hideInFault,
  };
}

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

export class Connection implements Disposable {
  readonly #clients: Redis[];

  private constructor(
    readonly bullmq: Clients[0],
    readonly redis: Redis,
    private readonly address: QueueAddress,
  ) {
    this.#clients = [redis];
  }

  /** Fails if Redis is not there now, since a wrong address is likelier than a restart. */
  static async open(url: string, { signal, onNotice }: TaskOptions): Promise<Connection> {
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
    const connection = new Connection(bullmq, redis, address);
    try {
      await connection.wait(
        redis.connect().then(
          // A database that does not exist is only an event.
          () => fault && Promise.reject(fault),
          (error: unknown) => Promise.reject(fault ?? error),
        ),
        signal,
      );
    } catch (error) {
      connection[Symbol.dispose]();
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
    return connection;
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

  /** For a command on a job whose lock may have lapsed, or which Redis may have lost. Nothing, if it fails. */
  ifPossible<T>(command: Promise<T>, signal: AbortSignal | undefined): Promise<T | undefined> {
    return this.wait(
      command.catch(() => undefined),
      signal,
    );
  }

  /** Runs commands as one transaction. */
  async transaction(commands: (string | number | Buffer)[][], signal: AbortSignal | undefined): Promise<void> {
    const done = this.redis.multi(commands).exec();
    await this.wait(
      done.then((results) => {
        for (const [error] of results ?? []) if (error) throw error;
      }),
      signal,
    );
  }

  /** For tidying up, which must neither fail nor wait long for a server that is away. */
  async tidy(commands: readonly Promise<unknown>[]): Promise<void> {
    const done = new AbortController();
    const patience = this.redis.status === 'ready' ? PARTING_MS : 0;
    await Promise.race([Promise.allSettled(commands), pause(patience, done.signal).catch(() => {})]);
    done.abort();
  }

  [Symbol.dispose](): void {
    for (const client of this.#clients) client.disconnect();
  }
}
