/** Which commit of a hub model is used, and what that leaves in the cache that Python shares. */
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import ava from 'ava';
import { loadRetriever, openScreen } from '../../dist/index.js';
import { openModelSource } from '../../dist/models/hub/source.js';
import { loadSurrogate } from '../../dist/models/surrogate.js';
import { loadNoiseRetriever } from '../../dist/screen/noise.js';
import { ragproof } from '../helpers/cli.js';
import { filesIn, fixture } from '../helpers/files.js';
import { useHub } from '../helpers/hub-server.js';
import { patchWorld } from '../helpers/patch-world.js';
import { serveProxy } from '../helpers/proxy-server.js';
import { indexOf, PASSAGES, search } from '../helpers/world.js';
import { contentsOf, copyOf, editJson, editWeights } from './copies.js';
import { smallestExport } from './exports.js';

// The settings are environment variables, which the tests would otherwise share.
const test = ava.serial;

const [ID, WEIGHTS] = ['acme/tiny', 'model.safetensors'];
const [OLD, NEW, NEWEST] = ['a', 'b', 'c'].map((digit) => digit.repeat(40));
const FILES = { 'config.json': '{}', 'preprocessor_config.json': '{}', [WEIGHTS]: 'old' };
const refused = (message) => ({ name: 'InputError', message });
const tiny = (name) => contentsOf(fixture('models', name));

/** Opens the model and reads its files, as a loader does. */
async function use(model = ID) {
  const notices = [];
  const source = await openModelSource(model, { onNotice: (line) => notices.push(line) });
  for (const name of Object.keys(FILES)) await source.path(name);
  return { commit: source.commit, weights: readFileSync(await source.path(WEIGHTS), 'utf8'), notice: notices.join() };
}

async function useOffline(model) {
  process.env.HF_HUB_OFFLINE = '1';
  return await use(model).finally(() => delete process.env.HF_HUB_OFFLINE);
}

/** Makes a manifest like the earliest ones, and gives the commit that it had. */
function forgetCommit(folder, field) {
  let commit;
  editJson(folder, 'manifest.json', (manifest) => {
    commit = manifest[field].commit;
    delete manifest[field].commit;
    delete manifest.checksum;
  });
  return commit;
}

function retrained(name) {
  const folder = copyOf(name);
  editWeights(folder, (_, data) => data.writeFloatLE(0.5, 64));
  return contentsOf(folder);
}

test('a cached model follows main, and says how to keep the old commit', async (t) => {
  const { hub } = await useHub(t, ID, FILES);
  t.deepEqual(await use(), { commit: OLD, weights: 'old', notice: '' });
  hub.push(NEW, { [WEIGHTS]: 'new' });
  const { notice, ...moved } = await use();
  t.deepEqual(moved, { commit: NEW, weights: 'new' });
  t.true(notice.includes(`${ID}@${OLD}`));
  t.like(await use(), { commit: NEW, notice: '' });
  t.like(await useOffline(), { commit: NEW });
});

test('a branch, a pull request or a commit can be named, and a cached commit asks nothing', async (t) => {
  const { hub } = await useHub(t, ID, FILES);
  hub.push(NEW, { [WEIGHTS]: 'new' });
  hub.refs = { 'v1.0': OLD, 'refs/pr/7': OLD };
  for (const revision of [OLD, ...Object.keys(hub.refs)]) {
    t.like(await use(`${ID}@${revision}`), { commit: OLD, weights: 'old' });
    t.like(await useOffline(`${ID}@${revision}`), { commit: OLD });
  }
  hub.requests.length = 0;
  await use(`${ID}@${OLD}`);
  await t.throwsAsync(useOffline(), refused(/lacks the revision main/));
  for (const bad of ['', 'a/../../b', 'a b']) await t.throwsAsync(use(`${ID}@${bad}`), refused(/owner\/name@revision/));
  t.deepEqual(hub.requests, []);
  hub.refs = {};
  await t.throwsAsync(use(`${ID}@v1.0`), refused(/no such revision/));
});

test("an ONNX file's revision comes last", async (t) => {
  const { hub } = await useHub(t, ID, contentsOf(smallestExport()));
  hub.push(NEW, { 'model.onnx': 'damaged' });
  const name = `${ID}/model.onnx@${OLD}`;
  t.like(await loadRetriever(name), { name, commit: OLD });
});

