/** What the stores' clients share: loading one, its address, and calls to a server over HTTP. */

import pLimit from 'p-limit';
import { codeOf, EnvironmentError, InputError } from '../../base/errors.js';
import { wordsWithCause } from '../../base/quote.js';
import type { TaskOptions } from '../../base/task.js';
import { type Credentials, credentialsFrom } from '../../remote/credentials.js';
import { Fault, withTimeout } from '../../remote/request.js';
import { canPass, Retrier } from '../../remote/retry.js';
import { wordsOf } from './checked.js';

const TIMEOUT_SECONDS = 60;
const CALLS_AT_ONCE = 4;
/** As `URL` writes them. */
const THIS_MACHINE = /^(localhost|127(\.\d+){3}|\[::1\])$/;

/** A client is an optional peer. `load` imports it. */
export async function loadClient<T>(place: string, store: string, name: string, load: () => Promise<T>): Promise<T> {
  try {
    return await load();
  } catch (error) {
    const fault = codeOf(error) === 'ERR_MODULE_NOT_FOUND' ? 'is not installed' : `does not load (${wordsOf(error)})`;
    throw new EnvironmentError(
      `${place}: ${store} needs the package ${name}, which ${fault}. Run: npm install ${name}`,
    );
  }
}

/** The settings after an address's `?`. */
export interface Settings {
  readonly numbers: Readonly<Record<string, number | undefined>>;
  readonly texts: Readonly<Record<string, string | undefined>>;
}

/** No message quotes the query, where a user may have put a key. */
export function settingsOf(query: string, numbers: readonly string[], texts: readonly string[] = []): Settings {
  const given = [...new URLSearchParams(query)];
  const fits = ([name, value]: [string, string]): boolean =>
    numbers.includes(name) ? /^[1-9]\d{0,8}$/.test(value) : texts.includes(name) && value !== '';
  if (!given.every(fits)) {
    const forms = [...texts.map((name) => `${name}=NAME`), ...numbers.map((name) => `${name}=N`)];
    throw new InputError(`--index: after the ? this store takes only ${forms.join(', ')}, where N is 1 or more.`);
  }
  const counts = given.filter(([name]) => numbers.includes(name)).map(([name, value]) => [name, Number(value)]);
  return { numbers: Object.fromEntries(counts), texts: Object.fromEntries(given) };
}

/** A store that is a server, whose addresses are `SCHEME://HOST:PORT/COLLECTION`, or `SCHEME+https://…`. */
export interface ServerKind {
  readonly scheme: string;
  /** The variable that holds its key, and the header that carries it. */
  readonly key: { readonly variable: string; readonly header: string };
  /** Its settings, beside `timeout`. */
  readonly numbers: readonly string[];
  readonly texts: readonly string[];
}

export interface ServerAddress extends Settings {
  /** Without the settings. */
  readonly name: string;
  readonly host: string;
  readonly port: number;
  readonly tls: boolean;
  readonly origin: string;
  readonly collection: string;
  readonly keyVariable: string;
  readonly credentials: Credentials;
}

export function isAddressOf({ scheme }: ServerKind, text: string): boolean {
  return new RegExp(`^\\s*${scheme}(\\+https?)?://`, 'i').test(text);
}

