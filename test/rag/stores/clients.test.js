/** Reaching Chroma and Qdrant: addresses, keys, TLS and faults. contract.test.js has what they must give. */
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { text as readText } from 'node:stream/consumers';
import test from 'ava';
import { AdminClient, ChromaClient } from 'chromadb';
import { EnvironmentError, InputError } from '../../../dist/index.js';
import { nameOf, openStore } from '../../../dist/rag/stores/registry.js';
import { ragproof } from '../../helpers/cli.js';
import { fixture, scratch } from '../../helpers/files.js';
import { freePort } from '../../helpers/ports.js';
import { certificateFor } from '../../helpers/proxy-server.js';
import { SIGLIP, writeLines } from '../../helpers/world.js';
import { chroma, KINDS, qdrant, stopServers } from './kinds.js';
import { withServers } from './servers.js';
import { contentsOf } from './shop.js';

test.after.always(stopServers);

const KEY = 'hush-0123456789';
const IMAGE = fixture('stores', 'images', '1.png');
const QUERY = new Float32Array(48).fill(1);
const SERVERS = {
  chroma: { start: chroma, variable: 'CHROMA_API_KEY', header: 'x-chroma-token' },
  qdrant: { start: qdrant, variable: 'QDRANT_API_KEY', header: 'api-key' },
};

async function opened(t, address, options = {}) {
  const store = await openStore(address, options);
  t.teardown(() => store[Symbol.dispose]());
  return store;
}

/** A server before another. `gate.answer(request, response)` may take a request over, and `gate.edit` a reply. */
async function gateBefore(t, { port }, tls) {
  const gate = { seen: [], answer: () => false, edit: (reply) => reply };
  async function serve(request, response) {
    const { method, url, headers } = request;
    const body = (await readText(request)) || undefined;
    gate.seen.push({ method, url, headers, body: body && JSON.parse(body) });
    if (gate.answer(request, response)) return;
    const type = { 'content-type': 'application/json' };
    const reply = await fetch(`http://127.0.0.1:${port}${url}`, { method, body, headers: type });
    response.writeHead(reply.status, type).end(gate.edit(await reply.text()));
  }
  const server = (tls ? createTlsServer(tls, serve) : createServer(serve)).listen(0, '127.0.0.1');
  t.teardown(() => server.close().closeAllConnections());
  await once(server, 'listening');
  return Object.assign(gate, { port: server.address().port });
}

