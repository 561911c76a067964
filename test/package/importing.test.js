import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import test from 'ava';
import { root, scratch } from '../helpers/files.js';

/** The debugger names every script that has been compiled, of either kind of module. */
const script = (load) => `
  const net = require('node:net');
  const connections = [];
  net.Socket.prototype.connect = (...target) => void connections.push(target);
  globalThis.fetch = (url) => void connections.push(String(url));
  const libraries = [];
  const { dlopen } = process;
  process.dlopen = (module, file, ...rest) => (libraries.push(file), dlopen(module, file, ...rest));
  let api;
  process.on('exit', () => {
    const session = new (require('node:inspector').Session)();
    const scripts = [];
    session.connect();
    session.on('Debugger.scriptParsed', ({ params }) => scripts.push(params.url));
    session.post('Debugger.enable');
    session.disconnect();
    const packages = new Set(scripts.flatMap((url) => /.*node_modules.((@[^/]+.)?[^/]+)/.exec(url)?.[1] ?? []));
    console.log(JSON.stringify({ names: Object.keys(api), packages: [...packages], libraries, connections }));
  });
  (async () => (api = ${load}))();`;

for (const load of ["require('ragproof')", "await import('ragproof')"]) {
  test(`${load} loads no addon, model or server's client, opens no connection, and lets the process end`, (t) => {
    const home = scratch();
    const options = { cwd: root, env: { HOME: home, USERPROFILE: home }, timeout: 120_000 };
    const found = JSON.parse(execFileSync(process.execPath, ['--input-type=commonjs', '-e', script(load)], options));
    t.true(found.names.includes('openScreen') && found.packages.includes('zod'));
    const clients = ['pg', 'bullmq', 'ioredis', 'undici', '@huggingface/hub'];
    t.deepEqual(
      found.packages.filter((name) => clients.includes(name)),
      [],
    );
    t.deepEqual(
      found.libraries.filter((file) => !/sharp[^\\/]*\.node$/.test(file)),
      [],
    );
    t.deepEqual([found.connections, readdirSync(home)], [[], []]);
  });
}
