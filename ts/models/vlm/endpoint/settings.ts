/** An OpenAI-compatible endpoint's address, as each provider spells it, and which key is sent there. */

import { existsSync } from 'node:fs';
import { unescape as percentDecode } from 'node:querystring';
import { InputError } from '../../../base/errors.js';
import {
  bearer,
  type Credentials,
  credentialsFrom,
  keyIn,
  type Login,
  parseUrl,
  SCHEME,
} from '../../../remote/credentials.js';

export interface Address {
  /** What `/chat/completions` is added to. It is the only part that may be shown or stored. */
  readonly base: string;
  readonly query: Readonly<Record<string, string>>;
  readonly login: Login | undefined;
  /** Whether the host is one of Azure's. */
  readonly azure: boolean;
  /** The Azure deployment that the path names, on any host. */
  readonly deployment: string | undefined;
}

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

/** An endpoint that a command names. */
export interface NamedEndpoint {
  readonly flag: string;
  readonly address: Address;
}

interface EndpointCredentials extends Credentials {
  /** What to tell a user whose server wants a key. */
  readonly remedy: string;
}

const ROLE_VARIABLES: Readonly<Record<string, string>> = {
  '--generator': 'RAGPROOF_GENERATOR_API_KEY',
  '--captioner': 'RAGPROOF_CAPTIONER_API_KEY',
  '--vlm': 'RAGPROOF_VLM_API_KEY',
};
const COMMON_VARIABLE = 'RAGPROOF_API_KEY';
const OPENAI_VARIABLE = 'OPENAI_API_KEY';
export const KEY_VARIABLES = [...Object.values(ROLE_VARIABLES), COMMON_VARIABLE, OPENAI_VARIABLE];

/** With its regional hosts, such as eu.api.openai.com. */
const OPENAI_ORIGIN = /^https:\/\/([a-z]+\.)?api\.openai\.com$/;
/** Microsoft Entra's tokens are JSON web tokens, and Azure takes them as bearer tokens alone. */
const ENTRA_TOKEN = /^eyJ[\w-]*\.[\w-]+\.[\w-]+$/;

/** `others` are the command's other endpoints. A key that may be meant for one of their hosts is not sent to this one. */
export function readCredentials(endpoint: NamedEndpoint, others: readonly NamedEndpoint[]): EndpointCredentials {
  const { address } = endpoint;
  const { origin } = new URL(address.base);
  const sameHost = others.filter((other) => new URL(other.address.base).origin === origin);
  const roles = [endpoint, ...sameHost].flatMap(({ flag }) => ROLE_VARIABLES[flag] ?? []);
  const [oneHost, openai] = [sameHost.length === others.length, OPENAI_ORIGIN.test(origin)];
  const variables = [...roles, ...(oneHost ? [COMMON_VARIABLE] : []), ...(openai ? [OPENAI_VARIABLE] : [])];
  const { 'api-version': _, ...query } = address.query;
  const hidden = [...Object.values(query), ...KEY_VARIABLES.map(keyIn)];
  const general = openai ? OPENAI_VARIABLE : oneHost && COMMON_VARIABLE;
  const remedy = [
    general && roles[0] ? `Set ${general}, or ${roles[0]} for ${endpoint.flag} alone.` : `Set ${general || roles[0]}.`,
    !oneHost && keyIn(COMMON_VARIABLE) && `${COMMON_VARIABLE} is not sent when a command names two hosts.`,
    !openai && keyIn(OPENAI_VARIABLE) && `${OPENAI_VARIABLE} goes only to https://api.openai.com.`,
  ];
  return {
    ...credentialsFrom(variables, address.login, hidden, (key) => keyHeaders(key, address)),
    remedy: remedy.filter(Boolean).join(' '),
  };
}

/** Another host with Azure's paths may be a gateway to Azure or an ordinary server, so it gets both headers. */
function keyHeaders(key: string, { base, azure, deployment }: Address): Record<string, string> {
  if (ENTRA_TOKEN.test(key)) return bearer(key);
  if (azure) return { 'api-key': key };
  return deployment || base.endsWith('/openai/v1') ? { ...bearer(key), 'api-key': key } : bearer(key);
}

/** A checked choice of endpoint. */
export interface EndpointSettings {
  readonly address: Address;
  readonly credentials: EndpointCredentials;
  readonly modelName: string | undefined;
  readonly concurrency: number;
  /** In seconds. */
  readonly timeout: number;
  /** The one that named the address, such as `--generator`. */
  readonly flag: string;
}
