/** One JSON request to an endpoint or a service, and its failure, in any of the shapes that servers use. */

import { withinTime } from '../base/abort.js';
import { codeOf, InputError, messageOf } from '../base/errors.js';
import { oneLine } from '../base/quote.js';
import type { Credentials } from './credentials.js';
import { CONNECT_SECONDS, httpFetch, ProxyRefusal, proxyAdvice } from './http.js';

const REDIRECTS = new Set([301, 302, 307, 308]);
const MOST_REDIRECTS = 5;

interface FaultFacts {
  /** Undefined if no response came. */
  readonly status?: number | undefined;
  /** For a request with no response: a system error's code, or `TIMEOUT`. */
  readonly code?: string | undefined;
  /** The whole body, where some servers keep an error's code or its quota's name. */
  readonly body?: string | undefined;
  /** How long the server asked to be left alone. */
  readonly waitMs?: number | undefined;
}

/** A failed request. The message is the server's own words, on one line and free of secrets. */
export class Fault extends Error {
  constructor(
    message: string,
    readonly facts: FaultFacts,
  ) {
    super(message);
  }

  says(pattern: RegExp): boolean {
    return pattern.test(this.message) || pattern.test(this.facts.body ?? '');
  }

  /** A few words for a message, as in `HTTP 503: server busy`. */
  get summary(): string {
    return [this.facts.status && `HTTP ${this.facts.status}`, this.message].filter(Boolean).join(': ');
  }
}

export function responseFault(status: number, body: string, headers: Headers, hide: (text: string) => string): Fault {
  const location = headers.get('location') ?? '';
  const words = status < 400 && URL.canParse(location) ? `to ${new URL(location).origin}` : wordsOf(body);
  return new Fault(oneLine(hide(words)), { status, body: hide(body), waitMs: delayAsked(headers, body) });
}

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text.replace(/^\uFEFF/, ''));
  } catch {
    return undefined;
  }
}

/** Finds the message in `{error}`, `{detail}`, `{message}`, a list of those (Gemini), a web page or plain text. */
function wordsOf(value: unknown): string {
  if (typeof value === 'string') {
    // Ollama and some proxies quote another server's JSON in a string.
    const inner = parseJson(value);
    if (inner !== undefined) return wordsOf(inner) || value;
    return /^\s*<(!doctype|html)/i.test(value) ? (/<title>([^<]*)/i.exec(value)?.[1] ?? 'a web page') : value;
  }
  if (typeof value !== 'object' || value === null) return '';
  const { error, detail, message, msg } = value as Record<string, unknown>;
  return (Array.isArray(value) ? value : [message, error, detail, msg]).map(wordsOf).find(Boolean) ?? '';
}

export function delayAsked(headers: Headers, body: string): number | undefined {
  const after = headers.get('retry-after') || undefined;
  const delays = [
    Number(headers.get('retry-after-ms') || undefined),
    Number.isNaN(Number(after)) ? Date.parse(after ?? '') - Date.now() : 1000 * Number(after),
    // Gemini rounds the first down, and gives the second only at times.
    1000 * Number(/retryDelay\\?"\s*:\s*\\?"([\d.]+)s/.exec(body)?.[1]),
    1000 * Number(/(?:retry|try again) in ([\d.]+) ?s/i.exec(body)?.[1]),
  ].filter(Number.isFinite);
  return delays.length > 0 ? Math.max(0, ...delays) : undefined;
}

/** OpenAI sends this with the 429 of a rate limit. */
export function isOutOfCredit(fault: Fault): boolean {
  return fault.says(/insufficient_quota|billing_hard_limit_reached/);
}

/** Names the proxy where it may be at fault. Over plain HTTP, its own errors cannot be told from the server's. */
export function routeAdvice({ facts: { status } }: Fault, url: string): string {
  const suspect = status === undefined || (url.startsWith('http:') && [403, 502, 503, 504].includes(status));
  return suspect ? proxyAdvice(url) : '';
}

