/** sslmode against real servers. The server's own pg_stat_ssl says whether a connection is encrypted. */

import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { buildIndex, InputError } from '../../../dist/index.js';
import { Database } from '../../../dist/rag/stores/postgres/database.js';
import { addressOf } from '../../../dist/rag/stores/postgres/options.js';
import { ragproof } from '../../helpers/cli.js';
import { scratch } from '../../helpers/files.js';
import { PASSAGES, SIGLIP, thumbnails, writeLines } from '../../helpers/world.js';
import { hasPostgres, PASSWORD, startCluster, withPostgres } from './cluster.js';

process.env.XDG_CACHE_HOME = scratch();
process.env.HOME = scratch();
for (const name of Object.keys(process.env)) if (name.startsWith('PG')) delete process.env[name];

const folder = join(scratch(), 'a b+c');
const file = (name) => join(folder, name);
const openssl = (words) => execFileSync('openssl', words.split(' '), { cwd: folder, stdio: 'pipe' });

function certify(name, subject, more = '') {
  const key = `-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout ${name}.key`;
  openssl(`req -x509 -days 2 ${key} -out ${name}.crt -subj /CN=${subject} ${more}`.trim());
}

async function startSecure() {
  mkdirSync(folder);
  for (const name of ['ca', 'stranger']) certify(name, name);
  const signed = '-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE';
  // The server is reached as 127.0.0.1 and as localhost, and only the first is its name.
  certify('server', 'db', `${signed} -addext subjectAltName=IP:127.0.0.1`);
  certify('client', 'certified', signed);
  openssl('pkey -in client.key -aes128 -passout pass:hush -out locked.key');
  writeFileSync(file('index.txt'), '');
  writeFileSync(file('ca.cnf'), '[ca]\ndefault_ca=own\n[own]\ndatabase=index.txt\ndefault_md=sha256\n');
  for (const work of ['-revoke server.crt', '-gencrl -crldays 2 -out revoked.crl'])
    openssl(`ca -config ca.cnf -cert ca.crt -keyfile ca.key ${work}`);
  const rules = [
    'hostssl all certified 127.0.0.1/32 cert',
    'hostssl all encrypted 127.0.0.1/32 scram-sha-256',
    'hostnossl all unencrypted 127.0.0.1/32 scram-sha-256',
    'host all owner 127.0.0.1/32 scram-sha-256',
  ];
  const files = Object.fromEntries(
    ['server.crt', 'server.key', 'ca.crt'].map((name) => [name, readFileSync(file(name))]),
  );
  const db = await startCluster({
    files: { ...files, 'pg_hba.conf': rules.join('\n') },
    settings: { ssl: 'on', ssl_ca_file: 'ca.crt' },
  });
  for (const role of ['certified', 'encrypted', 'unencrypted'])
    await db.sql(`CREATE ROLE ${role} LOGIN SUPERUSER PASSWORD '${PASSWORD}'`);
  return db;
}

const secure = hasPostgres && (await startSecure());
const plain = hasPostgres && (await startCluster({ settings: { unix_socket_directories: '.' } }));
test.after.always(() => Promise.all([secure?.stop?.(), plain?.stop?.()]));

async function isEncrypted(url, parameters = {}, variables = {}) {
  const query = Object.entries(parameters).map(([name, value]) => `${name}=${encodeURIComponent(value)}`);
  Object.assign(process.env, variables);
  const database = await Database.open(addressOf(`${url}?${query.join('&')}`, '--index'), {}).finally(() => {
    for (const name of Object.keys(variables)) delete process.env[name];
  });
  const sql = 'SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()';
  return (await database.read((ask) => ask(sql)).finally(() => database.close()))[0].ssl;
}

const refused = (t, message, ...connection) =>
  t.throwsAsync(isEncrypted(...connection), { instanceOf: InputError, message });
const INSECURE = /no secure connection could be made/;

withPostgres('each sslmode encrypts as libpq does, from the URL or the environment', async (t) => {
  t.deepEqual([await isEncrypted(secure.url()), await isEncrypted(plain.url())], [true, false]);
  for (const [sslmode, encrypted] of Object.entries({ disable: false, allow: false, prefer: true, require: true })) {
    t.is(await isEncrypted(secure.url(), { sslmode }), encrypted, sslmode);
    t.is(await isEncrypted(secure.url(), {}, { PGSSLMODE: sslmode }), encrypted, sslmode);
  }
  t.true(await isEncrypted(secure.url(), { sslmode: 'require' }, { PGSSLMODE: 'disable' }));
  t.true(await isEncrypted(secure.url(), { sslmode: 'require', sslnegotiation: 'direct' }));
  await refused(t, /sslmode.* one of disable, allow/, secure.url(), { sslmode: 'required' });
});