for (const [what, fault] of [
  ['drops the connection', (request) => request.socket.destroy()],
  ['stays silent', () => {}],
  ['is down', (_, response) => response.writeHead(503, { 'retry-after': '60' }).end()],
  ['wants a token', (_, response) => response.writeHead(401).end()],
  ['is a sign-in page', (_, response) => response.end('<html>')],
]) {
  test(`a hub that ${what} is asked once, and then the cache is used with a notice`, async (t) => {
    const { hub } = await useHub(t, ID, FILES);
    await use();
    process.env.HF_HUB_ETAG_TIMEOUT = '1';
    process.env.HF_ENDPOINT = hub.url.replace('//', '//me:secret@');
    hub.requests.length = 0;
    hub.faults.push(fault);
    const { commit, notice } = await use();
    t.deepEqual([commit, hub.requests.length], [OLD, 1]);
    t.true(notice.endsWith(`The cached ${ID}@${OLD} is used, and main may have moved since.`), notice);
    t.notRegex(notice, /secret/);
  });
}

test('the old commit does not stand in for a newer one that cannot be fetched', async (t) => {
  const { hub } = await useHub(t, ID, FILES);
  await use();
  hub.faults.push((_, response) => response.end(JSON.stringify({ sha: NEW })));
  await t.throwsAsync(use(), { name: 'InputError' });
});

test("Python's ref is made once the weights are there, and is never moved", async (t) => {
  const { hub, folder } = await useHub(t, ID, FILES);
  const ref = join(folder, 'refs', 'main');
  await (await openModelSource(ID)).path('config.json');
  t.false(existsSync(ref));
  await use();
  hub.push(NEW, { [WEIGHTS]: 'new' });
  await (await openModelSource(ID)).path('config.json');
  t.like(await useOffline(), { commit: OLD });
  await use();
  t.is(readFileSync(ref, 'utf8'), OLD);
  // A listing in trees/ would make an offline snapshot_download refuse a snapshot that lacks any file.
  t.deepEqual(readdirSync(folder).sort(), ['.ragproof', 'blobs', 'refs', 'snapshots']);
});

test('offline, a ref that Python has moved since is followed', async (t) => {
  const { hub, folder } = await useHub(t, ID, FILES);
  await use();
  hub.push(NEW, { [WEIGHTS]: 'new' });
  await use();
  const snapshot = join(folder, 'snapshots', NEWEST);
  mkdirSync(snapshot);
  for (const [name, content] of Object.entries(FILES)) writeFileSync(join(snapshot, name), content);
  writeFileSync(join(folder, 'refs', 'main'), NEWEST);
  t.like(await useOffline(), { commit: NEWEST });
});

test("a gated model's masked hashes are refused, and none is stored", async (t) => {
  const masked = '*'.repeat(64);
  for (const hashes of [
    { lfs: { oid: masked, size: 3 } },
    { lfs: { oid: 'd'.repeat(64), size: 3 }, xetHash: masked },
  ]) {
    const { hub, home } = await useHub(t, ID, FILES);
    const listing = [{ type: 'file', path: WEIGHTS, size: 3, oid: OLD, ...hashes }];
    hub.faults.push(...[{ sha: OLD }, listing].map((body) => (_, response) => response.end(JSON.stringify(body))));
    await t.throwsAsync(use(), refused(/is gated.*set HF_TOKEN/));
    t.deepEqual(filesIn(home), []);
    t.like(await use(), { weights: 'old' });
  }
});

