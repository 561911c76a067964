import test from 'ava';
import { responseFault } from '../../../dist/remote/request.js';
import { reset, respond, serveEndpoint, silence } from '../../helpers/endpoint-server.js';
import { connect, inTurn, open, prompt } from './setup.js';

const NOW = { 'retry-after': '0' };
const error = (message, rest) => ({ error: { message, ...rest } });
const geminiLimit = (retryDelay, quotaId = 'GenerateRequestsPerMinutePerProjectPerModel') => [
  error('You exceeded your current quota.', { code: 429, details: [{ violations: [{ quotaId }] }, { retryDelay }] }),
];

const LASTING = {
  'llama.cpp without --mmproj': [
    respond(
      500,
      error('image input is not supported - hint: if this is unexpected, you may need to provide the mmproj'),
    ),
    'InputError',
    /takes no images \(HTTP 500: image input.*llama\.cpp needs its --mmproj/,
  ],
  'vLLM with too many images': [
    respond(400, { object: 'error', message: 'At most 1 image(s) may be provided in one request.', code: 400 }),
    'InputError',
    /more images than the server takes.*--limit-mm-per-prompt/,
  ],
  'vLLM with a long prompt': [
    respond(400, error("This model's maximum context length is 4096 tokens.")),
    'InputError',
    /too long.*--max-model-len/,
  ],
  'transformers serve with a long prompt': [
    respond(400, { detail: 'The prompt has 9000 tokens, but the model takes at most 8192 (`--max-model-len`).' }),
    'InputError',
    /too long.*lower -k/,
  ],
  'an error that echoes a passage on moderation': [
    respond(422, { detail: [{ type: 'missing', msg: 'Field required', input: 'Drink in moderation.' }] }),
    'InputError',
    /turned down the request/,
  ],
  "Ollama's unknown model": [
    respond(404, { error: 'model "lava" not found, try pulling it first' }),
    'InputError',
    /no such model.*Set --generator-model to one of: mock-vlm\./,
  ],
  "vLLM's unknown model": [respond(404, error('The model `x` does not exist.')), 'InputError', /no such model/],
  'a missing key': [respond(401, { error: 'Unauthorized' }), 'InputError', /wants a key.*Set RAGPROOF_API_KEY/],
  "Gemini's bad key": [respond(400, [error('API key not valid.')]), 'InputError', /Set RAGPROOF_API_KEY/],
  "Gemini's daily quota": [
    respond(429, geminiLimit('3s', 'GenerateRequestsPerDayPerProjectPerModel-FreeTier')),
    'EnvironmentError',
    /quota is used up/,
  ],
  'a delay of hours': [respond(429, '', { 'retry-after': '7200' }), 'EnvironmentError', /Run again in 2\.0 h/],
  "DashScope's size limit": [
    respond(400, error('Exceeded limit on max bytes per data-uri item : 10485760')),
    'InputError',
    /too large.*smaller images/,
  ],
  'a detail': [respond(400, { detail: 'Odd field' }), 'InputError', /\(HTTP 400: Odd field\)/],
  'a list of details': [respond(422, { detail: [{ msg: 'Field required' }] }), 'InputError', /422: Field required\)/],
  "OpenAI's spent quota": [
    respond(429, error('You exceeded your current quota.', { code: 'insufficient_quota' })),
    'EnvironmentError',
    /quota is used up.*Check its plan and billing/,
  ],
  'a 500 for a long prompt': [
    respond(500, error('the request exceeds the available context size')),
    'InputError',
    /too long/,
  ],
  'a 500 for an unsupported field': [respond(500, error('Unsupported param: n')), 'EnvironmentError', /Unsupported/],
  'a web page': [
    respond(404, '<html><title>Lost</title></html>'),
    'InputError',
    /no chat route here \(HTTP 404: Lost\)/,
  ],
};

for (const [what, [reply, name, message]] of Object.entries(LASTING)) {
  test(`${what} gets one line, and no second try`, async (t) => {
    const { server, model } = await connect(t, () => reply);
    const thrown = await t.throwsAsync(model.ask(prompt()), { name, message });
    t.true(thrown.message.startsWith(`${server.url}: `));
    t.notRegex(thrown.message, /\p{Cc}/u);
    t.is(server.requests.length, 1);
  });
}

