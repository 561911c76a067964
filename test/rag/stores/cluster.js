/** A throw-away PostgreSQL with pgvector, on 127.0.0.1. .ci/servers/postgres.sh installs the programs. */
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, chownSync, existsSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import pg from 'pg';
import { root, scratch } from '../../helpers/files.js';
import { testWith } from '../../helpers/needs.js';
import { freePort } from '../../helpers/ports.js';

const BIN = process.env.RAGPROOF_POSTGRES_BIN ?? join(root, '.ci', 'servers', 'postgres', 'bin');
/** PostgreSQL refuses to run as root. */
const USER = process.getuid?.() === 0 ? { uid: 65534, gid: 65534 } : undefined;

export const hasPostgres = existsSync(join(BIN, 'initdb'));
export const withPostgres = testWith(hasPostgres, 'PostgreSQL with pgvector (run .ci/servers/postgres.sh)');

/** Of every role. It needs escaping in a URL. */
export const PASSWORD = 'hush-7Qx@/#z';

/** A checkout in root's home is closed to other users, and the programs are then copied out of it. */
function reachableBin(folder) {
  if (!USER || !spawnSync(join(BIN, 'initdb'), ['--version'], { ...USER, cwd: folder }).error) return BIN;
  const copy = scratch();
  chmodSync(copy, 0o755);
  execFileSync('cp', ['-a', ...['bin', 'lib', 'share'].map((part) => join(dirname(BIN), part)), copy]);
  return join(copy, 'bin');
}

/**
 * Its database `postgres` has no extension yet. It is stopped when the process ends.
 * `files` are written into its data folder, and `settings` are the server's.
 */
export async function startCluster({ files = {}, settings: own = {} } = {}) {
  const folder = scratch();
  const [data, secret] = [join(folder, 'data'), join(folder, 'password')];
  writeFileSync(secret, PASSWORD, { mode: 0o644 });
  if (USER) for (const path of [folder, secret]) chownSync(path, USER.uid, USER.gid);
  const bin = reachableBin(folder);
  const as = { ...USER, cwd: folder, env: { PATH: process.env.PATH, TZ: 'GMT' } };
  const setup = [
    '-D',
    data,
    '-U',
    'owner',
    '--pwfile',
    secret,
    '-A',
    'scram-sha-256',
    '-E',
    'UTF8',
    '--locale=C',
    '-N',
  ];
  execFileSync(join(bin, 'initdb'), setup, { ...as, stdio: 'pipe' });
  for (const [name, content] of Object.entries(files)) {
    writeFileSync(join(data, name), content, { mode: 0o600 });
    if (USER) chownSync(join(data, name), USER.uid, USER.gid);
  }
  const port = await freePort();
  const settings = {
    port,
    listen_addresses: '127.0.0.1',
    unix_socket_directories: '',
    fsync: 'off',
    autovacuum: 'off',
    ...own,
  };

  let server;
  process.prependListener('exit', () => server.kill('SIGQUIT'));
  function start() {
    const flags = Object.entries(settings).map(([name, value]) => `--${name}=${value}`);
    server = spawn(join(bin, 'postgres'), ['-D', data, ...flags], { ...as, stdio: ['ignore', 'ignore', 'pipe'] });
    return new Promise((resolve, reject) => {
      let log = '';
      server.once('exit', () => reject(new Error(`PostgreSQL ended:\n${log}`)));
      server.stderr.on('data', (text) => {
        log += text;
        if (log.includes('ready to accept connections')) resolve();
      });
    });
  }
  /** As a crash would: every connection is cut. */
  async function stop() {
    const ended = once(server, 'exit');
    if (server.kill('SIGQUIT')) await ended;
  }
  const url = (user = 'owner', database = 'postgres', password = PASSWORD) =>
    `postgres://${user}:${encodeURIComponent(password)}@127.0.0.1:${port}/${database}`;
  async function sql(text, values, database = 'postgres') {
    const client = new pg.Client(url('owner', database));
    await client.connect();
    return (await client.query(text, values).finally(() => client.end())).rows;
  }
  await start();
  return { port, url, sql, start, stop };
}
