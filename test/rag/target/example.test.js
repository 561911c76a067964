import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import test from 'ava';
import sharp from 'sharp';
import { prepare, respond as search } from '../../../examples/service/pipeline.mjs';
import { respond } from '../../helpers/endpoint-server.js';
import { serve } from '../../helpers/hub-server.js';
import { indexOf, PASSAGES, thumbnails } from '../../helpers/world.js';
import { inTurn } from '../../models/endpoint/setup.js';
import { EXAMPLES, open, request, startExample, withToken } from './setup.js';

test.serial('the example service answers from its index, and turns down what it should', async (t) => {
  const url = await startExample(t, await indexOf(PASSAGES), { SERVICE_TOKEN: 'open-sesame' });
  t.regex(url, /^http:\/\/127\.0\.0\.1:\d+\/search$/);
  const image = readFileSync((await thumbnails(1))[0]);
  await t.throwsAsync((await open(t, url)).target.ask(request({ image })), { message: /wants a token/ });

  withToken(t, 'open-sesame');
  const { target } = await open(t, url);
  const { ids, texts, answer } = await target.ask(request({ image }));
  t.is(ids.length, 3);
  t.deepEqual(
    texts,
    ids.map((id) => PASSAGES.find((passage) => passage.id === id).text),
  );
  t.true(texts[0].startsWith(answer));

  t.deepEqual(await target.ask(request()), { ids: [], answer: null, refused: true });
  await t.throwsAsync(target.ask(request({ image: Buffer.alloc(49 * 2 ** 20) })), { message: /too large \(HTTP 413/ });
  await t.throwsAsync(target.ask(request({ image, k: 0 })), { message: /HTTP 400.*a k from 1/ });
  await t.throwsAsync((await open(t, `${url}x`)).target.ask(request()), { message: /HTTP 404/ });
});

test('its pipeline shrinks and re-encodes an upload, and reranks by the words of the question', async (t) => {
  const upload = await sharp({ create: { width: 2048, height: 64, channels: 3, background: 'red' } })
    .png()
    .toBuffer();
  t.like(await sharp(await prepare(upload)).metadata(), { format: 'jpeg', width: 1024, height: 32 });
  const hits = [
    { id: 'a', score: 0.501, text: 'It sleeps.' },
    { id: 'b', score: 0.5, text: 'It eats locusts. It is green.' },
  ];
  const { ids, answer } = await search({ search: async () => hits }, { question: 'What eats locusts?', k: 1 });
  t.deepEqual([ids, answer], [['b'], 'It eats locusts.']);
});

test.serial('the adapter sends a multipart form, and tells a refusal from a fault', async (t) => {
  const next = inTurn(
    respond(200, { matches: [{ sku: 7, title: 'Boot' }], reply: 'A boot.' }),
    respond(422),
    respond(500, 'down'),
  );
  let form;
  const server = await serve(t, async (incoming, response) => {
    form = await new Response(await buffer(incoming), { headers: incoming.headers }).formData();
    next()(response);
  });
  process.env.SEARCH_URL = server.url;
  const { target } = await open(t, join(EXAMPLES, 'adapter.mjs'));
  t.deepEqual(await target.ask(request()), { ids: ['7'], texts: ['Boot'], answer: 'A boot.' });
  t.deepEqual(new Uint8Array(await form.get('photo').arrayBuffer()), request().image);
  t.deepEqual([form.get('photo').type, form.get('query'), form.get('limit')], ['image/png', 'What is this?', '3']);
  t.deepEqual(await target.ask(request(), 1), { ids: [], answer: null, refused: true });
  await t.throwsAsync(target.ask(request(), 2), { message: /^adapter.mjs: .*HTTP 500: down/ });
});
