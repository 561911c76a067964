import { existsSync } from 'node:fs';
import { unescape as percentDecode } from 'node:querystring';
import { InputError } from '../../../base/errors.js';

export interface Address {
  /** What `/chat/completions` is added to. It is the only part that may be shown or stored. */
  readonly base: string;
  readonly query: Readonly<Record<string, string>>;
  readonly login: { readonly user: string; readonly password: string } | undefined;
  /** Whether the host is one of Azure's. */
  readonly azure: boolean;
  /** The Azure deployment that the path names, on any host. */
  readonly deployment: string | undefined;
}

export const SCHEME = /^([a-z][a-z\d+.-]+:\/\/|https?:)/i;
/** As in `localhost:8000`, `me:secret@host`, or `api.example.com/v1`. */
const BARE_HOST = /^([^/\\]*@|[^/\\]+:\d+(\/|$)|localhost\/|[\w-]+(\.[\w-]+)+\/(.*\/)?v\d[a-z\d]*(\/|$))/i;
const AZURE_HOST = /\.((openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)|api\.cognitive\.microsoft\.com)$/;
const DEPLOYMENT_PATH = /^.*\/openai\/deployments\/([^/]+)$/;

/** Whether `model` was meant as a URL, even a faulty one, rather than as a hub id or a folder. */
export function looksLikeAddress(model: string): boolean {
  return SCHEME.test(model.trim()) || (BARE_HOST.test(model.trim()) && !existsSync(model));
}

export function parseAddress(given: string, flag: string): Address {
  const { url, login } = parseUrl(given, flag, 'http://127.0.0.1:8000/v1');
  const [path, azure] = [basePath(url), AZURE_HOST.test(url.hostname)];
  const deployment = DEPLOYMENT_PATH.exec(path)?.[1];
  const version = url.searchParams.get('api-version');
  if (azure && deployment && !version) {
    throw new InputError(`${flag}: an Azure deployment's URL needs its ?api-version=. Copy the whole target URI.`);
  }
  // Azure's v1 route refuses the dated versions that its portal shows with other routes.
  if (azure && path === '/openai/v1' && /^\d/.test(version ?? '')) url.searchParams.delete('api-version');
  const query = Object.fromEntries(url.searchParams);
  return { base: url.origin + path, query, login, azure, deployment: deployment && percentDecode(deployment) };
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
  if (DEPLOYMENT_PATH.test(path)) return path;
  if (AZURE_HOST.test(hostname)) return '/openai/v1';
  // The last two are Ollama's native routes.
  const root = path.replace(/\/(models|completions|api\/chat|api\/generate)$/, '');
  return /\/v\d\w*(\/|$)/.test(root) ? root : `${root}/v1`;
}
