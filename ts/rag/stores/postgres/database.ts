/** Connections to one database. All work is in a transaction, so a pooler may stand between, and nothing is left set. */
import pLimit from 'p-limit';
import type Pg from 'pg';
import { codeOf, EnvironmentError, InputError } from '../../../base/errors.js';
import type { TaskOptions } from '../../../base/task.js';
import { retry } from '../../../remote/retry.js';
import { wordsOf } from '../checked.js';
import { loadClient } from '../client.js';
import type { Address } from './options.js';
import { lacksTls, refusesTransport, type Transport, transportsOf } from './tls.js';

/** The server is down, stopping or starting, has no connection to spare, or is a replica that had to catch up. */
const PASSING =
  /^(08(?!P01)...|57P0[1235]|53300|40001|E(CONN\w+|PIPE|TIMEDOUT|HOSTUNREACH|NETUNREACH|NOENT|AI_AGAIN))$/;

export function canPass(error: unknown): boolean {
  return PASSING.test(codeOf(error) ?? '') || /Connection terminated|not queryable|timeout exp/.test(wordsOf(error));
}

/** The error with its remedy. None is kept as a cause, since one may hold its client and the login. */
function faultOf(name: string, error: unknown): Error {
  if (error instanceof InputError || error instanceof EnvironmentError) return error;
  if (error instanceof Error && error.name === 'AbortError') return error;
  const code = codeOf(error) ?? '';
  const words = wordsOf(error) || code;
  const input = (cause: string, remedy: string): Error => new InputError(`${name}: ${cause} (${words}). ${remedy}`);
  const outside = (cause: string, remedy: string): Error =>
    new EnvironmentError(`${name}: ${cause} (${words}). ${remedy}`);
  if (code === '28000' && /pg_hba|certificate/.test(words))
    return input(
      'the server does not admit this connection',
      'Check the user, sslmode and sslcert against its pg_hba.conf.',
    );
  if (code.startsWith('28') || /^SASL/.test(words))
    return input('the login failed', 'Check the user and password in the URL, or in PGUSER and PGPASSWORD.');
  if (/certificate|SSL/.test(words) || /^ERR_(O?SSL|TLS|CRYPTO)|CRL/.test(code))
    return input('no secure connection could be made', 'Check sslmode, sslrootcert, and any sslcert and sslkey.');
  if (code === '3D000') return input('there is no such database', "Name one at the URL's end, or in PGDATABASE.");
  if (code === '3F000') return input('there is no such schema', 'Create it, or name another in --table.');
  if (code === '42501') return input('this role may not do that', 'Grant it the right, or log in as another.');
  if (code === '25006') return input('nothing may be written here', 'Name a table or a server that needs no write.');
  if (code === '22000' && /dimensions/.test(words))
    return input('the vectors are not all of one length', "Name a view of one model's rows with --table.");
  if (code === '57014') return outside('a query was cancelled', "Raise the role's statement_timeout.");
  if (canPass(error) || code === 'ENOTFOUND')
    return outside('the server cannot be reached', 'Check that it runs, and the host and port, then run again.');
  return outside('the server refused a query', 'Its log may say more.');
}

const CONNECTIONS = 4;
const CONNECT_SECONDS = 15;
/** How long a server that has answered before is waited for. */
const PATIENCE_MS = 60_000;
const PAUSE_MS = 250;

export type Ask = <Row extends object>(sql: string, values?: readonly unknown[]) => Promise<Row[]>;

export function identifier(...parts: readonly string[]): string {
  return parts.map((part) => `"${part.replaceAll('"', '""')}"`).join('.');
}

function poolOf(pg: typeof Pg, { url, tls }: Address, ssl: Transport): Pg.Pool {
  const pool = new pg.Pool({
    connectionString: url,
    ssl,
    ...(tls.get('sslnegotiation') === 'direct' && { sslnegotiation: 'direct' }),
    max: CONNECTIONS,
    connectionTimeoutMillis: 1000 * (Number(process.env.PGCONNECT_TIMEOUT) || CONNECT_SECONDS),
    fallback_application_name: 'ragproof',
    keepAlive: true,
    allowExitOnIdle: true,
  });
  // A lost connection fails its next query too, and is dealt with there.
  return pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));
}

export class Database {
  /** Calls wait here and not in the pool, whose time-out would count their wait. */
  readonly #limit = pLimit(CONNECTIONS);
  #downSince: number | undefined;

  private constructor(
    readonly name: string,
    private readonly pool: Pg.Pool,
    private readonly task: TaskOptions,
  ) {}

  /** All its connections take the transport that the first got in by, so none falls back to plain text later. */
  static async open(address: Address, task: TaskOptions): Promise<Database> {
    const { default: pg } = await loadClient(address.name, 'PostgreSQL', 'pg', () => import('pg'));
    const failures: unknown[] = [];
    try {
      // A Unix socket never has TLS, whatever sslmode says.
      const isSocket = new pg.Client({ connectionString: address.url, ssl: true }).host.startsWith('/');
      for (const ssl of isSocket ? [false as const] : await transportsOf(address)) {
        const pool = poolOf(pg, address, ssl);
        try {
          (await pool.connect()).release();
          return new Database(address.name, pool, task);
        } catch (error) {
          await pool.end();
          failures.push(error);
          if (!refusesTransport(error)) break;
        }
      }
    } catch (error) {
      failures.push(error);
    }
    // The attempt that came furthest says most.
    const last = failures.at(-1);
    throw faultOf(address.name, refusesTransport(last) ? (failures.find((error) => !lacksTls(error)) ?? last) : last);
  }

  /** In a transaction that cannot write. `settings` hold until it ends. */
  read<T>(work: (ask: Ask) => Promise<T>, settings: readonly string[] = []): Promise<T> {
    const begin = ['BEGIN READ ONLY', ...settings.map((setting) => `SET LOCAL ${setting}`)].join('; ');
    return this.#persist(() => this.#transact(begin, work, 'ROLLBACK'));
  }

  /** All or nothing. With `ROLLBACK`, it only finds out whether the work could be done. */
  write<T>(work: (ask: Ask) => Promise<T>, end: 'COMMIT' | 'ROLLBACK'): Promise<T> {
    return this.#persist(() => this.#transact('BEGIN', work, end));
  }

  async #transact<T>(begin: string, work: (ask: Ask) => Promise<T>, end: string): Promise<T> {
    const client = await this.pool.connect();
    let ended = false;
    try {
      await client.query(begin);
      const result = await work(async (sql, values = []) => (await client.query(sql, [...values])).rows);
      await client.query(end);
      ended = true;
      return result;
    } finally {
      // Dropping the connection ends a failed transaction.
      client.release(!ended);
    }
  }

  async #persist<T>(attempt: () => Promise<T>): Promise<T> {
    const pauseAfter = (error: unknown): number => {
      if (!canPass(error)) throw faultOf(this.name, error);
      if (this.#downSince === undefined)
        this.task.onNotice?.(`${this.name}: the connection was lost. Trying for a minute.`);
      this.#downSince ??= performance.now();
      if (performance.now() - this.#downSince > PATIENCE_MS) throw faultOf(this.name, error);
      return PAUSE_MS;
    };
    const result = await retry(() => this.#limit(attempt), pauseAfter, this.task.signal);
    this.#downSince = undefined;
    return result;
  }

  close(): Promise<void> {
    return this.pool.end();
  }
}