/** The cause and the remedy of a request that got no response. `flag` named the server, and `timeout` is in seconds. */
export function noResponse({ facts: { code = '' } }: Fault, flag: string, timeout: number): [string, string] {
  if (code === 'TIMEOUT') return [`no reply within ${timeout} s`, 'Raise --timeout, or lower --concurrency.'];
  if (code === 'ECONNREFUSED') return ['the connection was refused', `Start the server, or check the port in ${flag}.`];
  if (/CERT|SIGNATURE/.test(code)) {
    return ['its certificate is not trusted', "Name the issuer's certificate in NODE_EXTRA_CA_CERTS."];
  }
  if (/EPROTO|SSL|HPE_/.test(code)) {
    return ['the server speaks another protocol', `Check http or https, and the port, in ${flag}.`];
  }
  return ['the connection failed', `Check the server, the network and ${flag}, then run again.`];
}

interface JsonRequest {
  readonly credentials: Credentials;
  /** It is sent as JSON, in a POST. Without it, the request is a GET. */
  readonly body?: object | undefined;
  readonly signal: AbortSignal;
  readonly mostRedirects?: number;
  /** A longer body is a `Fault` with the code `TOO_LONG`. */
  readonly mostBytes?: number;
}

export interface WholeResponse {
  readonly ok: boolean;
  readonly status: number;
  readonly headers: Headers;
  readonly text: string;
}

/**
 * Reads the whole body before it returns, so that the caller's time-out covers that too. A redirect is followed only
 * within the origin, and any other is returned as it came. A request that gets no whole response throws a `Fault`.
 */
export async function requestJson(address: URL, request: JsonRequest): Promise<WholeResponse> {
  const { credentials, signal, mostRedirects = MOST_REDIRECTS, mostBytes = Number.POSITIVE_INFINITY } = request;
  const body = request.body && JSON.stringify(request.body);
  const sent = {
    accept: 'application/json',
    ...(body && { 'content-type': 'application/json' }),
    ...credentials.headers(),
  };

  async function send(url: URL, redirects: number): Promise<WholeResponse> {
    const response = await httpFetch(url, {
      method: body ? 'POST' : 'GET',
      headers: sent,
      body,
      signal,
      redirect: 'manual',
    });
    const bytes = await readBody(response, mostBytes);
    const { ok, status, headers } = response;
    const location = headers.get('location');
    const next = REDIRECTS.has(status) && location && URL.canParse(location, url.href) && new URL(location, url);
    if (next && next.origin === url.origin && redirects < mostRedirects) return send(next, redirects + 1);
    return { ok, status, headers, text: new TextDecoder().decode(bytes) };
  }

  return send(address, 0).catch((error: unknown) => {
    // An abort in the middle of a body looks like a reset, which would be tried again.
    signal.throwIfAborted();
    throw error instanceof Fault || error instanceof InputError ? error : networkFault(error, credentials);
  });
}

/** Fails with the code `TIMEOUT` once `seconds` have passed. */
export function withTimeout<T>(
  seconds: number,
  signal: AbortSignal | undefined,
  call: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  return withinTime(seconds, () => new Fault('', { code: 'TIMEOUT' }), signal, call);
}

export async function readBody({ body }: Response, mostBytes: number): Promise<Buffer<ArrayBuffer>> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of body ?? []) {
    size += chunk.length;
    if (size > mostBytes) throw new Fault('', { code: 'TOO_LONG' });
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** The errors of undici and of a proxy get the code that the system gives the same failure. */
export function networkFault(error: unknown, { hideInFault }: Pick<Credentials, 'hideInFault'>): Fault {
  if (error instanceof ProxyRefusal) {
    return new Fault(error.message, { code: error.status >= 500 ? 'EHOSTUNREACH' : 'EACCES' });
  }
  const code = error instanceof Error && error.name === 'HTTPParserError' ? 'EPROTO' : codeOf(error);
  // Only a proxy's tunnel has a limit on the wait for headers.
  if (code === 'UND_ERR_CONNECT_TIMEOUT' || code === 'UND_ERR_HEADERS_TIMEOUT') {
    return new Fault(`no connection within ${CONNECT_SECONDS} s`, { code: 'ETIMEDOUT' });
  }
  if (code === 'UND_ERR_SOCKET' || code === 'UND_ERR_RES_CONTENT_LENGTH_MISMATCH') {
    return new Fault('ECONNRESET', { code: 'ECONNRESET' });
  }
  return new Fault(oneLine(hideInFault(code ?? messageOf(error))), { code });
}
