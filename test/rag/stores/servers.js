/** Throw-away servers on 127.0.0.1 that hold test/fixtures/stores. .ci/servers/stores.sh installs the programs. */
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fixture, root, scratch } from '../../helpers/files.js';
import { testWith } from '../../helpers/needs.js';
import { freePort } from '../../helpers/ports.js';

const PYTHON = process.env.RAGPROOF_STORES_PYTHON ?? join(root, '.ci', 'servers', 'stores', 'bin', 'python');

export const hasServers = existsSync(PYTHON);
export const withServers = testWith(hasServers, 'Chroma and the Qdrant shim (run .ci/servers/stores.sh)');

// The developer's own settings must reach no test.
for (const name of Object.keys(process.env)) if (/^(CHROMA|QDRANT)_/.test(name)) delete process.env[name];

async function listens(port) {
  const socket = connect(port, '127.0.0.1');
  return once(socket, 'connect')
    .then(Boolean, () => false)
    .finally(() => socket.destroy());
}

/** `argumentsFor(port)` are Python's. It is stopped when the process ends. */
async function start(argumentsFor) {
  const port = await freePort();
  const env = { PATH: process.env.PATH, ANONYMIZED_TELEMETRY: 'False' };
  const server = spawn(PYTHON, argumentsFor(String(port)), { env, stdio: ['ignore', 'ignore', 'pipe'] });
  const stop = () => server.kill('SIGKILL');
  process.prependListener('exit', stop);
  let log = '';
  server.stderr.on('data', (text) => {
    log += text;
  });
  while (!(await listens(port))) {
    if (server.exitCode !== null || server.signalCode) throw new Error(`The server ended:\n${log}`);
    await sleep(50);
  }
  return { port, stop };
}

/** It is what `chroma run` calls. */
export function startChroma() {
  const folder = scratch();
  execFileSync('tar', ['-xzf', fixture('stores', 'chroma.tar.gz'), '-C', folder]);
  const run = "import sys, chromadb_rust_bindings as chroma; chroma.cli(['chroma', 'run', *sys.argv[1:]])";
  return start((port) => ['-c', run, '--path', folder, '--host', '127.0.0.1', '--port', port]);
}

/** No Qdrant server: the Python client's local mode, behind the same REST calls. */
export function startQdrant() {
  return start((port) => [join(root, 'scripts', 'stores', 'qdrant_shim.py'), port, fixture('stores', 'qdrant.jsonl')]);
}
