import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { LONGEST_TIMER_MS } from '../../base/abort.js';
import { badArgument, InputError } from '../../base/errors.js';

/** The environment variables of Python's huggingface_hub, with the meanings they have there. */
export interface HubSettings {
  readonly cache: string;
  /** With no slash at the end. */
  readonly endpoint: string;
  readonly token: string | undefined;
  /** The variable that forbids the network, if one does. */
  readonly offline: string | undefined;
  /** How long the hub may stay silent before a request is given up. */
  readonly stallMs: number;
  /** The same, when it is asked whether a cached model is still current. */
  readonly checkMs: number;
}

const DEFAULT_ENDPOINT = 'https://huggingface.co';
const DEFAULT_STALL_SECONDS = 30;
const DEFAULT_CHECK_SECONDS = 5;

function isOn(name: string): boolean {
  return /^(1|on|yes|true)$/i.test(process.env[name] ?? '');
}

/** The older variable counts only where the newer is unset or empty. */
function eitherOf(newer: string, older: string): string {
  return process.env[newer] ? newer : older;
}

function pathSetting(name: string): string | undefined {
  const value = process.env[name];
  return value ? resolve(value.replace(/^~(?=$|[\\/])/, homedir)) : undefined;
}

function readEndpoint(): string {
  const endpoint = process.env.HF_ENDPOINT || DEFAULT_ENDPOINT;
  if (/^https?:\/\//i.test(endpoint) && URL.canParse(endpoint)) return endpoint.replace(/\/+$/, '');
  // An address that cannot be parsed may still hold a password.
  throw badArgument('HF_ENDPOINT', 'an http or https address', endpoint.replace(/^.*@|\?.*$/gs, '…'));
}

async function readToken(home: string): Promise<string | undefined> {
  if (isOn('HF_HUB_DISABLE_IMPLICIT_TOKEN')) return undefined;
  const variable = eitherOf('HF_TOKEN', 'HUGGING_FACE_HUB_TOKEN');
  const file = pathSetting('HF_TOKEN_PATH') ?? join(home, 'token');
  const token = (process.env[variable] || (await readFile(file, 'utf8').catch(() => ''))).trim();
  // Left to the HTTP client, a bad header value would be quoted in the error, and so end up in logs.
  if (/[^!-~]/.test(token)) {
    const place = process.env[variable] ? variable : file;
    throw new InputError(`${place}: the token holds a space or an odd character. Copy it again.`);
  }
  return token || undefined;
}

function readTimeoutMs(name: string, defaultSeconds: number): number {
  const given = process.env[name];
  const seconds = Number(given || defaultSeconds);
  if (seconds > 0) return Math.min(Math.ceil(seconds * 1000), LONGEST_TIMER_MS);
  throw badArgument(name, 'a positive number of seconds', given);
}

export async function readSettings(): Promise<HubSettings> {
  const caches = pathSetting('XDG_CACHE_HOME') ?? join(homedir(), '.cache');
  const home = pathSetting('HF_HOME') ?? join(caches, 'huggingface');
  const offline = eitherOf('HF_HUB_OFFLINE', 'TRANSFORMERS_OFFLINE');
  return {
    cache: pathSetting('HF_HUB_CACHE') ?? pathSetting('HUGGINGFACE_HUB_CACHE') ?? join(home, 'hub'),
    endpoint: readEndpoint(),
    token: await readToken(home),
    offline: isOn(offline) ? offline : undefined,
    stallMs: readTimeoutMs('HF_HUB_DOWNLOAD_TIMEOUT', DEFAULT_STALL_SECONDS),
    checkMs: readTimeoutMs('HF_HUB_ETAG_TIMEOUT', DEFAULT_CHECK_SECONDS),
  };
}
