import { once } from 'node:events';
import { createServer } from 'node:http';
import test from 'ava';
import { EnvironmentError } from '../../../dist/index.js';
import { reset, respond, silence } from '../../helpers/endpoint-server.js';
import { inTurn } from '../../models/endpoint/setup.js';
import { AT_ONCE, connect, open, request } from './setup.js';

const FINAL = [
  [400, /turned down the request.*give --target a module/],
  [401, /wants a token.*RAGPROOF_TARGET_TOKEN/],
  [403, /forbids.*may use this route/],
  [404, /no route.*full URL/],
  [413, /too large.*smaller photos/],
];
for (const [status, message] of FINAL) {
  test(`${status} has its own remedy, and is not repeated`, async (t) => {
    const { target, requests } = await connect(t, () => respond(status, { error: 'its words' }));
    const error = await t.throwsAsync(target.ask(request()), { instanceOf: EnvironmentError, message });
    t.true(error.message.includes(`(HTTP ${status}: its words)`));
    t.is(requests.length, 1);
  });
}

test('a redirect is not followed, even within the origin', async (t) => {
  const { target, requests } = await connect(t, () => respond(307, '', { location: '/elsewhere' }));
  await t.throwsAsync(target.ask(request()), { message: /redirect was not followed/ });
  t.is(requests.length, 1);
});

test('a cut connection, 429 and 5xx are tried again', async (t) => {
  const faults = [429, 500, 503].map((status) => respond(status, '', AT_ONCE));
  const { target, requests, notices } = await connect(t, inTurn(reset, ...faults, { ids: ['a'] }));
  t.deepEqual(await target.ask(request()), { ids: ['a'] });
  t.is(requests.length, 5);
  t.regex(notices[0], /ECONNRESET. Trying again/);
});

test('a fault that stays is an error, and is not cached', async (t) => {
  let mended = false;
  const { target, requests } = await connect(t, () => (mended ? { ids: ['a'] } : respond(500, 'boom', AT_ONCE)));
  await t.throwsAsync(target.ask(request()), { instanceOf: EnvironmentError, message: /failed \(HTTP 500: boom\)/ });
  t.is(requests.length, 8);
  mended = true;
  t.deepEqual(await target.ask(request()), { ids: ['a'] });
});

test('Retry-After sets the pause, and a very long one ends the run', async (t) => {
  const stop = new AbortController();
  const onNotice = (notice) => stop.abort(new Error(notice));
  const soon = await connect(t, () => respond(429, '', { 'retry-after': '40' }), { onNotice, signal: stop.signal });
  await t.throwsAsync(soon.target.ask(request()), { message: /Trying again in 40 s/ });
  const late = await connect(t, () => respond(429, '', { 'retry-after': '7200' }));
  await t.throwsAsync(late.target.ask(request()), { message: /Run again in 2.0 h.*--rate/ });
  t.deepEqual([soon.requests.length, late.requests.length], [1, 1]);
});

test('the time-out covers silence and a body that stalls', async (t) => {
  for (const reply of [silence, (response) => response.write('{"ids":')]) {
    const { target, notices } = await connect(t, () => reply, { timeout: 0.05 });
    await t.throwsAsync(target.ask(request()), { instanceOf: EnvironmentError, message: /within 0.05 s.*--timeout/ });
    t.deepEqual(notices, []);
  }
});

test.serial('a refused connection is waited out only once the service has replied', async (t) => {
  const server = createServer((_, response) => respond(200, { ids: ['a'] }, { connection: 'close' })(response));
  t.teardown(() => server.close());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  const url = `http://127.0.0.1:${port}/`;
  const { target } = await open(t, url, { onNotice: () => server.listen(port, '127.0.0.1') });
  await target.ask(request());
  await once(server.close(), 'close');
  const fresh = await open(t, url);
  await t.throwsAsync(fresh.target.ask(request()), {
    instanceOf: EnvironmentError,
    message: /refused.*Start the server/,
  });
  t.deepEqual(fresh.notices, []);
  t.deepEqual(await target.ask(request(), 1), { ids: ['a'] });
});
