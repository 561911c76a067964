import { spawn } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { json } from 'node:stream/consumers';
import { openTarget } from '../../../dist/rag/target/open.js';
import { respond } from '../../helpers/endpoint-server.js';
import { root, scratch } from '../../helpers/files.js';
import { serve } from '../../helpers/hub-server.js';

// Whoever runs the tests may have a real token.
delete process.env.RAGPROOF_TARGET_TOKEN;

export const EXAMPLES = join(root, 'examples', 'service');
export const AT_ONCE = { 'retry-after': '0' };

export const request = (changes = {}) => ({
  image: Uint8Array.of(0, 1, 254, 255),
  mediaType: 'image/png',
  question: 'What is this?',
  k: 3,
  ...changes,
});

export async function open(t, given, { file = join(scratch(), 'replies.jsonl'), ...options } = {}) {
  const notices = [];
  const onNotice = (notice) => notices.push(notice);
  const target = await openTarget({ target: given, rate: 10_000, onNotice, ...options }, file);
  t.teardown(target.close);
  return { target, notices, file };
}

/** `script` gives the reply's JSON, or a function that writes the response. */
export async function serveTarget(t, script) {
  const requests = [];
  const { url: origin } = await serve(t, async (incoming, response) => {
    const { url, method, headers } = incoming;
    const seen = { url, method, headers, body: await json(incoming) };
    requests.push(seen);
    const reply = await script(seen);
    (typeof reply === 'function' ? reply : respond(200, reply))(response);
  });
  return { url: `${origin}/search`, requests };
}

export async function connect(t, script, options) {
  const server = await serveTarget(t, script);
  return { ...server, ...(await open(t, server.url, options)) };
}

export function writeModule(source, name = 'mine.mjs', folder = scratch()) {
  writeFileSync(join(folder, name), source);
  return join(folder, name);
}

export function withToken(t, token) {
  process.env.RAGPROOF_TARGET_TOKEN = token;
  t.teardown(() => delete process.env.RAGPROOF_TARGET_TOKEN);
}

/** Starts the example service on a free port, and gives the URL that it prints. */
export async function startExample(t, index, env = {}) {
  const child = spawn(process.execPath, [join(EXAMPLES, 'server.mjs'), index, '0'], {
    env: { ...process.env, SERVICE_TOKEN: '', HF_HUB_OFFLINE: '1', ...env },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  t.teardown(() => child.kill());
  for await (const line of createInterface(child.stdout)) return line;
  throw new Error('The example service printed no URL.');
}
