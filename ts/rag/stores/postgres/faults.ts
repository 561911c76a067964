/** PostgreSQL's errors, each with its remedy. None is kept as a cause, since one may hold its client and the login. */
import { codeOf, EnvironmentError, InputError } from '../../../base/errors.js';
import { wordsOf } from '../checked.js';

/** The server is down, stopping or starting, has no connection to spare, or is a replica that had to catch up. */
const PASSING =
  /^(08(?!P01)...|57P0[1235]|53300|40001|E(CONN\w+|PIPE|TIMEDOUT|HOSTUNREACH|NETUNREACH|NOENT|AI_AGAIN))$/;

export function canPass(error: unknown): boolean {
  return PASSING.test(codeOf(error) ?? '') || /Connection terminated|not queryable|timeout exp/.test(wordsOf(error));
}

export function faultOf(name: string, error: unknown): Error {
  if (error instanceof InputError || error instanceof EnvironmentError) return error;
  if (error instanceof Error && error.name === 'AbortError') return error;
  const code = codeOf(error) ?? '';
  const words = wordsOf(error) || code;
  const input = (cause: string, remedy: string): Error => new InputError(`${name}: ${cause} (${words}). ${remedy}`);
  const outside = (cause: string, remedy: string): Error =>
    new EnvironmentError(`${name}: ${cause} (${words}). ${remedy}`);
  if (code === '28000' && /pg_hba|certificate/.test(words))
    return input(
      'the server does not admit this connection',
      'Check the user, sslmode and sslcert against its pg_hba.conf.',
    );
  if (code.startsWith('28') || /^SASL/.test(words))
    return input('the login failed', 'Check the user and password in the URL, or in PGUSER and PGPASSWORD.');
  if (/certificate|SSL/.test(words) || /^ERR_(O?SSL|TLS|CRYPTO)|CRL/.test(code))
    return input('no secure connection could be made', 'Check sslmode, sslrootcert, and any sslcert and sslkey.');
  if (code === '3D000') return input('there is no such database', "Name one at the URL's end, or in PGDATABASE.");
  if (code === '3F000') return input('there is no such schema', 'Create it, or name another in --table.');
  if (code === '42501') return input('this role may not do that', 'Grant it the right, or log in as another.');
  if (code === '25006') return input('nothing may be written here', 'Name a table or a server that needs no write.');
  if (code === '22000' && /dimensions/.test(words))
    return input('the vectors are not all of one length', "Name a view of one model's rows with --table.");
  if (code === '57014') return outside('a query was cancelled', "Raise the role's statement_timeout.");
  if (canPass(error) || code === 'ENOTFOUND')
    return outside('the server cannot be reached', 'Check that it runs, and the host and port, then run again.');
  return outside('the server refused a query', 'Its log may say more.');
}
