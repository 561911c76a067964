import { InputError } from '../../../base/errors.js';
import type { Address } from './address.js';

/** Secrets stay inside these functions, so that logging or storing the settings cannot show one. */
export interface Credentials {
  /** Where they came from, for messages. */
  readonly source: string | undefined;
  /** The value of the Authorization header. */
  authorization(): string | undefined;
  /** A server's words about a fault, without any secret that it echoed. */
  hideInFault(text: string): string;
  /** The same for a reply, where a stand-in key such as "none" may well be the answer. */
  hideInReply(text: string): string;
}

export const KEY_VARIABLES = ['RAGPROOF_API_KEY', 'OPENAI_API_KEY'];
const HIDDEN = '[hidden]';
const SHORTEST_REAL_SECRET = 8;

export function readCredentials({ login, query }: Address): Credentials {
  return credentialsFrom(KEY_VARIABLES, login, Object.values(query));
}

/** A login comes before the first of `variables` that is set. `others` are only hidden. */
export function credentialsFrom(
  variables: readonly string[],
  login: Address['login'],
  others: readonly string[],
): Credentials {
  const variable = variables.find((name) => process.env[name]?.trim());
  const key = variable && process.env[variable]?.trim();
  if (key && !login && /[^!-~]/.test(key)) {
    throw new InputError(`${variable}: the key holds a space or an odd character. Copy it again.`);
  }
  const basic = login && Buffer.from(`${login.user}:${login.password}`).toString('base64');
  const secrets = [key, basic, login?.password, login?.user, ...others]
    .flatMap((secret) => (secret ? spellings(secret) : []))
    .sort((a, b) => b.length - a.length);
  const real = secrets.filter((secret) => secret.length >= SHORTEST_REAL_SECRET);
  return {
    source: login ? "the URL's user and password" : variable && `the key in ${variable}`,
    authorization: () => (basic ? `Basic ${basic}` : key && `Bearer ${key}`),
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
