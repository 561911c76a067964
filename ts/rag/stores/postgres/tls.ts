/** libpq's TLS settings, as pg's `ssl` option. pg itself has no fallback, and of the variables reads only PGSSLMODE. */
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import type { ConnectionOptions } from 'node:tls';
import { codeOf, fileError, InputError, messageOf } from '../../../base/errors.js';
import { oneOf } from '../../../base/options.js';
import type { Address } from './options.js';

const MODES = ['disable', 'allow', 'prefer', 'require', 'verify-ca', 'verify-full'] as const;
type Mode = (typeof MODES)[number];

/** What `ssl=` and pg's own `sslmode=no-verify` mean. */
const ALIASES = new Map<string, Mode>([
  ['true', 'require'],
  ['1', 'require'],
  ['no-verify', 'require'],
  ['false', 'disable'],
  ['0', 'disable'],
]);
const VERSIONS = ['TLSv1', 'TLSv1.1', 'TLSv1.2', 'TLSv1.3'] as const;
/** Where libpq looks for a file that is not named. */
const USUAL_FILES = {
  sslrootcert: 'root.crt',
  sslcrl: 'root.crl',
  sslcert: 'postgresql.crt',
  sslkey: 'postgresql.key',
};

/** `false` is plain text. */
export type Transport = ConnectionOptions | false;

/** From the URL, or else from the variable of the same name. */
function settingOf({ tls }: Address, name: string): string | undefined {
  return tls.get(name) || process.env[`PG${name.replaceAll('_', '').toUpperCase()}`] || undefined;
}

async function fileOf(address: Address, name: keyof typeof USUAL_FILES): Promise<Buffer | undefined> {
  const folder =
    process.platform === 'win32'
      ? join(process.env.APPDATA ?? homedir(), 'postgresql')
      : join(homedir(), '.postgresql');
  const named = settingOf(address, name);
  const path = named ?? join(folder, USUAL_FILES[name]);
  if (named === undefined && !existsSync(path)) return undefined;
  return readFile(path).catch((error: unknown) => Promise.reject(fileError(error, path, `${name} file`)));
}

function modeOf(address: Address): Mode {
  const given = address.tls.get('sslmode') || address.tls.get('ssl') || process.env.PGSSLMODE;
  const mode = ALIASES.get(given ?? '') ?? MODES.find((each) => each === given);
  if (mode) return mode;
  // The value is not shown, since a mistyped URL may have run a password into it.
  if (given)
    throw new InputError(`${address.name}: sslmode must be one of ${MODES.join(', ')}. Check the URL and PGSSLMODE.`);
  if (settingOf(address, 'sslrootcert') === 'system') return 'verify-full';
  return process.env.PGREQUIRESSL === '1' ? 'require' : 'prefer';
}

/** How the server's certificate is checked. With no root certificate, Node's own authorities stand for one. */
async function checksOf(address: Address, mode: Mode): Promise<ConnectionOptions> {
  const bySystem = settingOf(address, 'sslrootcert') === 'system';
  if (bySystem && mode !== 'verify-full')
    throw new InputError(`${address.name}: sslrootcert=system needs sslmode=verify-full, and not ${mode}. Set that.`);
  // Where libpq would answer a bad certificate with plain text, an unchecked one is the safer.
  if (mode === 'allow' || mode === 'prefer') return { rejectUnauthorized: false };
  const ca = bySystem ? undefined : await fileOf(address, 'sslrootcert');
  if (!ca && mode === 'require') return { rejectUnauthorized: false };
  if (!ca && mode === 'verify-ca') {
    throw new InputError(
      `${address.name}: sslmode=verify-ca needs a root certificate. Name its file with sslrootcert or PGSSLROOTCERT.`,
    );
  }
  const crl = await fileOf(address, 'sslcrl');
  return { rejectUnauthorized: true, ca, crl, ...(mode !== 'verify-full' && { checkServerIdentity: () => undefined }) };
}

/** In the order that they are tried. */
export async function transportsOf(address: Address): Promise<Transport[]> {
  const asked = modeOf(address);
  if (asked === 'disable') return [false];
  // pg cannot insist on channel binding. Checking the certificate keeps out the same impostor.
  const binds = settingOf(address, 'channel_binding') === 'require';
  const mode = binds && asked !== 'verify-ca' ? 'verify-full' : asked;
  const cert = await fileOf(address, 'sslcert');
  const least = settingOf(address, 'ssl_min_protocol_version');
  const secure: ConnectionOptions = {
    ...(await checksOf(address, mode)),
    ...(cert && { cert, key: await fileOf(address, 'sslkey'), passphrase: address.tls.get('sslpassword') }),
    ...(least && { minVersion: oneOf('ssl_min_protocol_version', least, VERSIONS) }),
  };
  if (mode === 'allow') return [false, secure];
  return mode === 'prefer' ? [secure, false] : [secure];
}

/** Whether the server has no TLS, or none that both sides can speak. */
export function lacksTls(error: unknown): boolean {
  return /^(ERR_SSL_|EPROTO$)/.test(codeOf(error) ?? '') || /does not support SSL/.test(messageOf(error));
}

/** Whether another transport may get in. A wrong password is no reason to send it again in plain text. */
export function refusesTransport(error: unknown): boolean {
  return codeOf(error) === '28000' || lacksTls(error);
}