for (const [scheme, { start, variable, header }] of Object.entries(SERVERS)) {
  // nameOf only reads an address, and opens no connection.
  test.serial(`${scheme}: a malformed address is not shown, and no key would go in clear to another machine`, (t) => {
    const refuses = (address, message) => t.throws(() => nameOf(address), { instanceOf: InputError, message });
    for (const rest of ['me:hush@a:1/c', 'a:1/c?api_key=hush', 'a/hush', 'a:1', 'a:99999/hush', 'a:1/c?timeout=hush'])
      refuses(`${scheme}://${rest}`, /^--index: (?!.*hush)/);
    t.is(nameOf(`${scheme}://store.invalid:1/c?timeout=5`), `${scheme}://store.invalid:1/c`);
    process.env[variable] = KEY;
    t.teardown(() => delete process.env[variable]);
    for (const host of ['store.invalid', '127.0.0.1.invalid', 'localhost.invalid'])
      refuses(`${scheme}://${host}:1/c`, new RegExp(`${variable} would cross the network in clear`));
    t.is(nameOf(`${scheme}+https://store.invalid/c`), `${scheme}+https://store.invalid:443/c`);
    t.is(nameOf(`${scheme}://[::1]:1/c`), `${scheme}://[::1]:1/c`);
  });

  withServers(`${scheme}: an audit over TLS sends its key, shows it nowhere, and only reads`, async (t) => {
    const certificate = certificateFor(['localhost']);
    const gate = await gateBefore(t, await start(), certificate);
    const index = `${scheme}+https://localhost:${gate.port}/llamaindex`;
    await t.throwsAsync(opened(t, index), {
      instanceOf: EnvironmentError,
      message: /certificate.*NODE_EXTRA_CA_CERTS/,
    });
    const out = scratch();
    const flags = ['--queries', writeLines([{ image: IMAGE }]), '--attack', 'random', '--retriever', SIGLIP];
    const env = { [variable]: KEY, NODE_EXTRA_CA_CERTS: certificate.file, RAGPROOF_DEBUG: '1' };
    const { code, stdout, stderr } = await ragproof(['audit', '--index', index, ...flags, '--out', out], env);
    t.is(code, 0, stderr);
    t.notRegex(stdout + stderr + contentsOf(out), /hush|DefaultEmbedding|unsecure/);
    t.deepEqual([...new Set(gate.seen.map(({ headers }) => headers[header]))], [KEY]);
    const reads = ({ method, url }) =>
      method === 'GET' || (method === 'POST' && /\/(get|query|scroll|count)$/.test(url));
    t.true(gate.seen.every(reads));
  });

  withServers(`${scheme}: each fault is named with its remedy, and one that passes loses nothing`, async (t) => {
    const [gate, other] = [await gateBefore(t, await start()), await gateBefore(t, await start())];
    const base = `${scheme}://127.0.0.1:${gate.port}`;
    const fails = (address, instanceOf, message) => t.throwsAsync(opened(t, address), { instanceOf, message });
    await fails(`${base}/absent`, InputError, /no such collection.* Name one of "langchain", /);
    await fails(`${scheme}://127.0.0.1:${await freePort()}/shop`, EnvironmentError, /cannot be reached .*ECONNREFUSED/);

    const notices = [];
    const store = await opened(t, `${base}/langchain`, { onNotice: (notice) => notices.push(notice) });
    const hits = await store.search(QUERY, 3, false);
    const faults = [(response) => response.destroy(), (response) => response.writeHead(503).end('{}')];
    gate.answer = (_, response) => faults.shift()?.(response);
    t.deepEqual(await store.search(QUERY, 3, false), hits);
    t.regex(notices.join(), /Trying again .*503/);

    gate.answer = () => true;
    await fails(`${base}/langchain?timeout=1`, EnvironmentError, /no reply within 1 s/);
    gate.answer = (_, response) => response.end('<html>');
    await fails(`${base}/langchain`, InputError, /does not answer as/);
    gate.answer = ({ headers }, response) => response.writeHead(401).end(`bad key ${headers[header]}`);
    await fails(`${base}/langchain`, InputError, new RegExp(`wants a key .* Set ${variable}`));
    process.env[variable] = KEY;
    t.teardown(() => delete process.env[variable]);
    await fails(`${base}/langchain`, InputError, /refused the key in \w+ \(HTTP 401: bad key \[hidden\]\)/);

    const location = (url) => `http://127.0.0.1:${other.port}${url}`;
    gate.answer = ({ url }, response) => response.writeHead(307, { location: location(url) }).end();
    await fails(`${base}/langchain`, EnvironmentError, /redirect/);
    gate.answer = ({ url }, response) =>
      url.includes('count') && response.writeHead(307, { location: location(url) }).end();
    const stop = new AbortController();
    await t.throwsAsync(opened(t, `${base}/langchain`, { signal: stop.signal, onNotice: () => stop.abort() }), {
      any: true,
    });
    t.deepEqual(other.seen, []);
  });

  withServers(`${scheme}: a field of the metadata can be the id`, async (t) => {
    for (const [table, idColumn] of [
      ['langchain', 'metadata.sku'],
      ['llamaindex', 'sku'],
    ]) {
      const store = await opened(t, `${scheme}://127.0.0.1:${(await start()).port}/${table}`, { idColumn });
      const found = await store.get(['101', '103', '104', 'x']);
      t.deepEqual([...found.keys()], ['101', '103']);
      t.like((await store.search(found.get('103').vector, 1, false))[0], { id: '103' });
    }
  });
}

