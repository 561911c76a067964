/** Every request goes to a server that the test starts on this machine. */
import dns from 'node:dns';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import test from 'ava';
import { readCorpus } from '../../dist/data/corpus.js';
import { readQueries } from '../../dist/data/queries.js';
import { isPublicAddress } from '../../dist/remote/addresses.js';
import { jsonLines, scratch } from '../helpers/files.js';
import { fileOf, heard, refuses } from './setup.js';

process.env.XDG_CACHE_HOME = scratch();
for (const name of Object.keys(process.env)) if (/_proxy$/i.test(name)) delete process.env[name];
const png = (text) => Buffer.from(`\x89PNG\r\n\x1a\n${text}`, 'latin1');
const listing = (...urls) => fileOf('c.jsonl', jsonLines(urls.map((image) => ({ text: 'a mug', image }))));

/** `routes` answer by path. Any other path is an image. */
async function serve(t, routes = {}) {
  const requests = [];
  const server = createServer((request, response) => {
    requests.push(request);
    const path = request.url.replace(/\?.*/, '');
    if (routes[path]) routes[path](response);
    else response.end(png(path));
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  t.teardown(() => server.close().closeAllConnections());
  const { port } = server.address();
  const host = `127.0.0.1:${port}`;
  return { port, requests, url: `http://${host}`, options: { fetchImages: true, privateHosts: [host] } };
}

const redirect = (location) => (response) => response.writeHead(302, { location }).end();

test('only public addresses are public', (t) => {
  const inside =
    '127.0.0.1 0.0.0.0 10.1.2.3 172.31.0.1 192.168.1.1 169.254.1.1 100.64.0.1 255.255.255.255 :: ::1 fe80::1 fe80::1%eth0 fd00::1 ::ffff:10.0.0.1 ::ffff:7f00:1 64:ff9b::a00:1 64:ff9b:: 2002:a00:1::1 words';
  t.deepEqual(inside.split(' ').filter(isPublicAddress), []);
  const outside = ['203.0.113.9', '172.32.0.1', '2001:db8::1', '::ffff:203.0.113.9', '64:ff9b::cb00:7109'];
  t.deepEqual(outside.filter(isPublicAddress), outside);
});

test('URLs are fetched only when asked, once, with no login, and their secrets are kept', async (t) => {
  const { url, requests, options } = await serve(t, { '/old.png': redirect('/b.png') });
  const file = listing(`${url.replace('//', '//me:hunter2@')}/w_1,h_2/a.png?sig=hunter2, ${url}/old.png`);
  const { message } = await refuses(t, readCorpus(file), /line 1: .* is a URL, as 1 more are\. Pass --fetch-images/);
  t.is(requests.length, 0);
  const { records, notices } = await heard(readCorpus, file, options);
  t.deepEqual(
    records.map(({ image }) => readFileSync(image)),
    [png('/w_1,h_2/a.png'), png('/b.png')],
  );
  t.notRegex(
    JSON.stringify([message, records, notices, requests.map(({ headers }) => headers)]),
    /hunter2|authorization/,
  );
  t.true(requests.some((request) => request.url.endsWith('?sig=hunter2')));
  t.deepEqual(await readCorpus(file, options), records);
  t.is(requests.length, 3);
});

test('a private address is reached only if its host is named, even by a redirect', async (t) => {
  const inner = await serve(t);
  const outer = await serve(t, { '/a.png': redirect(`${inner.url}/a.png`), '/b.png': redirect('file:///a.png') });
  for (const url of [inner.url, `http://localhost:${inner.port}`, outer.url]) {
    await refuses(t, readCorpus(listing(`${url}/a.png`), outer.options), /private network.*--private-hosts/);
  }
  await refuses(t, readCorpus(listing(`${outer.url}/b.png`), outer.options), /neither http nor https/);
  t.is(inner.requests.length, 0);
});

test.serial('a proxy is used, but not for a name that resolves to a private address', async (t) => {
  const proxy = await serve(t);
  const { lookup } = dns;
  // The proxy answers in the host's place, so these addresses are only judged.
  const addresses = { 'shop.test': '203.0.113.9', 'inner.test': '127.0.0.1' };
  dns.lookup = (name, options, done) =>
    name in addresses ? done(null, [{ address: addresses[name], family: 4 }]) : lookup(name, options, done);
  process.env.HTTP_PROXY = proxy.url;
  t.teardown(() => {
    dns.lookup = lookup;
    delete process.env.HTTP_PROXY;
  });
  const read = (host) => readCorpus(listing(`http://${host}/a.png`), { fetchImages: true });
  await read('shop.test');
  await refuses(t, read('inner.test'), /private network/);
  t.deepEqual(
    proxy.requests.map(({ url }) => url),
    ['http://shop.test/a.png'],
  );
});

test('each failure is named by its row, and can be left out', async (t) => {
  let busy = 0;
  const { url, options } = await serve(t, {
    '/busy': (response) => (busy++ ? response.end(png('')) : response.writeHead(503, { 'retry-after': '0' }).end()),
    '/gone': (response) => response.writeHead(404).end('No /gone?sig=hunter2'),
    '/page': (response) => response.end('<html>'),
    '/loop': redirect('/loop'),
    '/huge': (response) => response.write(png('x'.repeat(200))),
  });
  const file = listing(...['busy', 'gone', 'page', 'loop', 'huge'].map((path) => `${url}/${path}?sig=hunter2`));
  const limited = { ...options, fetchMaxBytes: 100 };
  const faults = /^\S+ line 2: .*HTTP 404.*line 3: .*not an image.*line 4: .*redirected.*line 5: .*--fetch-max-bytes/;
  for (const read of [readCorpus, readQueries])
    t.notRegex((await refuses(t, read(file, limited), faults)).message, /hunter2/);
  const { records, notices } = await heard(readCorpus, file, { ...limited, skipMissing: true });
  t.deepEqual(
    records.map(({ image }) => Boolean(image)),
    [true, false, false, false, false],
  );
  t.regex(notices.join(), /left out 4 of 5 images.*line 2: HTTP 404/);
  t.is((await readQueries(file, { ...limited, skipMissing: true })).length, 1);
  await refuses(t, readCorpus(listing(`${url}/gone`), { ...options, skipMissing: true }), /HTTP 404/);
});

test('a silent server is given up, and only so many requests wait on it', async (t) => {
  const { url, requests, options } = await serve(t, { '/silent': () => {} });
  const file = listing(...Array.from({ length: 40 }, (_, row) => `${url}/silent?${row}`));
  await refuses(
    t,
    readCorpus(file, { ...options, fetchTimeout: 0.05, fetchConcurrency: 4 }),
    /--fetch-timeout.*40 problems/,
  );
  t.true(requests.length < 16 + 4);
});
