import { unescape as percentDecode } from 'node:querystring';
import { InputError } from '../../base/errors.js';
import { credentialsFrom } from '../../remote/credentials.js';

const DEFAULT_PORT = 6379;

export interface QueueAddress {
  /** The URL with no user or password. It is the only form that may be shown or stored. */
  readonly name: string;
  readonly host: string;
  readonly port: number;
  readonly db: number;
  readonly tls: boolean;
  /** A function, so that logging the address cannot show the password. */
  login(): { readonly username?: string; readonly password?: string };
  /** A server's or a client's words, without any secret that they echo. */
  hide(text: string): string;
}

/** No message quotes the text: where a URL cannot be parsed, its password cannot be told from the rest. */
export function parseQueue(given: unknown): QueueAddress {
  const text = typeof given === 'string' ? given.trim() : '';
  if (!/^rediss?:\/\//i.test(text)) {
    throw new InputError('--queue: the URL must start with redis:// or rediss://, as in redis://127.0.0.1:6379.');
  }
  const url = URL.canParse(text) ? new URL(text) : undefined;
  // A raw "/", "?" or "#" in a password ends the host early, and leaves the rest in one of these parts.
  if (!url?.hostname || !/^\/?\d{0,9}$/.test(url.pathname) || url.search || url.hash) {
    throw new InputError(
      '--queue: this is not a valid URL. Write it as redis://USER:PASSWORD@HOST:PORT/DATABASE, with any password percent-encoded.',
    );
  }
  const [user, password] = [percentDecode(url.username), percentDecode(url.password)];
  const [port, db] = [Number(url.port || DEFAULT_PORT), Number(url.pathname.slice(1))];
  return {
    name: `${url.protocol}//${url.hostname}:${port}${db > 0 ? `/${db}` : ''}`,
    host: url.hostname.replace(/^\[(.*)\]$/, '$1'),
    port,
    db,
    tls: url.protocol === 'rediss:',
    // As redis-cli reads it, a lone word before the "@" is the password.
    login: () => (password ? { ...(user && { username: user }), password } : user ? { password: user } : {}),
    hide: credentialsFrom([], undefined, [password || user]).hideInFault,
  };
}
