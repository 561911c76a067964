/** Which database, table and columns are meant. */

import { InputError } from '../../../base/errors.js';
import { kind, option, type Parsed } from '../../../base/schema.js';
import type { FolderOptions } from '../../folder/options.js';
import type { TABLE_OPTIONS } from '../columns.js';
import type { StoreContext } from '../store.js';

/** SQLAlchemy names its driver too, as in `postgresql+psycopg://`. */
const SCHEME = /^\s*postgres(ql)?(\+\w+)?:\/\//i;
/** Left in the URL, these would override the client's `ssl` option. */
const TLS_PARAMETER = /^(ssl|channel_binding$|uselibpqcompat$)/;

export const DEFAULT_TABLE = 'ragproof';

export const FILL_OPTIONS = {
  table: option(kind.name(), {
    argument: '<name>',
    help: 'for --out postgres://…: the new table, as in public.items',
    default: DEFAULT_TABLE,
  }),
};

export type TableOptions = Parsed<typeof TABLE_OPTIONS> & StoreContext;
export type FillOptions = Parsed<typeof FILL_OPTIONS> & FolderOptions;

export interface Address {
  /** For the client alone. */
  readonly url: string;
  /** The parameters about TLS, which `url` no longer has. */
  readonly tls: ReadonlyMap<string, string>;
  /** With neither the login nor the parameters, which may hold a password too. */
  readonly name: string;
}

export function isPostgres(text: unknown): boolean {
  return typeof text === 'string' && SCHEME.test(text);
}

/** No message quotes the URL. Whatever it leaves out, the client takes from the PG* variables. */
export function addressOf(given: string, flag: string): Address {
  const rest = given.replace(SCHEME, '').trim();
  const [, authority = '', path = '', tail = ''] = /^([^/?#]*)([^?#]*)(.*)$/s.exec(rest) ?? [];
  const host = authority.slice(authority.lastIndexOf('@') + 1);
  // An @ further on means that a character of the password was taken for the end of the host.
  if (`${path}${tail}`.includes('@') || /[=&;]/.test(path) || !/^(\[[^\]]*\]|[^:\s]*)(:\d{1,5})?$/.test(host)) {
    throw new InputError(
      `${flag}: this is not a URL of the form postgres://user:password@host:5432/database. In a password or a parameter, write @ / ? # as %40 %2F %3F %23, or set PGPASSWORD.`,
    );
  }
  const pairs = tail.replace(/#.*/s, '').slice(1).split('&');
  // libpq takes a + as it is, where a form would take it for a space.
  const parameters = (pair: string): [string, string][] => [...new URLSearchParams(pair.replaceAll('+', '%2B'))];
  const isTls = (pair: string): boolean => parameters(pair).some(([name]) => TLS_PARAMETER.test(name));
  const others = pairs.filter((pair) => !isTls(pair)).join('&');
  return {
    url: `postgres://${authority}${path}${others && `?${others}`}`,
    tls: new Map(pairs.filter(isTls).flatMap(parameters)),
    name: `postgres://${host}${path}`,
  };
}

export function filledPlace(url: string, { table }: Parsed<typeof FILL_OPTIONS>): string {
  return `${addressOf(url, '--out').name}, table ${table}`;
}
