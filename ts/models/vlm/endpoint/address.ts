import { existsSync } from 'node:fs';
import { unescape as percentDecode } from 'node:querystring';
import { InputError } from '../../../base/errors.js';

export interface Address {
  /** What `/chat/completions` is added to. It is the only part that may be shown or stored. */
  readonly base: string;
  readonly query: Readonly<Record<string, string>>;
  readonly login: { readonly user: string; readonly password: string } | undefined;
}

export const SCHEME = /^([a-z][a-z\d+.-]+:\/\/|https?:)/i;
/** As in `localhost:8000`, `me:secret@host`, or `api.example.com/v1`. */
const BARE_HOST = /^([^/\\]*@|[^/\\]+:\d+(\/|$)|localhost\/|[\w-]+(\.[\w-]+)+\/(.*\/)?v\d[a-z\d]*(\/|$))/i;

/** Whether `model` was meant as a URL, even a faulty one, rather than as a hub id or a folder. */
export function looksLikeAddress(model: string): boolean {
  return SCHEME.test(model.trim()) || (BARE_HOST.test(model.trim()) && !existsSync(model));
}

export function parseAddress(given: string, flag: string): Address {
  const { url, login } = parseUrl(given, flag, 'http://127.0.0.1:8000/v1');
  return { base: url.origin + basePath(url), query: Object.fromEntries(url.searchParams), login };
}

/** The user and password are taken out of `url`. Its query string stays. */
export function parseUrl(given: string, flag: string, example: string): { url: URL; login: Address['login'] } {
  const text = given.trim();
  // The text is not quoted: where a URL cannot be parsed, its password cannot be told from the rest.
  if (!/^https?:\/\//i.test(text)) {
    throw new InputError(`${flag}: a URL must start with http:// or https://, as in ${example}.`);
  }
  // A raw "/", "?" or "#" in a password ends the host early, and the user's name would be taken for it.
  if (!URL.canParse(text) || /^https?:\/\/[^/?#@]*:[^/?#@]*[/?#][^/=]*@/i.test(text)) {
    throw new InputError(`${flag}: this is not a valid URL. Check its host and port, and percent-encode any password.`);
  }
  const url = new URL(text);
  const [user, password] = [percentDecode(url.username), percentDecode(url.password)];
  [url.username, url.password] = ['', ''];
  return { url, login: user || password ? { user, password } : undefined };
}

function basePath({ hostname, pathname }: URL): string {
  const path = pathname.replace(/\/+/g, '/').replace(/\/$/, '');
  // These two have native routes as well, which their consoles show first.
  if (hostname === 'generativelanguage.googleapis.com')
    return `${/^\/v\w+(?=\/openai)/.exec(path)?.[0] ?? '/v1beta'}/openai`;
  if (/^dashscope[\w-]*\.aliyuncs\.com$/.test(hostname)) return '/compatible-mode/v1';
  if (path.endsWith('/chat/completions')) return path.slice(0, -'/chat/completions'.length);
  // The last two are Ollama's native routes.
  const root = path.replace(/\/(models|completions|api\/chat|api\/generate)$/, '');
  return /\/v\d\w*(\/|$)/.test(root) ? root : `${root}/v1`;
}
