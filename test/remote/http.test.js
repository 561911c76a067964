import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import test from 'ava';
import { httpFetch, proxyAdvice } from '../../dist/remote/http.js';
import { serve } from '../helpers/hub-server.js';
import { serveProxy } from '../helpers/proxy-server.js';

const LOGIN = 'me:p@ss/word';
const MODULE = new URL('../../dist/remote/http.js', import.meta.url);

/** In a child, since Node reads NODE_EXTRA_CA_CERTS only as it starts. */
async function run(env, code) {
  const script = `import { httpFetch } from '${MODULE}'; ${code}`;
  const options = { env: { ...process.env, ...env } };
  const { stdout, stderr } = await promisify(execFile)(
    process.execPath,
    ['--input-type=module', '-e', script],
    options,
  );
  return (stdout + stderr).trim();
}

/** What each URL gives, or the whole error. */
const get = (env, ...urls) =>
  run(
    env,
    `for (const url of ${JSON.stringify(urls)}) {
      const response = httpFetch(url, { headers: { authorization: 'token' } });
      console.log(await response.then((reply) => reply.text(), (error) => error));
    }`,
  );

/** The server says who was asked and with which token, or redirects to the query's `to`. */
async function network(t, options) {
  const { url } = await serve(t, ({ url, headers }, response) => {
    const location = new URL(url, 'http://any.test').searchParams.get('to');
    if (location) response.writeHead(302, { location }).end();
    else response.end(`${headers.host.replace(/:\d+$/, '')} ${headers.authorization}`);
  });
  const proxy = await serveProxy(t, { 'hub.test': url, 'cdn.test': url }, options);
  return { ...proxy, port: new URL(url).port, lines: () => proxy.requests.map(({ line }) => line) };
}

test('HTTPS is tunnelled with the login, so that the proxy sees no token, and HTTP is forwarded', async (t) => {
  const { env, requests, lines } = await network(t, { login: LOGIN });
  t.is(await get(env, 'https://hub.test/a', 'http://cdn.test/b?c'), 'hub.test token\ncdn.test token');
  t.deepEqual(lines(), ['CONNECT hub.test:443', 'GET http://cdn.test/b?c']);
  t.is(requests[0].headers.authorization, undefined);
});

test('a proxy may be named in lower case, and without a scheme', async (t) => {
  const { env, address } = await network(t);
  t.is(
    await get({ ...env, HTTP_PROXY: '', HTTPS_PROXY: '', https_proxy: address }, 'https://hub.test'),
    'hub.test token',
  );
});

test("the server's certificate is checked through the tunnel", async (t) => {
  const { env } = await network(t);
  t.regex(await get({ ...env, NODE_EXTRA_CA_CERTS: undefined }, 'https://hub.test'), /SELF_SIGNED_CERT/);
});

test('this machine and the names in NO_PROXY are reached directly', async (t) => {
  const { env, port, lines } = await network(t);
  const hosts = ['127.0.0.1', 'localhost', 'hub.test', 'eu.cdn.test'];
  const found = await get(
    { ...env, NO_PROXY: 'hub.test, .cdn.test' },
    ...hosts.map((host) => `http://${host}:${port}`),
  );
  t.is(found, hosts.map((host) => `${host} token`).join('\n'));
  t.deepEqual(lines(), []);
});

test('each redirect takes its own route, and the token stays with the first origin', async (t) => {
  const { env, port, lines } = await network(t);
  const urls = [
    'https://hub.test/?to=/b',
    'https://hub.test/?to=https://cdn.test',
    `http://127.0.0.1:${port}/?to=http://cdn.test`,
  ];
  t.is(await get(env, ...urls), 'hub.test token\ncdn.test undefined\ncdn.test undefined');
  t.deepEqual([...new Set(lines())], ['CONNECT hub.test:443', 'CONNECT cdn.test:443', 'GET http://cdn.test/']);
});

test("a proxy's refusal and a faulty URL are worded, without the password", async (t) => {
  const { env, address } = await network(t, { login: LOGIN });
  const cases = [
    [`http://me:hush@${address}`, 'https://hub.test', /the proxy wants a valid user and password/],
    [`http://me:hush@${address}`, 'http://hub.test', /the proxy wants a valid user and password/],
    [env.HTTPS_PROXY, 'https://other.test', /the proxy answered HTTP 403/],
    [`http://me:hush/1@${address}`, 'https://hub.test', /HTTP_PROXY: this is not a proxy's URL/],
    [`http://me:hush%ff@${address}`, 'https://hub.test', /HTTP_PROXY: this is not a proxy's URL/],
  ];
  for (const [proxy, url, expected] of cases) {
    const error = await get({ ...env, HTTP_PROXY: proxy, HTTPS_PROXY: proxy }, url);
    t.regex(error, expected);
    t.notRegex(error, /hush|p%40ss|p@ss/);
  }
});

test("the program's own fetch keeps Node's dispatcher, and a faulty proxy does not stop a local request", async (t) => {
  const { env, port } = await network(t);
  const code = `await (await httpFetch('http://127.0.0.1:${port}')).text();
    const { Dispatcher } = await import('undici');
    console.log(globalThis[Symbol.for('undici.globalDispatcher.1')] instanceof Dispatcher);`;
  t.is(await run({ ...env, HTTP_PROXY: 'socks4://127.0.0.1:1' }, code), 'false');
});

test('a header that is not ASCII does not fail the response', async (t) => {
  const { url } = await serve(t, (_, { socket }) =>
    socket.end('HTTP/1.1 200 OK\r\nx-name: 猫\r\ncontent-length: 2\r\n\r\nok'),
  );
  t.is(await (await httpFetch(url)).text(), 'ok');
});

test('a service is called through the proxy', async (t) => {
  const { url } = await serve(t, ({ headers }, response) =>
    response.end(JSON.stringify({ ids: [headers.authorization] })),
  );
  const { env } = await serveProxy(t, { 'shop.test': url });
  const code = `const { httpService } = await import('${new URL('../rag/target/services.js', MODULE)}');
    const call = await httpService('https://shop.test/search', 60).load();
    console.log((await call({ image: Buffer.of(1) })).ids[0]);`;
  t.is(await run({ ...env, RAGPROOF_TARGET_TOKEN: 'token' }, code), 'Bearer token');
});

test('an abort ends a body that has stalled', async (t) => {
  const { url } = await serve(t, (_, response) => response.write('a'));
  const controller = new AbortController();
  const response = await httpFetch(url, { signal: controller.signal });
  controller.abort(new Error('enough'));
  await t.throwsAsync(response.text(), { message: 'enough' });
});

test.serial('addresses and ranges in NO_PROXY need no proxy', (t) => {
  const before = process.env;
  t.teardown(() => Object.assign(process, { env: before }));
  process.env = { HTTPS_PROXY: 'me:hush@proxy.test', no_proxy: '192.0.2.0/25,2001:db8::1,198.51.100.0/99' };
  const proxied = (host) => proxyAdvice(`https://${host}`) !== '';
  t.false(['192.0.2.127', '[2001:db8::1]', '[::1]', '127.8.0.1', '0.0.0.0'].some(proxied));
  t.true(['192.0.2.128', '[2001:db8::2]', '198.51.100.1', 'localhost.test'].every(proxied));
  t.is(
    proxyAdvice('https://hub.test'),
    ' Requests go through the proxy in HTTPS_PROXY, unless NO_PROXY lists hub.test.',
  );
});
