/** Mock servers under real hosts' names, reached from the command line through a local proxy. */
import test from 'ava';
import { ragproof } from '../../helpers/cli.js';
import { respond, serveEndpoint } from '../../helpers/endpoint-server.js';
import { freePort } from '../../helpers/ports.js';
import { serveProxy } from '../../helpers/proxy-server.js';
import './setup.js';

const AZURE = 'mine.openai.azure.com';

async function doctor(env, url, ...flags) {
  const { stdout, stderr } = await ragproof(['doctor', '--json', '--endpoint', url, ...flags], env);
  const { endpoint, problems } = JSON.parse(stdout);
  return { ...endpoint, problem: problems.join(), output: stdout + stderr };
}

test("OpenAI's key reaches its host inside the tunnel, and does not follow a redirect", async (t) => {
  const other = await serveEndpoint(t);
  const server = await serveEndpoint(t, ({ body }) =>
    body.model === 'moved' ? respond(307, '', { location: 'https://other.test/v1/chat/completions' }) : 'Red',
  );
  const proxy = await serveProxy(t, { 'api.openai.com': server.url, 'other.test': other.url });
  const env = { ...proxy.env, OPENAI_API_KEY: 'made-up' };
  t.like(await doctor(env, 'https://api.openai.com'), { reply: 'Red' });
  t.is(server.requests[0].headers.authorization, 'Bearer made-up');
  t.regex((await doctor(env, 'https://api.openai.com', '--endpoint-model', 'moved')).problem, /redirect/);
  t.like(await doctor(env, 'http://api.openai.com'), { reply: 'Red' });
  t.notRegex(JSON.stringify([proxy.requests, server.requests.at(-1).headers]), /made-up/);
  t.deepEqual([other.listings, other.requests], [[], []]);
});

test("Azure's deployment route keeps its version, and needs no model's name", async (t) => {
  const route = '/openai/deployments/eyes';
  const server = await serveEndpoint(t, () => '2024-10-21', { route, models: respond(404) });
  const { env } = await serveProxy(t, { [AZURE]: server.url });
  const found = await doctor({ ...env, RAGPROOF_API_KEY: 'key' }, `https://${AZURE}${route}?api-version=2024-10-21`);
  t.like(found, { name: `eyes at https://${AZURE}${route}`, reply: '2024-10-21' });
  t.like(server.requests, [
    {
      url: `${route}/chat/completions?api-version=2024-10-21`,
      headers: { 'api-key': 'key', authorization: undefined },
    },
  ]);
});

test("an Azure resource's URL leads to its v1 route, and a wrong deployment is named as such", async (t) => {
  const missing = respond(404, { error: { message: 'The API deployment for this resource does not exist.' } });
  const server = await serveEndpoint(t, ({ body }) => (body.model === 'eyes' ? 'Red' : missing), {
    route: '/openai/v1',
  });
  const { env } = await serveProxy(t, { [AZURE]: server.url });
  const url = `https://${AZURE}/openai/responses?api-version=2025-04-01-preview`;
  t.like(await doctor(env, url, '--endpoint-model', 'eyes'), { reply: 'Red' });
  t.is(server.requests[0].url, '/openai/v1/chat/completions');
  t.regex((await doctor(env, url, '--endpoint-model', 'ears')).problem, /no such deployment.*--endpoint-model/);
});

test('a proxy that refuses or is down is named, without its password', async (t) => {
  const { env, address } = await serveProxy(t, { 'vlm.test': (await serveEndpoint(t)).url }, { login: 'me:right' });
  for (const [proxy, cause] of [
    [address, /wants a valid user and password/],
    [`127.0.0.1:${await freePort()}`, /refused/],
  ]) {
    const { problem, output } = await doctor({ ...env, HTTPS_PROXY: `http://me:hush@${proxy}` }, 'https://vlm.test');
    t.regex(problem, cause);
    t.regex(problem, /through the proxy in HTTPS_PROXY, unless NO_PROXY lists vlm\.test/);
    t.notRegex(output, /hush/);
  }
});
