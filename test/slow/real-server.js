// What the checks against a real server share. `.ci/slow` runs them, and names a Python that has the servers.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { after } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { decodeImage } from '../../dist/image/decode.js';
import { root } from '../helpers/files.js';
import { freePort } from '../helpers/ports.js';

export const python = process.env.RAGPROOF_PYTHON ?? 'python3';

export const photo = async (name) => ({ image: await decodeImage(join(root, 'demo', 'photos', name)) });

delete process.env.RAGPROOF_API_KEY;
delete process.env.OPENAI_API_KEY;
process.env.HF_HUB_DISABLE_UPDATE_CHECK = '1';

const LONGEST_START_MS = 600_000;

/** Runs Python with `args` until the file's tests end, and gives the server's URL once `readyPath` answers. */
export async function startServer(args, readyPath) {
  const port = await freePort();
  const server = spawn(python, [...args, '--host', '127.0.0.1', '--port', `${port}`], { cwd: root });
  let log = '';
  for (const stream of [server.stdout, server.stderr]) stream.on('data', (text) => (log += text));
  const ended = once(server, 'exit');
  process.on('exit', () => server.kill());
  const url = `http://127.0.0.1:${port}`;
  const deadline = Date.now() + LONGEST_START_MS;
  while (!(await fetch(url + readyPath).catch(() => undefined))?.ok) {
    assert(
      server.exitCode === null && !server.signalCode && Date.now() < deadline,
      `The server did not start:\n${log}`,
    );
    await sleep(500);
  }
  after(async () => {
    server.kill();
    await ended;
  });
  return url;
}
