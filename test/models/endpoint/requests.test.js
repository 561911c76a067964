import test from 'ava';
import { parseAddress } from '../../../dist/models/vlm/endpoint/settings.js';
import { checkModelChoice } from '../../../dist/models/vlm/open.js';
import { respond, serveEndpoint, silence } from '../../helpers/endpoint-server.js';
import { fixture } from '../../helpers/files.js';
import { connect, held, open, picture, prompt } from './setup.js';

test('a prompt goes greedily, in order, with its very pixels', async (t) => {
  const { server, model, notices } = await connect(t, () => ' A cat.\n');
  const image = picture(91, 57);
  const parts = [{ text: 'Look: ' }, { image }, { text: '' }, { text: 'What is ' }, { text: 'it? 猫' }];
  t.deepEqual(await model.ask({ parts, maxTokens: 7 }), { text: 'A cat.' });
  const [{ body, pictures, headers }] = server.requests;
  const { messages, ...settings } = body;
  t.deepEqual(settings, { model: 'mock-vlm', temperature: 0, max_tokens: 7 });
  const sent = messages[0].content.map((part) => part.text ?? part.image_url.url.slice(0, 22));
  t.deepEqual(sent, ['Look: ', 'data:image/png;base64,', 'What is it? 猫']);
  t.deepEqual(pictures, [image]);
  t.is(headers.authorization, undefined);
  t.deepEqual([server.probes, notices], [[], []]);
});

test('a tiny crop is enlarged first', async (t) => {
  const { model } = await connect(t, ({ pictures: [{ width, height }] }) =>
    Math.min(width, height) < 28
      ? respond(500, 'height and width must be larger than factor:28')
      : `${width}×${height}`,
  );
  const sizes = [
    [1, 1, '56×56'],
    [20, 10, '112×56'],
    [55, 110, '56×112'],
    [56, 56, '56×56'],
    [1, 900, '56×2048'],
    [3000, 2, '3000×56'],
  ];
  for (const [width, height, text] of sizes)
    t.deepEqual(await model.ask(prompt('?', picture(width, height))), { text });
});

test('control tokens in a passage stay text, and other brackets are untouched', async (t) => {
  const { server, model } = await connect(t);
  const tokens = [
    '<image>',
    '<|im_end|>',
    '<｜User｜>',
    '<__media__>',
    '<start_of_image>',
    '</s>',
    '[INST]',
    '[img-0]',
  ];
  const ordinary = 'a <b>bold</b> x < y | z > w [1] [image] 😀';
  await model.ask(prompt(`${tokens.join(' ')} ${ordinary} \ud83d`));
  const [{ text }] = server.requests;
  for (const token of tokens) t.false(text.includes(token), token);
  t.true(text.includes(ordinary));
  t.is(text.replaceAll('\u200b', ''), `${tokens.join(' ')} ${ordinary} \ufffd`);
});

test('URLs are taken as people paste them', (t) => {
  const gemini = 'https://generativelanguage.googleapis.com';
  const dashscope = 'https://dashscope-intl.aliyuncs.com';
  const spellings = {
    'http://h:8000/v1': ['', '/', '/v1', '/v1/ ', '//v1', '/v1/chat/completions/', '/v1/models', '/api/chat', '/v1#x'],
    'https://h/api/v1': ['/api', '/api/v1'],
    'https://h/deployments/x': ['/deployments/x/chat/completions?api-version=1'],
    'https://r.openai.azure.com/openai/v1': [
      '',
      '/openai',
      '/openai/v1/',
      '/openai/v1/chat/completions',
      '/openai/responses',
    ],
    'https://r.services.ai.azure.com/openai/v1': ['/', '/api/projects/p'],
    'https://r.cognitiveservices.azure.com/openai/deployments/x': ['/openai/deployments/x?api-version=1'],
    'https://h/openai/deployments/x': ['/openai/deployments/x/', '/openai/deployments/x/chat/completions'],
    [`${gemini}/v1beta/openai`]: ['', '/v1beta', '/v1beta/openai/', '/v1beta/openai/chat/completions'],
    [`${dashscope}/compatible-mode/v1`]: ['', '/compatible-mode', '/compatible-mode/v1/chat/completions', '/api/v1'],
  };
  for (const [base, paths] of Object.entries(spellings)) {
    for (const path of paths) t.is(parseAddress(new URL(base).origin + path, '--generator').base, base, path);
  }
});

test('the identity follows the server and the model, and not how they were named', async (t) => {
  const [one, other] = [await serveEndpoint(t), await serveEndpoint(t)];
  const identity = async (url, choice) => (await open(t, url, choice)).model.identity;
  const first = await identity(one.origin);
  t.is(await identity(`${one.url}/chat/completions`, { modelName: 'mock-vlm', concurrency: 1, timeout: 9 }), first);
  t.not(await identity(one.url, { modelName: 'another' }), first);
  t.not(await identity(other.url), first);
});

