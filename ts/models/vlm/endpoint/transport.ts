/** The `fetch` for endpoints and targets. */
import { codeOf, InputError, messageOf } from '../../../base/errors.js';
import { CONNECT_SECONDS, httpFetch, ProxyRefusal } from '../../../base/http.js';
import { oneLine } from '../../../base/quote.js';
import type { Credentials } from './credentials.js';
import { Fault } from './fault.js';

const REDIRECTS = new Set([301, 302, 307, 308]);
const MOST_REDIRECTS = 5;

export interface TransportLimits {
  readonly mostRedirects?: number;
  /** A longer body is a `Fault` with the code `TOO_LONG`. */
  readonly mostBytes?: number;
}

/**
 * Reads the whole body before it returns, so that the caller's time-out covers that too. A redirect is followed only
 * within the origin, and any other is returned as it came. A request that gets no whole response throws a `Fault`.
 */
export function transport(
  credentials: Credentials,
  { mostRedirects = MOST_REDIRECTS, mostBytes = Number.POSITIVE_INFINITY }: TransportLimits = {},
): typeof fetch {
  async function send(url: URL, init: RequestInit, redirects: number): Promise<Response> {
    const body = typeof init.body === 'string' ? init.body : undefined;
    const response = await httpFetch(url, {
      method: init.method,
      // The package's own headers are left out: it fills them from OPENAI_* variables, which are meant for another host.
      headers: {
        accept: 'application/json',
        ...(body && { 'content-type': 'application/json' }),
        ...credentials.headers(),
      },
      body,
      signal: init.signal ?? undefined,
      redirect: 'manual',
    });
    const bytes = await readBody(response, mostBytes);
    const { status, headers } = response;
    const location = headers.get('location');
    const next = REDIRECTS.has(status) && location && URL.canParse(location, url.href) && new URL(location, url);
    if (next && next.origin === url.origin && redirects < mostRedirects) return send(next, init, redirects + 1);
    return new Response(bytes.length > 0 ? bytes : null, { status, headers });
  }

  return (input, init = {}) =>
    send(new URL(String(input)), init, 0).catch((error: unknown) => {
      // An abort in the middle of a body looks like a reset, which would be tried again.
      init.signal?.throwIfAborted();
      throw error instanceof Fault || error instanceof InputError ? error : networkFault(error, credentials);
    });
}

async function readBody({ body }: Response, mostBytes: number): Promise<Buffer<ArrayBuffer>> {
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
function networkFault(error: unknown, { hideInFault }: Credentials): Fault {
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
