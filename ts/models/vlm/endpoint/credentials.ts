import { InputError } from '../../../base/errors.js';
import type { Address } from './address.js';

/** Secrets stay inside these functions, so that logging or storing the settings cannot show one. */
export interface Credentials {
  /** Where they came from, for messages. */
  readonly source: string | undefined;
  /** The headers that carry them. */
  headers(): Record<string, string>;
  /** A server's words about a fault, without any secret that it echoed. */
  hideInFault(text: string): string;
  /** The same for a reply, where a stand-in key such as "none" may well be the answer. */
  hideInReply(text: string): string;
}

/** An endpoint that a command names. */
export interface NamedEndpoint {
  readonly flag: string;
  readonly address: Address;
}

export interface EndpointCredentials extends Credentials {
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
const HIDDEN = '[hidden]';
const SHORTEST_REAL_SECRET = 8;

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

function bearer(key: string): Record<string, string> {
  return { authorization: `Bearer ${key}` };
}

/** Another host with Azure's paths may be a gateway to Azure or an ordinary server, so it gets both headers. */
function keyHeaders(key: string, { base, azure, deployment }: Address): Record<string, string> {
  if (ENTRA_TOKEN.test(key)) return bearer(key);
  if (azure) return { 'api-key': key };
  return deployment || base.endsWith('/openai/v1') ? { ...bearer(key), 'api-key': key } : bearer(key);
}

function keyIn(variable: string): string {
  return process.env[variable]?.trim() ?? '';
}

/** A login comes before the first of `variables` that is set. The rest of them, and `others`, are only hidden. */
export function credentialsFrom(
  variables: readonly string[],
  login: Address['login'],
  others: readonly string[],
  headersOf: (key: string) => Record<string, string> = bearer,
): Credentials {
  const variable = variables.find(keyIn);
  const key = variable && keyIn(variable);
  if (key && !login && /[^!-~]/.test(key)) {
    throw new InputError(`${variable}: the key holds a space or an odd character. Copy it again.`);
  }
  const basic = login && Buffer.from(`${login.user}:${login.password}`).toString('base64');
  const secrets = [...variables.map(keyIn), basic, login?.password, login?.user, ...others]
    .flatMap((secret) => (secret ? spellings(secret) : []))
    .sort((a, b) => b.length - a.length);
  const real = secrets.filter((secret) => secret.length >= SHORTEST_REAL_SECRET);
  return {
    source: login ? "the URL's user and password" : variable && `the key in ${variable}`,
    headers: () => (basic ? { authorization: `Basic ${basic}` } : key ? headersOf(key) : {}),
    // Some servers echo a key's two ends around a row of stars.
    hideInFault: (text) => secrets.reduce(hide, text).replace(/[\w-]{1,16}\*{4,}[\w-]*/g, HIDDEN),
    hideInReply: (text) => real.reduce(hide, text),
  };
}

function spellings(secret: string): string[] {
  const quoted = JSON.stringify(secret).slice(1, -1);
  return [...new Set([secret, encodeURIComponent(secret), quoted, quoted.replaceAll('/', '\\/')])];
}

/** A short secret is hidden only where it stands alone, or a key of "x" would shred the text. */
function hide(text: string, secret: string): string {
  if (secret.length >= SHORTEST_REAL_SECRET) return text.replaceAll(secret, HIDDEN);
  return text.replace(new RegExp(`(?<!\\w)${secret.replace(/[^\w\s]/g, '\\$&')}(?!\\w)`, 'g'), HIDDEN);
}