test('without a name, several models are listed as choices', async (t) => {
  const error = await t.throwsAsync(connect(t, undefined, { models: ['a', 'b'], choice: { flag: '--captioner' } }));
  t.is(error.name, 'InputError');
  t.regex(error.message, /has 2 models\. Set --captioner-model to one of: a, b\.$/);
  for (const models of [[], respond(404), respond(200, '<html></html>')]) {
    await t.throwsAsync(connect(t, undefined, { models }), { message: /lists no models.*--generator-model/ });
  }
  await t.throwsAsync(connect(t, undefined, { models: respond(401) }), { message: /Set RAGPROOF_API_KEY/ });
});

test('a named model needs no place in the list, and no list', async (t) => {
  for (const models of [['llava:latest'], respond(404), respond(403), respond(500)]) {
    const { model } = await connect(t, ({ body }) => body.model, { models, choice: { modelName: 'llava' } });
    t.deepEqual(await model.ask(prompt()), { text: 'llava' });
  }
});

test('a folder is opened in this process', async (t) => {
  const folder = fixture('models', 'tiny-smolvlm');
  const { model } = await open(t, folder);
  t.is(model.name, folder);
  t.truthy((await model.ask(prompt())).text);
});

test('a bad choice is refused before anything is contacted', (t) => {
  const url = 'http://127.0.0.1:8000';
  const cases = [
    [{ model: '' }, /for --generator,/],
    [{ model: 'localhost:8000/v1' }, /must start with http/],
    [{ model: 'api.example.com/v1' }, /must start with http/],
    [{ model: 'ftp://example.com' }, /must start with http/],
    [{ model: 'http://' }, /not a valid URL/],
    [{ model: 'local', modelName: 'x' }, /--generator-model names a model on a server/],
    [{ model: 'https://r.openai.azure.com' }, /name of your deployment.*--generator-model/],
    [{ model: 'https://r.openai.azure.com/openai/deployments/x' }, /needs its \?api-version=/],
    [{ model: url, modelName: ' ' }, /for --generator-model/],
    [{ model: url, concurrency: 0 }, /for --concurrency/],
    [{ model: url, timeout: 0 }, /for --timeout/],
    [{ model: url, timeout: Number.NaN }, /for --timeout/],
  ];
  for (const [choice, message] of cases) {
    t.throws(() => checkModelChoice({ flag: '--generator', ...choice }), { name: 'InputError', message });
  }
  for (const model of ['local', 'Qwen/Qwen2.5-VL-3B', './models/v1', 'C:\\models\\x', url]) {
    t.notThrows(() => checkModelChoice({ flag: '--generator', model }));
  }
});

test('no more than `concurrency` requests are open at once', async (t) => {
  let waiting = [];
  // Replies go out only in threes, so fewer at once would never finish.
  const script = ({ text }) =>
    new Promise((resolve) => {
      if (waiting.push(() => resolve(text)) < 3) return;
      const ready = waiting;
      waiting = [];
      setTimeout(() => ready.map((answer) => answer()), 20);
    });
  const { server, model } = await connect(t, script, { choice: { concurrency: 3 } });
  const texts = Array.from({ length: 15 }, (_, index) => `question ${index}`);
  const replies = await Promise.all(texts.map((text) => model.ask(prompt(text))));
  t.deepEqual(
    replies,
    texts.map((text) => ({ text })),
  );
  t.is(server.mostAtOnce, 3);
});

test('an abort ends a call whether it is sent or still queued', async (t) => {
  const gate = held(silence);
  const { server, model } = await connect(t, gate.script, { choice: { concurrency: 1 } });
  const [sent, queued] = [new AbortController(), new AbortController()];
  const calls = [model.ask(prompt('a'), sent.signal), model.ask(prompt('b'), queued.signal)];
  await gate.arrived;
  queued.abort(new Error('Stopped.'));
  await t.throwsAsync(calls[1], { message: 'Stopped.' });
  sent.abort(new Error('Stopped.'));
  await t.throwsAsync(calls[0], { message: 'Stopped.' });
  t.is(server.requests.length, 1);
});

test('disposal ends the calls in flight', async (t) => {
  const gate = held();
  const { model } = await connect(t, gate.script);
  const call = model.ask(prompt());
  await gate.arrived;
  model[Symbol.dispose]();
  await t.throwsAsync(call, { message: /disposed/ });
  await t.throwsAsync(model.ask(prompt()), { message: /disposed/ });
});
