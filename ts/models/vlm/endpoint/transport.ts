/**
 * The `fetch` for endpoints and targets. Node's own gives up after five minutes whatever the time-out, which a
 * large model on a CPU can exceed.
 */
import { request as http, type IncomingMessage } from 'node:http';
import { request as https } from 'node:https';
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
 * within the origin, and any other is returned as it came.
 */
export function transport(
  authorization: string | undefined,
  { mostRedirects = MOST_REDIRECTS, mostBytes = Number.POSITIVE_INFINITY }: TransportLimits = {},
): typeof fetch {
  return async (input, init = {}) => {
    let url = new URL(String(input));
    for (let redirects = 0; ; redirects++) {
      const response = await send(url, init, authorization);
      const body = await readBody(response, mostBytes).catch((error: unknown) => {
        // An abort in the middle of a body looks like a reset, which would be tried again.
        init.signal?.throwIfAborted();
        throw error;
      });
      const { statusCode: status = 500, headers } = response;
      const { location } = headers;
      const next = REDIRECTS.has(status) && location && URL.canParse(location, url.href) && new URL(location, url);
      if (next && next.origin === url.origin && redirects < mostRedirects) url = next;
      else {
        const fields = Object.entries(headers).map(([name, value]): [string, string] => [name, String(value)]);
        return new Response(body.length > 0 ? body : null, { status, headers: fields });
      }
    }
  };
}

async function readBody(response: IncomingMessage, mostBytes: number): Promise<Buffer<ArrayBuffer>> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of response as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > mostBytes) throw new Fault('', { code: 'TOO_LONG' });
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

function send(url: URL, init: RequestInit, authorization: string | undefined): Promise<IncomingMessage> {
  const body = typeof init.body === 'string' ? init.body : undefined;
  // The package's own headers are left out: it fills them from OPENAI_* variables, which are meant for another host.
  const headers = {
    accept: 'application/json',
    'user-agent': 'ragproof',
    ...(body && { 'content-type': 'application/json' }),
    ...(authorization && { authorization }),
  };
  return new Promise((resolve, reject) => {
    const options = { method: init.method, headers, signal: init.signal ?? undefined };
    (url.protocol === 'https:' ? https : http)(url, options, resolve).on('error', reject).end(body);
  });
}
