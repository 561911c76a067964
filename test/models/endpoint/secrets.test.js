import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { inspect } from 'node:util';
import test from 'ava';
import { withReplyCache } from '../../../dist/models/vlm/cache.js';
import { checkModelChoice } from '../../../dist/models/vlm/open.js';
import { respond, serveEndpoint } from '../../helpers/endpoint-server.js';
import { scratch } from '../../helpers/files.js';
import { connect, inTurn, open, prompt, setEnvironment } from './setup.js';

const KEY = 'sk-made-up/0123456789';

const everythingIn = (...values) => inspect(values, { depth: 20, showHidden: true, maxStringLength: null });

test.serial('a key that the server echoes reaches no error, notice, reply or cache', async (t) => {
  setEnvironment(t, { RAGPROOF_API_KEY: KEY });
  const script = inTurn(
    respond(429, `Slow down, ${KEY}`, { 'retry-after': '0' }),
    `You sent ${KEY}`,
    respond(401, { error: { message: `Bad key ${KEY}, ${encodeURIComponent(KEY)} or sk-made****6789` } }),
    respond(400, `${'x'.repeat(228)} ${KEY}`),
  );
  const { model, notices } = await connect(t, script);
  const file = join(scratch(), 'replies.jsonl');
  const cached = await withReplyCache(model, file);
  t.deepEqual(await cached.ask(prompt('a')), { text: 'You sent [hidden]' });
  const errors = [
    await t.throwsAsync(cached.ask(prompt('b')), { message: /does not accept the key in RAGPROOF_API_KEY/ }),
    await t.throwsAsync(cached.ask(prompt('c'))),
  ];
  await cached.close();
  t.is(notices.length, 1);
  t.notRegex(everythingIn(model, cached, notices, errors, await readFile(file, 'utf8')), /sk-made|0123456789/);
});

test.serial('a stand-in key does not eat an answer', async (t) => {
  setEnvironment(t, { RAGPROOF_API_KEY: 'none' });
  const { model } = await connect(t, () => 'none');
  t.deepEqual(await model.ask(prompt()), { text: 'none' });
});

test.serial('a mangled key is refused without being quoted', (t) => {
  setEnvironment(t, { RAGPROOF_API_KEY: `${KEY}\nmore` });
  const message = 'RAGPROOF_API_KEY: the key holds a space or an odd character. Copy it again.';
  t.throws(() => checkModelChoice({ model: 'http://127.0.0.1:8000', flag: '--generator' }), { message });
});

test.serial("a URL's password and query are sent, and never shown", async (t) => {
  const server = await serveEndpoint(t, ({ headers, url }) => respond(401, `${headers.authorization} p@ss ${url}`));
  const { model } = await open(t, `${server.url.replace('//', '//ada:p%40ss@')}?key=opensesame`);
  const error = await t.throwsAsync(model.ask(prompt()), { message: /does not accept the URL's user and password/ });
  const basic = Buffer.from('ada:p@ss').toString('base64');
  t.like(server.requests[0], {
    url: '/v1/chat/completions?key=opensesame',
    headers: { authorization: `Basic ${basic}` },
  });
  t.is(model.name, `mock-vlm at ${server.url}`);
  for (const secret of ['p@ss', 'p%40ss', 'opensesame', basic]) t.false(everythingIn(model, error).includes(secret));
});

test.serial('a faulty URL is not quoted', (t) => {
  for (const model of [
    'http://ada:hunter2@h:port',
    'http://ada:12/hunter2@h/v1',
    'ada:hunter2@h/v1',
    'htp://a:hunter2@h',
  ]) {
    const error = t.throws(() => checkModelChoice({ model, flag: '--generator' }), { name: 'InputError' });
    t.false(error.message.includes('hunter2'));
  }
});

test.serial("the openai package's own variables have no effect", async (t) => {
  const other = await serveEndpoint(t);
  setEnvironment(t, {
    OPENAI_BASE_URL: other.url,
    OPENAI_ORG_ID: 'private',
    OPENAI_PROJECT_ID: 'private',
    OPENAI_ADMIN_KEY: 'private',
    OPENAI_CUSTOM_HEADERS: 'X-Token: private',
  });
  const { server, model } = await connect(t);
  t.deepEqual(await model.ask(prompt()), { text: 'ok' });
  t.deepEqual([other.listings, other.requests], [[], []]);
  t.notRegex(JSON.stringify(server.requests[0].headers), /private/);
});

test.serial('a redirect is followed within the origin only', async (t) => {
  const other = await serveEndpoint(t);
  const to = (location) => respond(307, '', { location });
  const away = await connect(t, () => to(`${other.url}/chat/completions`));
  const error = await t.throwsAsync(away.model.ask(prompt()), { name: 'InputError' });
  t.true(error.message.includes(`a redirect was not followed (HTTP 307: to ${other.origin})`));
  await t.throwsAsync(connect(t, undefined, { models: to(`${other.url}/models`) }), { message: /redirect/ });
  t.deepEqual([other.listings, other.requests], [[], []]);

  const within = await connect(t, inTurn(to('/v1/chat/completions?moved'), 'A cat'));
  t.deepEqual(await within.model.ask(prompt()), { text: 'A cat' });
  const circle = await connect(t, () => to('/v1/chat/completions'));
  await t.throwsAsync(circle.model.ask(prompt()), { message: /redirect/ });
});