test('the variables for the token and for working offline mean what they do in Python', async (t) => {
  for (const [settings, expected] of [
    [{}, 'Bearer saved'],
    [{ HUGGING_FACE_HUB_TOKEN: 'older' }, 'Bearer older'],
    [{ HF_HUB_DISABLE_IMPLICIT_TOKEN: 'Yes' }, undefined],
    [{ HF_HUB_DISABLE_IMPLICIT_TOKEN: '1', HF_TOKEN: 'given' }, undefined],
    [{ HF_HUB_DISABLE_IMPLICIT_TOKEN: '0', HF_TOKEN: 'given' }, 'Bearer given'],
    [{ TRANSFORMERS_OFFLINE: '1', HF_HUB_OFFLINE: '0' }, 'Bearer saved'],
    [{ TRANSFORMERS_OFFLINE: '2' }, 'Bearer saved'],
    [{ TRANSFORMERS_OFFLINE: 'on', HF_HUB_OFFLINE: '' }, /TRANSFORMERS_OFFLINE is set/],
  ]) {
    const { hub, home } = await useHub(t, ID, FILES);
    writeFileSync(join(home, 'token'), 'saved');
    Object.assign(process.env, settings);
    const offline = expected instanceof RegExp;
    await (offline ? t.throwsAsync(use(), refused(expected)) : use());
    t.deepEqual([...new Set(hub.requests.map(({ authorization }) => authorization))], offline ? [] : [expected]);
  }
});

test('every request to the hub goes through the proxy', async (t) => {
  const { hub } = await useHub(t, ID, tiny('tiny-clip'));
  const proxy = await serveProxy(t, { 'hub.test': hub.url });
  const env = { ...proxy.env, HF_ENDPOINT: 'https://hub.test', HF_HUB_OFFLINE: '0' };
  const embed = (model, settings) => ragproof(['embed', '--retriever', model, '--text', 'a cat'], settings);
  t.like(await embed(ID, env), { code: 0, stdout: (await embed(fixture('models', 'tiny-clip'))).stdout });
  t.deepEqual([...new Set(proxy.requests.map(({ line }) => line))], ['CONNECT hub.test:443']);
  const blocked = await embed(ID, { ...env, HF_ENDPOINT: 'https://other.test' });
  t.regex(blocked.stderr, /proxy answered HTTP 403.*HTTPS_PROXY/);
});

test('an index records its commit, and names it once main is another model', async (t) => {
  const { hub } = await useHub(t, ID, tiny('tiny-clip'));
  const folder = await indexOf(PASSAGES.slice(0, 3), { retriever: ID });
  const query = { image: fixture('images', 'small.png') };
  const hits = await search(folder, query);
  hub.push(NEW, { 'README.md': 'The same model.' });
  t.deepEqual(await search(folder, query), hits);
  hub.push(NEWEST, retrained('tiny-clip'));
  await t.throwsAsync(search(folder, query), refused(new RegExp(`made with ${ID}@${OLD} .*--retriever`)));
  t.deepEqual(await search(folder, query, { retriever: `${ID}@${OLD}` }), hits);

  t.is(forgetCommit(folder, 'model'), OLD);
  await t.throwsAsync(search(folder, query), refused(new RegExp(`made with ${ID}@${OLD} `)));
});

test('a patch database keeps its encoder when main moves, with a cache or without', async (t) => {
  const { hub, home } = await useHub(t, ID, tiny('tiny-dinov2'));
  const { db } = await patchWorld({ encoder: ID });
  async function scan() {
    const screen = await openScreen({ db });
    return await screen.scan(fixture('images', 'wide.jpg')).finally(() => screen.dispose());
  }
  const verdict = await scan();
  hub.push(NEW, retrained('tiny-dinov2'));
  rmSync(join(home, 'hub'), { recursive: true });
  t.deepEqual(await scan(), verdict);

  await loadSurrogate(ID);
  t.is(forgetCommit(db, 'encoder'), OLD);
  hub.requests.length = 0;
  t.deepEqual([await scan(), hub.requests], [verdict, []]);
});

test('the built-in database and noise threshold ask for the commits that they were made with', async (t) => {
  const dino = await useHub(t, 'facebook/dinov2-small', tiny('tiny-dinov2'));
  await t.throwsAsync(openScreen(), refused(/has changed since/));
  t.regex(dino.hub.requests[0].path, /tree\/ed25f3a3/);
  dino.hub.requests.length = 0;
  await patchWorld({ encoder: undefined });
  t.regex(dino.hub.requests[0].path, /tree\/ed25f3a3/);

  const siglip = await useHub(t, 'google/siglip-base-patch16-224', tiny('tiny-siglip'));
  t.is((await loadNoiseRetriever(undefined, {})).commit, OLD, 'a mirror with only main still serves');
  t.regex(siglip.hub.requests[0].path, /tree\/7fd15f06/);
});
