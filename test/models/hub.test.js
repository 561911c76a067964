import { execFile, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import fs, {
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { join, relative } from 'node:path';
import { promisify } from 'node:util';
import ava from 'ava';
import { openModelSource } from '../../dist/models/hub/source.js';
import { fixture, scratch } from '../helpers/files.js';
import { sendBytes, serve, sha256, useHub } from '../helpers/hub-server.js';

// The settings are environment variables, which the tests would otherwise share.
const test = ava.serial;

const ID = 'acme/tiny';
const WEIGHTS = 'model.safetensors';
const BYTES = randomBytes(200_000);
const HALF = BYTES.length / 2;
const BASICS = { 'config.json': '{"a":1}', 'preprocessor_config.json': '{"b":2}', 'tokenizer.json': '{"c":3}' };
const FILES = { ...BASICS, [WEIGHTS]: BYTES, 'README.md': 'A model.', 'onnx/extra.txt': 'Nested.' };
const SOURCE_URL = new URL('../../dist/models/hub/source.js', import.meta.url).href;

const setUp = (t, files = FILES) => useHub(t, ID, files);

async function fill(names = [...Object.keys(BASICS), WEIGHTS]) {
  const source = await openModelSource(ID);
  for (const name of names) await source.path(name);
  return source;
}

const status = (code) => (_, response) => response.writeHead(code).end();
const sendHalf = (_, response) =>
  response.writeHead(200, { 'content-length': BYTES.length }).write(BYTES.subarray(0, HALF));
const holdsWeights = (t, path) => t.is(sha256(readFileSync(path)), sha256(BYTES));

/** Leaves the first half of the weights in the cache, by aborting their download. */
async function interrupt(t, hub, source) {
  const controller = new AbortController();
  const reason = new Error('Stopped.');
  hub.faults.push(sendHalf);
  const onProgress = ({ done }) => done === HALF && controller.abort(reason);
  await t.throwsAsync(source.path(WEIGHTS, { signal: controller.signal, onProgress }), { is: reason });
}

/** Node's arguments for a process that downloads the weights, and prints its progress. */
const DOWNLOADER = [
  '--input-type=module',
  '--eval',
  `const source = await (await import('${SOURCE_URL}')).openModelSource('${ID}');
   await source.path('${WEIGHTS}', { onProgress: ({ done }) => console.log(done) });`,
];

test('a download is laid out as Python lays it out, and reports its bytes', async (t) => {
  const { hub, folder } = await setUp(t);
  const source = await openModelSource(ID);
  const progress = [];
  const path = await source.path(WEIGHTS, { onProgress: (step) => progress.push(step) });
  t.is(source.name, ID);
  t.deepEqual(source.files, ['README.md', 'config.json', WEIGHTS, 'preprocessor_config.json', 'tokenizer.json']);
  t.is(path, join(folder, 'snapshots', hub.commit, WEIGHTS));
  t.is(readlinkSync(path), join('..', '..', 'blobs', sha256(BYTES)));
  t.deepEqual(readdirSync(join(folder, 'blobs')), [sha256(BYTES)]);
  t.deepEqual(progress.at(-1), { label: `Downloading ${WEIGHTS}`, done: 200_000, total: 200_000, unit: 'bytes' });
  holdsWeights(t, path);
  t.is(readFileSync(await source.path('onnx/extra.txt'), 'utf8'), 'Nested.');
  await fill();
  t.is(readFileSync(join(folder, 'refs', 'main'), 'utf8'), hub.commit);
});

for (const listing of ['with', 'without']) {
  test(`a complete snapshot ${listing} a cached listing downloads only a file that it lacks`, async (t) => {
    const { hub, folder } = await setUp(t);
    await fill();
    if (listing === 'without') rmSync(join(folder, '.ragproof', 'trees'), { recursive: true });
    hub.requests.length = 0;
    const source = await fill();
    t.is(await source.digest(WEIGHTS), sha256(BYTES));
    t.deepEqual(
      hub.requests.map(({ path }) => path.split('/')[5]),
      listing === 'with' ? ['revision'] : ['revision', 'tree'],
    );
    t.is(readFileSync(await source.path('README.md'), 'utf8'), 'A model.');
  });
}

test("a cached model does not load the hub's library", async (t) => {
  await setUp(t);
  await fill();
  const hook = `export const resolve = (name, context, next) =>
    name === '@huggingface/hub' ? Promise.reject(new Error('library loaded')) : next(name, context);`;
  const asUrl = (code) => `data:text/javascript,${encodeURIComponent(code)}`;
  const guard = asUrl(`import { register } from 'node:module'; register(${JSON.stringify(asUrl(hook))});`);
  const run = () => promisify(execFile)(process.execPath, ['--import', guard, ...DOWNLOADER]);
  await t.notThrowsAsync(run);
  process.env.HF_HOME = scratch();
  await t.throwsAsync(run, { message: /Error: library loaded/ });
});

test("a snapshot with only a config gives way to the hub's newest commit", async (t) => {
  const { hub, folder } = await setUp(t);
  await fill(['config.json']);
  hub.commit = 'b'.repeat(40);
  const source = await openModelSource(ID);
  t.is(await source.path(WEIGHTS), join(folder, 'snapshots', hub.commit, WEIGHTS));
});

test('offline, a model opens only once every shard is cached', async (t) => {
  const index = JSON.stringify({ weight_map: { a: 'one.safetensors', b: 'two.safetensors' } });
  const files = { ...BASICS, 'model.safetensors.index.json': index, 'one.safetensors': '1', 'two.safetensors': '2' };
  const { hub } = await setUp(t, { ...files, 'README.md': 'A model.' });
  const openOffline = () => {
    process.env.HF_HUB_OFFLINE = '1';
    hub.requests.length = 0;
    return openModelSource(ID).finally(() => delete process.env.HF_HUB_OFFLINE);
  };
  await t.throwsAsync(openOffline, { name: 'InputError', message: /^acme\/tiny: .* lacks this model.*HF_HUB_OFFLINE/ });
  await fill(Object.keys(files).slice(0, -1));
  await t.throwsAsync(openOffline, { name: 'InputError', message: /lacks two\.safetensors/ });
  await fill(['two.safetensors']);
  const source = await openOffline();
  t.deepEqual(source.files, [...Object.keys(files), 'README.md'].sort());
  await t.throwsAsync(source.path('README.md'), { name: 'InputError', message: /lacks README\.md/ });
  t.deepEqual(hub.requests, []);
});

test('HF_HUB_CACHE wins over HF_HOME, and that over XDG_CACHE_HOME', async (t) => {
  const { home } = await setUp(t);
  Object.assign(process.env, { HF_HUB_CACHE: join(home, 'own'), XDG_CACHE_HOME: join(home, 'xdg') });
  for (const [name, cache] of [
    ['HF_HUB_CACHE', 'own'],
    ['HF_HOME', 'hub'],
    ['XDG_CACHE_HOME', 'xdg/huggingface/hub'],
  ]) {
    await openModelSource(ID);
    t.true(existsSync(join(home, cache, 'models--acme--tiny')), name);
    delete process.env[name];
  }
});

test('the token comes from HF_TOKEN or its file, and never reaches another origin', async (t) => {
  const { hub, home } = await setUp(t);
  writeFileSync(join(home, 'token'), 'from-file\n');
  await openModelSource(ID);
  t.is(hub.requests.at(-1).authorization, 'Bearer from-file');
  process.env.HF_TOKEN = 'from-variable';
  const source = await openModelSource(ID);
  const seen = [];
  const store = await serve(t, (request, response) => {
    seen.push(request.headers.authorization);
    sendBytes(request, response, BYTES);
  });
  hub.faults.push((_, response) => response.writeHead(302, { location: `${store.url}/blob` }).end());
  holdsWeights(t, await source.path(WEIGHTS));
  t.is(hub.requests.at(-1).authorization, 'Bearer from-variable');
  t.deepEqual(seen, [undefined]);
});

test('bad settings are named, and a bad token is not shown', async (t) => {
  for (const [name, value] of [
    ['HF_TOKEN', 'sec\nret'],
    ['HF_ENDPOINT', 'no address'],
    ['HF_HUB_DOWNLOAD_TIMEOUT', 'soon'],
    ['HF_HUB_ETAG_TIMEOUT', 'soon'],
  ]) {
    await setUp(t);
    process.env[name] = value;
    const error = await t.throwsAsync(openModelSource(ID), { name: 'InputError', message: new RegExp(name) });
    t.notRegex(error.message, /\n/);
  }
});

for (const code of [401, 403, 404]) {
  test(`HTTP ${code} is an input error, and is not tried again`, async (t) => {
    const { hub, folder } = await setUp(t);
    hub.faults.push(status(code));
    const message = new RegExp(`^acme/tiny: .*HTTP ${code}.*Check the name.*HF_TOKEN\\.$`);
    await t.throwsAsync(openModelSource(ID), { name: 'InputError', message });
    t.is(hub.requests.length, 1);
    t.false(existsSync(folder));
  });
}

test('a hub that drops every connection is an environment error', async (t) => {
  const { hub } = await setUp(t);
  hub.faults.push(...Array(4).fill((request) => request.socket.destroy()));
  await t.throwsAsync(openModelSource(ID), { name: 'EnvironmentError', message: /^acme\/tiny: cannot get .*again\.$/ });
});

test('a web page in place of the hub, or a listing that leaves the cache, is refused', async (t) => {
  const { hub } = await setUp(t, { '../outside.txt': 'x' });
  hub.faults.push((_, response) => response.end('<html>Sign in</html>'));
  const refusal = { name: 'EnvironmentError', message: /does not answer as a hub/ };
  await t.throwsAsync(openModelSource(ID), refusal);
  await t.throwsAsync(openModelSource(ID), refusal);
});

test('busy answers are tried again', async (t) => {
  const { hub } = await setUp(t);
  hub.faults.push(status(503));
  const source = await openModelSource(ID);
  hub.faults.push(status(429), status(500));
  holdsWeights(t, await source.path(WEIGHTS));
});

test('a stalled download is resumed', async (t) => {
  const { hub } = await setUp(t);
  process.env.HF_HUB_DOWNLOAD_TIMEOUT = '0.5';
  const source = await openModelSource(ID);
  hub.faults.push(sendHalf);
  holdsWeights(t, await source.path(WEIGHTS));
  t.is(hub.requests.at(-1).range, `bytes=${HALF}-`);
});

test('an aborted download is resumed, or begun again where ranges are ignored', async (t) => {
  for (const faults of [[], [(_, response) => response.end(BYTES)]]) {
    const { hub } = await setUp(t);
    const source = await openModelSource(ID);
    await interrupt(t, hub, source);
    hub.faults.push(...faults);
    holdsWeights(t, await source.path(WEIGHTS));
    t.is(hub.requests.at(-1).range, `bytes=${HALF}-`);
  }
});

test('a damaged partial file is downloaded afresh', async (t) => {
  const { hub, folder } = await setUp(t);
  const source = await openModelSource(ID);
  await interrupt(t, hub, source);
  writeFileSync(join(folder, 'blobs', readdirSync(join(folder, 'blobs'))[0]), 'damaged');
  holdsWeights(t, await source.path(WEIGHTS));
});

test('content with the wrong hash never enters the cache', async (t) => {
  const { hub, folder } = await setUp(t);
  const source = await openModelSource(ID);
  for (const name of [WEIGHTS, 'config.json']) {
    hub.faults.push((_, response) => response.end(Buffer.alloc(FILES[name].length)));
    await t.throwsAsync(source.path(name), { name: 'EnvironmentError', message: /wrong hash/ });
  }
  t.deepEqual(readdirSync(join(folder, 'blobs')), []);
});

/** Another process that has downloaded half of the weights, and the response that owes it the rest. */
async function halfwayProcess(t, hub) {
  await fill(Object.keys(BASICS));
  let pending;
  const answerCommit = (_, response) => response.end(JSON.stringify({ sha: hub.commit }));
  hub.faults.push(answerCommit, (request, response) => {
    pending = response;
    sendHalf(request, response);
  });
  const child = spawn(process.execPath, DOWNLOADER, { stdio: ['ignore', 'pipe', 'inherit'] });
  t.teardown(() => child.kill());
  await new Promise((resolve) => child.stdout.on('data', (text) => text.includes(String(HALF)) && resolve()));
  return { child, pending, exit: once(child, 'exit') };
}

test('a second process waits for the first, and the file is sent once', async (t) => {
  const { hub } = await setUp(t);
  const { pending, exit } = await halfwayProcess(t, hub);
  const onProgress = () => pending.writableEnded || pending.end(BYTES.subarray(HALF));
  holdsWeights(t, await (await openModelSource(ID)).path(WEIGHTS, { onProgress }));
  t.deepEqual(await exit, [0, null]);
  t.is(hub.requests.filter(({ path }) => path.endsWith(WEIGHTS)).length, 1);
});

test("a killed process's download is resumed", async (t) => {
  const { hub } = await setUp(t);
  const { child, exit } = await halfwayProcess(t, hub);
  child.kill('SIGKILL');
  await exit;
  holdsWeights(t, await (await openModelSource(ID)).path(WEIGHTS));
  t.is(hub.requests.at(-1).range, `bytes=${HALF}-`);
});

test('downloads that start together all succeed, and leave no partial file', async (t) => {
  const { folder } = await setUp(t);
  const paths = await Promise.all([1, 2, 3, 4].map(async () => (await openModelSource(ID)).path(WEIGHTS)));
  for (const path of paths) holdsWeights(t, path);
  t.deepEqual(readdirSync(join(folder, 'blobs')), [sha256(BYTES)]);
});

test('without symbolic links, the snapshot holds a copy', async (t) => {
  await setUp(t);
  const { symlink } = fs.promises;
  const useSymlink = (replacement) => {
    fs.promises.symlink = replacement;
    syncBuiltinESMExports();
  };
  t.teardown(() => useSymlink(symlink));
  useSymlink(() => Promise.reject(Object.assign(new Error('not permitted'), { code: 'EPERM' })));
  const path = await (await openModelSource(ID)).path(WEIGHTS);
  t.true(lstatSync(path).isFile());
  holdsWeights(t, path);
});

test('a hub copy and a folder copy have the same digests', async (t) => {
  const { hub } = await setUp(t);
  const folder = scratch();
  const names = ['config.json', WEIGHTS];
  for (const name of names) writeFileSync(join(folder, name), FILES[name]);
  for (const source of [await openModelSource(ID), await openModelSource(folder)]) {
    for (const name of names) t.is(await source.digest(name), sha256(FILES[name]));
  }
  t.false(hub.requests.some(({ path }) => path.endsWith(WEIGHTS)));
});

test('a folder is named by its absolute path, and lists only its files', async (t) => {
  const folder = scratch();
  mkdirSync(join(folder, 'onnx'));
  writeFileSync(join(folder, 'config.json'), '{}');
  const source = await openModelSource(relative('.', folder));
  t.is(source.name, folder);
  t.deepEqual(source.files, ['config.json']);
  await t.throwsAsync(source.path(WEIGHTS), { name: 'InputError', message: /has no model\.safetensors/ });
});

test('a missing folder, a file and a file that the model lacks are input errors', async (t) => {
  const { hub } = await setUp(t);
  const fails = (promise, message) => t.throwsAsync(promise, { name: 'InputError', message });
  await fails(openModelSource('./no-such-model'), /^\.\/no-such-model: model folder not found/);
  await fails(openModelSource(fixture('models', 'tiny-clip', 'config.json')), /this is a file/);
  await fails(openModelSource(''), /^Expected a hub id or a folder/);
  t.deepEqual(hub.requests, []);
  const source = await openModelSource(ID);
  await fails(source.path('vocab.txt'), /has no vocab\.txt/);
  await fails(source.path('../../refs/main'), /a path inside the model/);
});
