import { setTimeout as sleep } from 'node:timers/promises';
import test from 'ava';
import { InputError } from '../../../dist/index.js';
import { checkTarget } from '../../../dist/rag/target/open.js';
import { respond } from '../../helpers/endpoint-server.js';
import { held } from '../../models/endpoint/setup.js';
import { AT_ONCE, connect, open, request, serveTarget } from './setup.js';

/** At this rate a second call is hours away, however slow the machine. */
const GLACIAL = 1e-4;

test('the rate is 2 unless given, for a URL and for a function', async (t) => {
  t.is((await connect(t, () => ({}), { rate: undefined })).target.rate, 2);
  t.is((await open(t, () => ({}), { rate: undefined })).target.rate, 2);
});

test('the rate holds back a second call but no cached reply, and closing gives up the wait', async (t) => {
  let calls = 0;
  const { target } = await open(t, () => ({ ids: [++calls] }), { rate: GLACIAL });
  await target.ask(request());
  const waiting = [1, 2, 3].map((turn) => t.throwsAsync(target.ask(request(), turn), { message: /closed/ }));
  t.deepEqual(await target.ask(request()), { ids: ['1'] });
  await sleep(50);
  await target.close();
  await Promise.all(waiting);
  t.is(calls, 1);
});

test('a retry counts against the rate', async (t) => {
  const stop = new AbortController();
  const onNotice = () => setTimeout(() => stop.abort(new Error('stopped')), 50);
  const { target, requests } = await connect(t, () => respond(503, '', AT_ONCE), { rate: GLACIAL, onNotice });
  await t.throwsAsync(target.ask(request({ signal: stop.signal })), { message: 'stopped' });
  t.is(requests.length, 1);
});

for (const [concurrency, expected] of [
  [undefined, 2],
  [5, 5],
]) {
  test(`${expected} calls run at once`, async (t) => {
    const gate = held({ ids: [] });
    let started = 0;
    function count() {
      started++;
      return gate.script();
    }
    const { target } = await open(t, count, { concurrency });
    const all = Promise.all(Array.from({ length: 30 }, (_, turn) => target.ask(request(), turn)));
    while (started < expected) await sleep(5);
    await sleep(50);
    t.is(started, expected);
    gate.release();
    await all;
    t.is(started, 30);
  });
}

test('equal calls are shared, and any other image, question, k, turn or service is asked anew', async (t) => {
  const { target, requests, file } = await connect(t, () => ({ ids: ['a'] }));
  await Promise.all([target.ask(request()), target.ask(request()), target.ask(request(), 0)]);
  t.is(requests.length, 1);
  for (const change of [{ image: Uint8Array.of(1) }, { question: 'Why?' }, { k: 4 }]) await target.ask(request(change));
  await target.ask(request(), 1);
  t.is(requests.length, 5);
  await target.close();
  const other = await serveTarget(t, () => ({ ids: ['b'] }));
  t.deepEqual(await (await open(t, other.url, { file })).target.ask(request()), { ids: ['b'] });
});

test('bad options are named before anything runs', (t) => {
  const target = () => t.fail();
  const cases = [
    [{ target, rate: 0 }, /--rate/],
    [{ target, rate: Number.NaN }, /--rate/],
    [{ target, concurrency: 1.5 }, /--concurrency/],
    [{ target, timeout: -1 }, /--timeout/],
    [{ target: '' }, /http:\/\/.*\.mjs/],
    [{ target: 5 }, /http:\/\/.*\.mjs/],
    [{ target: 'localhost:8000/search' }, /http:\/\/.*\.mjs/],
    [{ target: 'ftp://127.0.0.1/' }, /must start with http/],
    [{ target: 'missing.mjs' }, /missing.mjs: target module not found/],
  ];
  for (const [options, message] of cases) t.throws(() => checkTarget(options), { instanceOf: InputError, message });
  t.notThrows(() => checkTarget({}));
});