withPostgres('only allow and prefer fall back, and only where the server refuses the transport', async (t) => {
  t.true(await isEncrypted(secure.url('encrypted'), { sslmode: 'allow' }));
  t.false(await isEncrypted(secure.url('unencrypted')));
  await refused(t, /does not admit this connection/, secure.url('encrypted'), { sslmode: 'disable' });
  await refused(t, /does not admit this connection/, secure.url('unencrypted'), { sslmode: 'require' });
  await refused(t, /password authentication failed/, secure.url('encrypted', 'postgres', 'wrong'));
  for (const parameters of [{ sslmode: 'require' }, { sslmode: 'verify-full' }, { ssl: 'true' }])
    await refused(t, INSECURE, plain.url(), parameters);
  for (const variables of [{ PGSSLMODE: 'require' }, { PGREQUIRESSL: '1' }])
    await refused(t, INSECURE, plain.url(), {}, variables);
});

withPostgres('a Unix socket has no TLS in any mode', async (t) => {
  const [{ data_directory: host }] = await plain.sql('SHOW data_directory');
  t.false(await isEncrypted(plain.url(), { host, sslmode: 'verify-full' }));
});

withPostgres('the certificate is checked by verify-ca, verify-full, and require with a root', async (t) => {
  const [url, misnamed] = [secure.url(), secure.url().replace('127.0.0.1', 'localhost')];
  const [sslrootcert, stranger] = [file('ca.crt'), file('stranger.crt')];
  for (const sslmode of ['require', 'verify-ca', 'verify-full']) {
    t.true(await isEncrypted(url, { sslmode, sslrootcert }));
    t.true(await isEncrypted(url, {}, { PGSSLMODE: sslmode, PGSSLROOTCERT: sslrootcert }));
    await refused(t, INSECURE, url, { sslmode, sslrootcert: stranger });
    await refused(t, INSECURE, url, { sslmode }, { PGSSLROOTCERT: stranger });
    await refused(t, /revoked/, url, { sslmode, sslrootcert, sslcrl: file('revoked.crl') });
    if (sslmode === 'verify-full') await refused(t, INSECURE, misnamed, { sslmode, sslrootcert });
    else t.true(await isEncrypted(misnamed, { sslmode, sslrootcert }));
  }
  for (const parameters of [{ sslmode: 'verify-full' }, { sslrootcert: 'system' }, { channel_binding: 'require' }])
    await refused(t, INSECURE, url, parameters);
  await refused(t, /needs sslmode=verify-full/, url, { sslmode: 'require', sslrootcert: 'system' });
  await refused(t, /verify-ca needs a root certificate/, url, { sslmode: 'verify-ca' });
  await refused(t, /absent\.crt: sslrootcert file not found/, url, {
    sslmode: 'require',
    sslrootcert: file('absent.crt'),
  });
});

withPostgres('~/.postgresql/root.crt is the root where none is named', async (t) => {
  const [home, other] = [process.env.HOME, scratch()];
  process.env.HOME = other;
  t.teardown(() => Object.assign(process.env, { HOME: home }));
  mkdirSync(join(other, '.postgresql'));
  copyFileSync(file('stranger.crt'), join(other, '.postgresql', 'root.crt'));
  await refused(t, INSECURE, secure.url(), { sslmode: 'require' });
  t.true(await isEncrypted(secure.url()));
  copyFileSync(file('ca.crt'), join(other, '.postgresql', 'root.crt'));
  t.true(await isEncrypted(secure.url(), { sslmode: 'verify-full' }));
});

withPostgres("a client's certificate logs in", async (t) => {
  const [url, sslcert] = [secure.url('certified', 'postgres', ''), file('client.crt')];
  t.true(await isEncrypted(url, {}, { PGSSLCERT: sslcert, PGSSLKEY: file('client.key') }));
  t.true(await isEncrypted(url, { sslcert, sslkey: file('locked.key'), sslpassword: 'hush' }));
  await refused(t, /client certificate/, url);
  await refused(t, /sslkey/, url, { sslcert, sslkey: file('locked.key'), sslpassword: 'wrong' });
});

withPostgres('filling and searching a table are encrypted with nothing asked', async (t) => {
  const out = secure.url('encrypted');
  await buildIndex({ corpus: writeLines(PASSAGES.slice(0, 6)), out, retriever: SIGLIP });
  const { code, stderr } = await ragproof(['search', '--index', out, '--image', (await thumbnails(1))[0]]);
  t.is(code, 0, stderr);
});
