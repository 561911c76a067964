/** Throw-away Redis or Valkey servers on 127.0.0.1. */
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { Redis } from 'ioredis';
import { scratch } from '../helpers/files.js';
import { testWith } from '../helpers/needs.js';
import { freePort } from '../helpers/ports.js';

const SERVER = [process.env.RAGPROOF_TEST_REDIS, 'redis-server', 'valkey-server'].find(
  (name) => name && spawnSync(name, ['--version']).status === 0,
);

export const hasRedis = SERVER !== undefined;
export const test = testWith(hasRedis, 'Redis or Valkey (see .ci/servers/redis.sh)');

export const PASSWORD = 'qu3ue/p@ss:w0rd';

const running = new Set();
process.on('exit', () => {
  for (const child of running) child.kill('SIGKILL');
});

/** Ends the process with the test, or with the test file if that is cut short. */
export function own(t, child) {
  running.add(child);
  t.teardown(() => child.kill('SIGKILL'));
  return child;
}

/** `persistent`: every write is on disk before it is answered. `tls`: the files of a certificate and its key. */
export async function startRedis(t, { persistent = false, tls } = {}) {
  const port = await freePort();
  const args = Object.entries({
    bind: '127.0.0.1',
    dir: scratch(),
    save: '',
    requirepass: PASSWORD,
    ...(persistent && { appendonly: 'yes', appendfsync: 'always' }),
    ...(tls
      ? { port: 0, 'tls-port': port, 'tls-cert-file': tls.cert, 'tls-key-file': tls.key, 'tls-auth-clients': 'no' }
      : { port }),
  }).flatMap(([name, value]) => [`--${name}`, String(value)]);
  let child;
  const server = {
    url: `redis${tls ? 's' : ''}://:${encodeURIComponent(PASSWORD)}@127.0.0.1:${port}`,
    start: () =>
      new Promise((resolve, reject) => {
        let log = '';
        child = own(t, spawn(SERVER, args, { stdio: ['ignore', 'pipe', 'ignore'] }));
        child.on('exit', () => reject(new Error(`The server ended:\n${log}`)));
        child.stdout.on('data', (text) => {
          log += text;
          if (/Ready to accept connections/.test(log)) resolve();
        });
      }),
    async kill() {
      child.kill('SIGKILL');
      await once(child, 'exit');
    },
    client() {
      const client = new Redis({ host: '127.0.0.1', port, password: PASSWORD }).on('error', () => {});
      t.teardown(() => client.disconnect());
      return client;
    },
    /** The words of every command that the server gets from now on. */
    async overhear() {
      const [monitor, heard] = [await server.client().monitor(), []];
      t.teardown(() => monitor.disconnect());
      monitor.on('error', () => {}).on('monitor', (_, words) => heard.push(words.join(' ')));
      return heard;
    },
  };
  await server.start();
  return server;
}

/** These run only with RAGPROOF_SLOW set. */
export const slowTest = process.env.RAGPROOF_SLOW ? test : () => {};
