/** Every HTTP request goes through here, so that all of them honour HTTPS_PROXY, HTTP_PROXY and NO_PROXY. */
import { BlockList, isIP } from 'node:net';
import type { Dispatcher } from 'undici';
import { untilAborted } from '../base/abort.js';
import { InputError, messageOf } from '../base/errors.js';
import { lazyByKey } from '../base/lazy.js';
import { publicLookup } from './addresses.js';

interface FetchOptions {
  readonly method?: string | undefined;
  readonly headers?: Readonly<Record<string, string>> | undefined;
  readonly body?: string | undefined;
  readonly signal?: AbortSignal | undefined;
  /** Default: `follow`, which drops the Authorization header on the way to another origin. */
  readonly redirect?: 'follow' | 'manual' | undefined;
  /** Connects to no name that resolves to a private address. A proxy's own address is exempt. */
  readonly publicOnly?: boolean | undefined;
}

/** The proxy answered in the server's place, and would not pass the request on. */
export class ProxyRefusal extends Error {
  constructor(readonly status: number) {
    super(status === 407 ? 'the proxy wants a valid user and password, HTTP 407' : `the proxy answered HTTP ${status}`);
  }
}

/** undici's own limit on making a connection. */
export const CONNECT_SECONDS = 10;

const PROXY_VARIABLES = ['HTTP_PROXY', 'HTTPS_PROXY'];
const MOST_REDIRECTS = 20;
const BODILESS_STATUSES = new Set([204, 205, 304]);
/** A proxy would take these for itself. Servers print the unspecified addresses as their own. */
const THIS_MACHINE = ['127.0.0.0/8', '::1', '0.0.0.0', '::'];

const dispatchers = lazyByKey<Dispatcher>();

/**
 * Unlike `fetch`, it reaches any port, waits as long as `signal` allows, and rejects with the network's own error.
 * The response has no `url`.
 */
export async function httpFetch(url: string | URL, options: FetchOptions = {}): Promise<Response> {
  const { method = 'GET', headers, body, signal, redirect = 'follow', publicOnly = false } = options;
  const { origin, pathname, search } = new URL(url);
  const dispatcher = await dispatchers(JSON.stringify([publicOnly, PROXY_VARIABLES.map(variable)]), () =>
    openDispatcher(publicOnly),
  );
  const request = {
    origin,
    path: pathname + search,
    method,
    headers: { 'user-agent': 'ragproof', ...headers },
    body,
    signal,
    maxRedirections: redirect === 'follow' ? MOST_REDIRECTS : 0,
    headersTimeout: 0,
    bodyTimeout: 0,
  };
  // undici heeds the signal only once it has a connection, which a silent proxy never gives.
  const reply = await untilAborted(dispatcher.request(request), signal).catch((error: unknown) => {
    const status = /^Proxy [\w ]+\((\d+)\)/.exec(messageOf(error))?.[1];
    throw status ? new ProxyRefusal(Number(status)) : error;
  });
  return new Response(BODILESS_STATUSES.has(reply.statusCode) ? null : reply.body, {
    status: reply.statusCode,
    headers: Object.entries(reply.headers).map(([name, value]): [string, string] => [name, String(value)]),
  });
}

/** What to add to the remedy for a failed request to `url`. It starts with a space, and is empty if no proxy applies. */
export function proxyAdvice(url: string | URL): string {
  const { protocol, hostname } = new URL(url);
  const proxy = (protocol === 'https:' && variable('HTTPS_PROXY')) || variable('HTTP_PROXY');
  if (!proxy || isDirect(hostname)) return '';
  return ` Requests go through the proxy in ${proxy.name}, unless NO_PROXY lists ${hostname}.`;
}

async function openDispatcher(publicOnly: boolean): Promise<Dispatcher> {
  // Loading undici makes its own agent the program's global dispatcher if there is none. This has Node set one first.
  new Headers();
  const { Agent, EnvHttpProxyAgent, interceptors, Pool } = await import('undici');
  let proxied: Dispatcher | undefined;
  const guard = publicOnly ? { connect: { lookup: publicLookup } } : {};
  return new Agent(guard).compose(
    (direct) => (request, handler) => {
      if (isDirect(new URL(String(request.origin)).hostname)) return direct(request, handler);
      const [httpProxy, httpsProxy] = PROXY_VARIABLES.map(proxyUrl);
      proxied ??= new EnvHttpProxyAgent({
        ...guard,
        httpProxy,
        httpsProxy,
        // Many proxies allow a tunnel only to port 443, so plain HTTP is forwarded.
        proxyTunnel: false,
        // No signal ends the wait for a tunnel, so a silent proxy would keep the process alive for five minutes.
        clientFactory: (proxy, options) => new Pool(proxy, { ...options, headersTimeout: CONNECT_SECONDS * 1000 }),
      });
      return proxied.dispatch(request, handler);
    },
    interceptors.redirect(),
  );
}

/** This machine, and the addresses and ranges in NO_PROXY. undici matches only the names there. */
function isDirect(hostname: string): boolean {
  const address = hostname.replace(/[[\]]/g, '');
  if (!isIP(address)) return /(^|\.)localhost\.?$/.test(hostname);
  const family = (text: string) => (isIP(text) === 4 ? 'ipv4' : 'ipv6');
  const direct = new BlockList();
  for (const entry of [...THIS_MACHINE, ...(variable('NO_PROXY')?.value.split(/[,\s]+/) ?? [])]) {
    const [, start = '', prefix] = /^([^/]+)(?:\/(\d+))?$/.exec(entry) ?? [];
    const most = family(start) === 'ipv4' ? 32 : 128;
    const bits = Number(prefix ?? most);
    if (isIP(start) && bits <= most) direct.addSubnet(start, bits, family(start));
  }
  return direct.check(address, family(address));
}

/** Empty if there is none. */
function proxyUrl(name: string): string {
  const proxy = variable(name);
  if (!proxy) return '';
  const text = proxy.value.includes('://') ? proxy.value : `http://${proxy.value}`;
  if (/^https?:\/\/[^/?#]+\/?$/i.test(text) && URL.canParse(text) && canDecode(text)) return text;
  // The value is not quoted: where a URL cannot be parsed, its password cannot be told from the rest.
  throw new InputError(
    `${proxy.name}: this is not a proxy's URL. Write it as http://user:password@host:port, and percent-encode any password.`,
  );
}

function canDecode(text: string): boolean {
  try {
    decodeURIComponent(text);
    return true;
  } catch {
    return false;
  }
}

/** The lower-case name comes first, as in curl. */
function variable(upperCase: string): { name: string; value: string } | undefined {
  return [upperCase.toLowerCase(), upperCase]
    .map((name) => ({ name, value: process.env[name]?.trim() ?? '' }))
    .find(({ value }) => value !== '');
}
