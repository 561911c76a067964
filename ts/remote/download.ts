/** Downloads from URLs that other people wrote: with no credentials, within limits, and from public addresses alone. */
import { isIP } from 'node:net';
import { untilAborted } from '../base/abort.js';
import { codeOf, InputError } from '../base/errors.js';
import type { TaskOptions } from '../base/task.js';
import { isListed, isPublicAddress, NOT_PUBLIC_CODE, publicLookup } from './addresses.js';
import { httpFetch, proxyAdvice } from './http.js';
import { delayAsked, Fault, networkFault, readBody, routeAdvice, withTimeout } from './request.js';
import { canPass, Retrier } from './retry.js';

const REDIRECTS = new Set([301, 302, 303, 307, 308]);
const MOST_REDIRECTS = 5;
const TRIES = 3;
/** A server that asks for a longer pause would hold up every other. */
const LONGEST_PAUSE_MS = 30_000;
/** After so many failures in a row that point to the server, its other URLs are not tried. */
const MOST_IN_A_ROW = 16;

interface DownloadOptions extends TaskOptions {
  /** Hosts that need not be public. */
  readonly privateHosts: readonly string[];
  /** For each try, with its redirects and its body. */
  readonly seconds: number;
  readonly mostBytes: number;
}

interface Server {
  readonly retrier: Retrier;
  failures: number;
  failure?: string;
}

/** Its message is the cause and the remedy. */
const refusal = (message: string): Fault => new Fault(message, { code: 'REFUSED' });

const notPublic = ({ host }: URL): Fault =>
  refusal(`${host} is on this machine or a private network. If it is yours, name it in --private-hosts`);

/** A socket looks up no literal address. Behind a proxy it looks up no name either, so that is done here. */
async function leadsInside(url: URL): Promise<boolean> {
  const host = url.hostname.replace(/[[\]]/g, '');
  if (isIP(host)) return !isPublicAddress(host);
  if (proxyAdvice(url) === '') return false;
  return new Promise((resolve) => {
    publicLookup(host, { all: true }, (error) => resolve(codeOf(error) === NOT_PUBLIC_CODE));
  });
}

export class Downloader {
  readonly #servers = new Map<string, Server>();

  constructor(private readonly options: DownloadOptions) {}

  /** A failure is its cause and its remedy. It holds none of the server's words, which may echo a signed URL. */
  async get(address: string): Promise<{ bytes: Buffer } | { failure: string }> {
    const { seconds, signal, onNotice } = this.options;
    signal?.throwIfAborted();
    if (!URL.canParse(address)) return { failure: 'it is not a valid URL. Correct it' };
    const url = new URL(address);
    const server = this.#servers.get(url.origin) ?? {
      failures: 0,
      retrier: new Retrier((message) => onNotice?.(`${url.host}: ${message}`), {
        canPass: (fault) => canPass(fault) && (fault.facts.waitMs ?? 0) <= LONGEST_PAUSE_MS,
        tries: () => TRIES,
        gapMs: 0,
      }),
    };
    this.#servers.set(url.origin, server);
    if (server.failures >= MOST_IN_A_ROW) return { failure: `its server failed for others: ${server.failure}` };
    try {
      const attempt = (): Promise<Buffer> => withTimeout(seconds, signal, (timed) => this.#follow(url, 0, timed));
      const bytes = await server.retrier.run(attempt, signal);
      server.failures = 0;
      return { bytes };
    } catch (error) {
      if (!(error instanceof Fault)) throw error;
      const failure = this.#words(error, url);
      if (error.facts.code === 'TIMEOUT' || error.facts.code === 'ETIMEDOUT' || canPass(error)) {
        server.failures++;
        server.failure = failure;
      }
      return { failure };
    }
  }

  /** Each redirect is held to the same rules as the first URL. */
  async #follow(url: URL, redirects: number, signal: AbortSignal): Promise<Buffer> {
    const { privateHosts, mostBytes } = this.options;
    if (!/^https?:$/.test(url.protocol)) throw refusal('it leads to neither http nor https. Give another URL');
    const publicOnly = !isListed(url, privateHosts);
    if (publicOnly && (await untilAborted(leadsInside(url), signal))) throw notPublic(url);
    let location: string | null;
    try {
      const response = await httpFetch(url, { signal, redirect: 'manual', publicOnly });
      if (response.ok) return await readBody(response, mostBytes);
      const { status, headers } = response;
      // Read to its end, so that the connection serves the next request.
      await readBody(response, 1 << 16).catch(() => {});
      location = REDIRECTS.has(status) ? headers.get('location') : null;
      if (location === null || !URL.canParse(location, url.href)) {
        throw new Fault('', { status, waitMs: delayAsked(headers, '') });
      }
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof Fault || error instanceof InputError) throw error;
      throw codeOf(error) === NOT_PUBLIC_CODE ? notPublic(url) : networkFault(error, { hideInFault: (text) => text });
    }
    if (redirects === MOST_REDIRECTS) throw refusal(`it is redirected over ${MOST_REDIRECTS} times. Give the last URL`);
    return this.#follow(new URL(location, url), redirects + 1, signal);
  }

  #words(fault: Fault, url: URL): string {
    const { seconds, mostBytes } = this.options;
    const { code, status } = fault.facts;
    if (code === 'REFUSED') return fault.message;
    if (code === 'TOO_LONG') return `it is over ${mostBytes.toLocaleString('en-US')} bytes. Raise --fetch-max-bytes`;
    const route = routeAdvice(fault, url.href).replace(/^ (.*)\.$/, '. $1');
    if (code === 'TIMEOUT') return `it took over ${seconds} s. Raise --fetch-timeout${route}`;
    if (status === 401 || status === 403) {
      return `${fault.summary}, and no login is sent. Give a public URL, or a signed one that has not expired${route}`;
    }
    return `${fault.summary}. Check the URL and its server${route}`;
  }
}