test('what can pass is tried again, with a notice', async (t) => {
  const cutShort = (response) => {
    response.writeHead(200, { 'content-length': 99 }).write('{"choi', () => response.destroy());
  };
  const busy = respond(503, { error: 'server busy, please try again.  maximum pending requests exceeded' });
  const check = async (fault) => {
    const { server, model, notices } = await connect(t, inTurn(fault, 'A cat'));
    t.deepEqual(await model.ask(prompt()), { text: 'A cat' });
    t.is(server.requests.length, 2);
    t.regex(notices.join('\n'), /^http.*(HTTP \d+|ECONNRESET).*Trying again in 1 s \(try 2 of 8\)\.$/);
  };
  await Promise.all([busy, respond(429, '', NOW), respond(502, '', NOW), reset, cutShort].map(check));
});

test('a 500 that may pass gets three tries, and then one line', async (t) => {
  const mended = await connect(t, inTurn(respond(500, error('The server had an error.'), NOW), 'A cat'));
  t.deepEqual(await mended.model.ask(prompt()), { text: 'A cat' });
  t.regex(mended.notices[0], /HTTP 500.*try 2 of 3/);
  for (const [reply, message] of [
    [respond(500, 'Internal\n\u001bServer Error', NOW), /500: Internal Server Error\)\. See/],
    [respond(500, 'at line 1\n'.repeat(900), NOW), /^.{0,400}$/],
    [respond(200, error('Upstream died'), NOW), /Upstream died/],
  ]) {
    const { server, model } = await connect(t, () => reply);
    await t.throwsAsync(model.ask(prompt()), { name: 'EnvironmentError', message });
    t.is(server.requests.length, 3);
  }
});

test('tries are bounded', async (t) => {
  const { server, model } = await connect(t, () => respond(503, error('Loading model'), NOW));
  await t.throwsAsync(model.ask(prompt()), { name: 'EnvironmentError', message: /still loading.*Run again later/ });
  t.is(server.requests.length, 8);
});

test('the delay is read from headers and from the body', (t) => {
  const delay = (headers, body = '') =>
    responseFault(429, JSON.stringify(body), new Headers(headers), String).facts.waitMs;
  t.is(delay({ 'retry-after': '7' }), 7000);
  t.is(delay({ 'retry-after-ms': '250' }), 250);
  t.is(delay({ 'retry-after': new Date(0).toUTCString() }), 0);
  t.true(delay({ 'retry-after': new Date(Date.now() + 3_600_000).toUTCString() }) > 3_000_000);
  t.is(delay({}, geminiLimit('34s')), 34_000);
  t.is(delay({}, error('Please retry in 2.5s.', { details: [{ retryDelay: '2s' }] })), 2500);
  t.is(delay({ 'retry-after': 'soon' }), undefined);
});

test("Gemini's delay is waited out, by the other prompts too", async (t) => {
  let until;
  const server = await serveEndpoint(t, () => {
    if (until !== undefined) return performance.now() < until ? 'too soon' : 'ok';
    until = performance.now() + 900;
    return respond(429, geminiLimit('0.9s'));
  });
  const { model, notices } = await open(t, server.url);
  const first = model.ask(prompt('a'));
  while (notices.length === 0) await new Promise((resolve) => setTimeout(resolve, 5));
  t.deepEqual(await Promise.all([first, model.ask(prompt('b'))]), [{ text: 'ok' }, { text: 'ok' }]);
});

test('an abort ends a pause', async (t) => {
  const { model, notices } = await connect(t, () => respond(429, '', { 'retry-after': '290' }));
  const controller = new AbortController();
  const call = model.ask(prompt(), controller.signal);
  while (notices.length === 0) await new Promise((resolve) => setTimeout(resolve, 5));
  controller.abort(new Error('Stopped.'));
  await t.throwsAsync(call, { message: 'Stopped.' });
});

test('a time-out covers the body too, and is not tried again', async (t) => {
  const check = async (stall) => {
    const { server, model } = await connect(t, () => stall, { choice: { timeout: 2 } });
    const message = /no reply within 2 s\. Raise --timeout/;
    await t.throwsAsync(model.ask(prompt()), { name: 'EnvironmentError', message });
    t.is(server.requests.length, 1);
  };
  await Promise.all([silence, (response) => response.writeHead(200).write('{')].map(check));
});

test.serial('a server that is not running fails on opening, even with a model named', async (t) => {
  const server = await serveEndpoint(t);
  server.close();
  const message = /connection was refused.*Start the server, or check the port in --captioner/;
  await t.throwsAsync(open(t, server.url, { modelName: 'x', flag: '--captioner' }), {
    name: 'EnvironmentError',
    message,
  });
});

test('https to a plain server says so', async (t) => {
  const { url } = await serveEndpoint(t);
  await t.throwsAsync(open(t, url.replace('http', 'https')), { message: /Check http or https/ });
});
