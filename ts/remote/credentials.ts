/** A server's URL and the secrets that go with it: how they are sent, and how they are kept out of messages and files. */
import { unescape as percentDecode } from 'node:querystring';
import { InputError } from '../base/errors.js';

export const SCHEME = /^([a-z][a-z\d+.-]+:\/\/|https?:)/i;
const HIDDEN = '[hidden]';
const SHORTEST_REAL_SECRET = 8;

export interface Login {
  readonly user: string;
  readonly password: string;
}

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

/** The user and password are taken out of `url`. Its query string stays. */
export function parseUrl(given: string, flag: string, example: string): { url: URL; login: Login | undefined } {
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

export function bearer(key: string): Record<string, string> {
  return { authorization: `Bearer ${key}` };
}

export function keyIn(variable: string): string {
  return process.env[variable]?.trim() ?? '';
}

/** A login comes before the first of `variables` that is set. The rest of them, and `others`, are only hidden. */
export function credentialsFrom(
  variables: readonly string[],
  login: Login | undefined,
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
