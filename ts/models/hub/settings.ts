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
  readonly offline: boolean;
  /** How long the hub may stay silent before a request is given up. */
  readonly stallMs: number;
}

const DEFAULT_ENDPOINT = 'https://huggingface.co';
const DEFAULT_STALL_SECONDS = 30;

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
  const file = pathSetting('HF_TOKEN_PATH') ?? join(home, 'token');
  const token = (process.env.HF_TOKEN || (await readFile(file, 'utf8').catch(() => ''))).trim();
  // Left to `fetch`, a bad header value would be quoted in the error, and so end up in logs.
  if (/[^!-~]/.test(token)) {
    const place = process.env.HF_TOKEN ? 'HF_TOKEN' : file;
    throw new InputError(`${place}: the token holds a space or an odd character. Copy it again.`);
  }
  return token || undefined;
}

function readStallMs(): number {
  const given = process.env.HF_HUB_DOWNLOAD_TIMEOUT;
  const seconds = Number(given || DEFAULT_STALL_SECONDS);
  if (seconds > 0) return Math.min(Math.ceil(seconds * 1000), LONGEST_TIMER_MS);
  throw badArgument('HF_HUB_DOWNLOAD_TIMEOUT', 'a positive number of seconds', given);
}

export async function readSettings(): Promise<HubSettings> {
  const caches = pathSetting('XDG_CACHE_HOME') ?? join(homedir(), '.cache');
  const home = pathSetting('HF_HOME') ?? join(caches, 'huggingface');
  return {
    cache: pathSetting('HF_HUB_CACHE') ?? pathSetting('HUGGINGFACE_HUB_CACHE') ?? join(home, 'hub'),
    endpoint: readEndpoint(),
    token: await readToken(home),
    offline: /^(1|on|yes|true)$/i.test(process.env.HF_HUB_OFFLINE ?? ''),
    stallMs: readStallMs(),
  };
}
