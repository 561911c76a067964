import { appendFile, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import test from 'ava';
import { withReplyCache } from '../../../dist/models/vlm/cache.js';
import { respond } from '../../helpers/endpoint-server.js';
import { scratch } from '../../helpers/files.js';
import { connect, held, inTurn, open, picture, prompt } from './setup.js';

const newFile = () => join(scratch(), 'run', 'replies.jsonl');

async function cache(t, model, file = newFile()) {
  const cached = await withReplyCache(model, file);
  t.teardown(() => cached.close());
  return cached;
}

test('a resumed run pays for nothing twice, even after a kill in the middle of a line', async (t) => {
  const top_logprobs = ['Yes', 'No'].map((token) => ({ token, logprob: -1 }));
  const unsure = { message: { content: 'Yes' }, logprobs: { content: [{ ...top_logprobs[0], top_logprobs }] } };
  const { server, model } = await connect(t, ({ text }) => ({ a: 'A cat', b: '', c: unsure })[text]);
  const prompts = [prompt('a', picture(), picture()), prompt('b'), { ...prompt('c'), yesOrNo: true }];
  const file = newFile();
  const first = await cache(t, model, file);
  const replies = await Promise.all(prompts.map((each) => first.ask(each)));
  t.deepEqual(replies, [
    { text: 'A cat' },
    { text: null, undetermined: 'the reply was empty' },
    { text: 'Yes', yes: 0.5 },
  ]);
  await first.close();
  await appendFile(file, '{"key":"12');
  const paid = server.requests.length + server.probes.length;

  const second = await cache(t, (await open(t, server.url)).model, file);
  t.deepEqual(await Promise.all(prompts.map((each) => second.ask(each))), replies);
  t.is(server.requests.length + server.probes.length, paid);
  t.deepEqual([second.name, second.identity], [model.name, model.identity]);
});

test('a reply that is damaged is asked for again, and the others are not', async (t) => {
  const { server, model } = await connect(t, ({ text }) => `Reply ${text}`);
  const file = newFile();
  async function askAll() {
    const cached = await withReplyCache(model, file);
    for (const text of '123') t.deepEqual(await cached.ask(prompt(text)), { text: `Reply ${text}` });
    await cached.close();
    return server.requests.length;
  }
  t.is(await askAll(), 3);
  await writeFile(file, (await readFile(file, 'utf8')).replace('Reply 1', 'Reply 7').replace('Reply 3"', ''));
  t.deepEqual([await askAll(), await askAll()], [5, 5]);
});

test('any difference in the prompt or the model is another entry', async (t) => {
  const { server, model } = await connect(t);
  const file = newFile();
  const cached = await cache(t, model, file);
  const image = picture(64, 128);
  const plain = prompt('a', image);
  const nudged = { ...image, data: image.data.with(-1, image.data.at(-1) ^ 1) };
  const prompts = [
    plain,
    prompt('b', image),
    prompt('a', nudged),
    prompt('a', { ...image, width: 128, height: 64 }),
    { ...plain, parts: plain.parts.toReversed() },
    { ...plain, maxTokens: 11 },
    { ...plain, yesOrNo: true },
  ];
  for (const each of [...prompts, ...structuredClone(prompts), { ...plain, yesOrNo: false }]) await cached.ask(each);
  t.is(server.requests.length, prompts.length);
  await cached.close();
  await (await cache(t, (await open(t, server.url, { modelName: 'another' })).model, file)).ask(plain);
  t.is(server.requests.length, prompts.length + 1);
});

test('identical calls in flight are made once, and outlive a caller who leaves', async (t) => {
  const gate = held('A cat');
  const { server, model } = await connect(t, gate.script);
  const cached = await cache(t, model);
  const controller = new AbortController();
  const [leaver, ...others] = [controller.signal, undefined, undefined].map((signal) => cached.ask(prompt(), signal));
  await gate.arrived;
  controller.abort(new Error('Stopped.'));
  await t.throwsAsync(leaver, { message: 'Stopped.' });
  gate.release();
  t.deepEqual(await Promise.all(others), [{ text: 'A cat' }, { text: 'A cat' }]);
  t.is(server.requests.length, 1);
});

test('a call that all its callers left gives up its slot', async (t) => {
  const gate = held();
  const script = ({ text }) => (text === 'slow' ? gate.script() : 'A cat');
  const cached = await cache(t, (await connect(t, script, { choice: { concurrency: 1 } })).model);
  const controller = new AbortController();
  const call = cached.ask(prompt('slow'), controller.signal);
  await gate.arrived;
  controller.abort(new Error('Stopped.'));
  await t.throwsAsync(call, { message: 'Stopped.' });
  t.deepEqual(await cached.ask(prompt()), { text: 'A cat' });
});

test('a failure is not kept', async (t) => {
  const cached = await cache(t, (await connect(t, inTurn(respond(501), 'A cat'))).model);
  await t.throwsAsync(cached.ask(prompt()), { name: 'EnvironmentError' });
  t.deepEqual(await cached.ask(prompt()), { text: 'A cat' });
});

test('closing does not wait for a silent server', async (t) => {
  const gate = held();
  const cached = await cache(t, (await connect(t, gate.script)).model);
  const failure = t.throwsAsync(cached.ask(prompt()), { message: /cache is closed/ });
  await gate.arrived;
  await cached.close();
  await failure;
});