/** It opens no connection, and no message quotes the address. */
export function serverAddress({ scheme, key, numbers, texts }: ServerKind, given: string): ServerAddress {
  const [, secure, host = '', port, collection, query = ''] =
    /^\w+(?:(\+https)|\+http)?:\/\/(\[[\da-f:.]+\]|[\w.-]+)(?::(\d+))?\/([^/?#@]+)\/?(?:\?(.*))?$/i.exec(
      given.trim(),
    ) ?? [];
  const tls = secure !== undefined;
  const number = Number(port ?? (tls ? 443 : 0));
  const origin = `${tls ? 'https' : 'http'}://${host}:${number}`;
  if (collection === undefined || number === 0 || !URL.canParse(origin)) {
    throw new InputError(
      `--index: this is not an address of the form ${scheme}://HOST:PORT/COLLECTION, or ${scheme}+https://… for TLS. A key goes in ${key.variable}.`,
    );
  }
  const settings = settingsOf(query, [...numbers, 'timeout'], texts);
  const name = `${scheme}${tls ? '+https' : ''}://${host}:${number}/${collection}`;
  const credentials = credentialsFrom([key.variable], undefined, [], (secret) => ({ [key.header]: secret }));
  if (credentials.source && !tls && !THIS_MACHINE.test(new URL(origin).hostname)) {
    throw new InputError(
      `${name}: ${credentials.source} would cross the network in clear. Write ${scheme}+https://, or unset ${key.variable}.`,
    );
  }
  return { ...settings, name, host, port: number, tls, origin, collection, keyVariable: key.variable, credentials };
}

/** What a client must give `fetch`. A redirect is refused, since it would take the key along. */
export interface CallInit {
  readonly headers: Record<string, string>;
  readonly signal: AbortSignal;
  readonly redirect: 'error';
}

/** Makes a client's calls with a time-out, repeats those that may yet pass, and words the failures. */
export class Server {
  readonly #limit = pLimit(CALLS_AT_ONCE);
  readonly #retrier: Retrier;
  readonly #seconds: number;
  #answered = false;

  /** `replyOf` reads the server's reply, if there was one, from an error of the client's. */
  constructor(
    private readonly address: ServerAddress,
    private readonly task: TaskOptions,
    private readonly replyOf: (error: Error) => {
      readonly status?: number | undefined;
      readonly words?: string | undefined;
    },
  ) {
    this.#seconds = address.numbers.timeout ?? TIMEOUT_SECONDS;
    // A server that has never answered is most likely at another address.
    const passes = (fault: Fault): boolean => this.#answered && (canPass(fault) || fault.facts.code === 'UNREACHED');
    this.#retrier = new Retrier((notice) => task.onNotice?.(`${address.name}: ${notice}`), {
      canPass: passes,
      gapMs: 0,
    });
  }

  /** `whenMissing` gives the cause and the remedy of a 404. */
  async call<T>(request: (init: CallInit) => Promise<T>, whenMissing?: () => Promise<string>): Promise<T> {
    const { name, credentials } = this.address;
    const once = (signal: AbortSignal): Promise<T> =>
      request({ headers: credentials.headers(), signal, redirect: 'error' }).catch((error: Error) => {
        const { status, words } = this.replyOf(error);
        const facts = status === undefined ? { code: 'UNREACHED' } : { status };
        throw new Fault(wordsWithCause(words ?? error, credentials.hideInFault), facts);
      });
    try {
      const { signal } = this.task;
      const reply = await this.#retrier.run(() => this.#limit(() => withTimeout(this.#seconds, signal, once)), signal);
      this.#answered = true;
      return reply;
    } catch (error) {
      if (!(error instanceof Fault)) throw error;
      if (error.facts.status === 404 && whenMissing) throw new InputError(`${name}: ${await whenMissing()}`);
      throw this.#worded(error);
    }
  }

  #worded({ facts: { status, code }, summary }: Fault): Error {
    const { name, credentials, keyVariable, tls } = this.address;
    if (code === 'TIMEOUT') {
      return new EnvironmentError(
        `${name}: no reply within ${this.#seconds} s. Check the server, or add ?timeout=SECONDS to the address.`,
      );
    }
    if (status === undefined) {
      const advice = tls ? 'Name a private authority in NODE_EXTRA_CA_CERTS.' : 'For TLS, add +https to the scheme.';
      return new EnvironmentError(
        `${name}: the server cannot be reached (${summary}). Check that it runs, and the host and port. ${advice}`,
      );
    }
    if (status !== 401 && status !== 403)
      return new EnvironmentError(`${name}: the server refused a request (${summary}). Its log may say more.`);
    const cause = credentials.source ? `refused ${credentials.source}` : 'wants a key';
    return new InputError(`${name}: the server ${cause} (${summary}). Set ${keyVariable} to one that may read this.`);
  }
}