withServers("Chroma's tenant and database come from the address, or else from its variables", async (t) => {
  const server = { host: '127.0.0.1', port: (await chroma()).port };
  const admin = new AdminClient({ ...server, ssl: false });
  await admin.createTenant({ name: 'acme' });
  await admin.createDatabase({ name: 'north', tenant: 'acme' });
  const client = new ChromaClient({ ...server, tenant: 'acme', database: 'north' });
  const collection = await client.createCollection({ name: 'shop', embeddingFunction: null });
  await collection.add({ ids: ['a'], embeddings: [[1, 2]], documents: ['only here'] });
  const address = `chroma://127.0.0.1:${server.port}/shop`;
  const facts = { size: 1, search: 'acme/north/shop by l2, hnsw, ef_search 100' };
  t.like(await (await opened(t, `${address}?tenant=acme&database=north`)).describe(), facts);
  await t.throwsAsync(opened(t, `${address}?tenant=acme`), { message: /"default_database" of the tenant "acme"/ });
  process.env.CHROMA_DATABASE = 'north';
  t.teardown(() => delete process.env.CHROMA_DATABASE);
  t.like(await (await opened(t, `${address}?tenant=acme`)).describe(), facts);
});

withServers("one of Qdrant's named vectors is chosen, and points that lack it are left out", async (t) => {
  const [shop] = await KINDS.Qdrant.at('shop');
  await t.throwsAsync(opened(t, shop), {
    message: /more than one dense vector.* --vector-column one of "both", "text"/,
  });
  const notices = [];
  const store = await opened(t, shop, { vectorColumn: 'text', onNotice: (notice) => notices.push(notice) });
  t.like(await store.describe(), { size: 11, search: 'shop.text by cosine, exact', approximate: false });
  t.regex(notices.join(), /left out 1 of 12 rows/);
  const [unnamed] = await KINDS.Qdrant.at('langchain');
  await t.throwsAsync(opened(t, unnamed, { vectorColumn: 'text' }), { message: /its one vector has no name/ });
});

// The local mode has no index, so the gate says that it has.
withServers("Qdrant's indexes decide how it is asked", async (t) => {
  const gate = await gateBefore(t, await qdrant());
  const schema = JSON.stringify({ sku: { data_type: 'keyword', points: 11 } });
  gate.edit = (reply) =>
    reply
      .replace('"indexed_vectors_count":0', '"indexed_vectors_count":11')
      .replace('"payload_schema":{}', `"payload_schema":${schema}`);
  const store = await opened(t, `qdrant://127.0.0.1:${gate.port}/llamaindex?hnsw_ef=7`, { where: 'sku=103' });
  t.like(await store.describe(), { size: 1, approximate: true });
  t.regex((await store.describe()).search, /by cosine, hnsw, hnsw_ef 7$/);
  await store.search(QUERY, 1, false);
  await store.searchExact(QUERY, 1);
  const [usual, exact] = gate.seen.filter(({ url }) => url.endsWith('/query')).map(({ body }) => body);
  t.deepEqual([usual.params, exact.params.exact], [{ hnsw_ef: 7 }, true]);
  t.deepEqual(usual.filter, { must: [{ should: [{ key: 'sku', match: { value: '103' } }] }] });
});

withServers("Qdrant's ids of 64 bits are exact, or refused", async (t) => {
  const gate = await gateBefore(t, await qdrant());
  gate.edit = (reply) => reply.replace('"id":1,', '"id":9007199254740993,');
  const first = opened(t, `qdrant://127.0.0.1:${gate.port}/shop`, { vectorColumn: 'both' }).then(async (store) => {
    for await (const { id } of store.list()) return id;
  });
  if ('rawJSON' in JSON) t.is(await first, '9007199254740993');
  else await t.throwsAsync(first, { message: /ids above 2\^53.* Node 22/ });
});

test.serial('without its client, an address gets the command that installs it', async (t) => {
  const port = await freePort();
  const moduleOf = (code) => `data:text/javascript,${encodeURIComponent(code)}`;
  for (const [name, index] of Object.entries({
    pg: `postgres://127.0.0.1:${port}`,
    '@lancedb/lancedb': `lance:${scratch()}`,
    chromadb: `chroma://127.0.0.1:${port}/shop`,
    '@qdrant/js-client-rest': `qdrant://127.0.0.1:${port}/shop`,
  })) {
    const hook = moduleOf(
      `export const resolve = (name, from, next) => next(name === '${name}' ? 'absent' : name, from);`,
    );
    const env = { NODE_OPTIONS: `--import=${moduleOf(`(await import('node:module')).register("${hook}");`)}` };
    const { code, stderr } = await ragproof(['search', '--index', index, '--image', IMAGE], env);
    t.is(code, 3);
    t.regex(stderr, new RegExp(`needs the package ${name}, .* npm install ${name}`));
  }
});
