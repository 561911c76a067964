import { randomBytes } from 'node:crypto';
import { readFileSync, realpathSync, rmSync, statSync, truncateSync, utimesSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import ava from 'ava';
import { openModelSource } from '../../../dist/models/hub/source.js';
import { scratch } from '../../helpers/files.js';
import { serveHub, sha256 } from '../../helpers/hub-server.js';
import { flip, watch } from './stopping.js';

// The settings are environment variables, which the tests would otherwise share.
const test = ava.serial;

const [ID, WEIGHTS] = ['acme/tiny', 'model.safetensors'];
const FILES = { 'config.json': '{"a":1}', [WEIGHTS]: randomBytes(5 << 20) };
const CHECKING = 'Checking a cached model';

/** A start of any command: what it was told, the files that it fetched, and whether it got the right bytes. */
async function start(hub, model = ID) {
  hub.requests.length = 0;
  const { result, notices, from } = await watch(async (task) => {
    const source = await openModelSource(model, task);
    const paths = {};
    for (const name of Object.keys(FILES)) paths[name] = await source.path(name, task);
    return { paths, digest: await source.digest(WEIGHTS) };
  }, {});
  const isRight = (name) => readFileSync(result.paths[name]).equals(Buffer.from(FILES[name]));
  return {
    paths: result.paths,
    notices,
    hashed: CHECKING in from,
    fetched: hub.requests.filter(({ path }) => path.includes('/resolve/')).map(({ path }) => path.split('/').at(-1)),
    right: Object.keys(FILES).every(isRight) && result.digest === sha256(FILES[WEIGHTS]),
  };
}

async function cached(t) {
  for (const name of Object.keys(process.env)) if (/^(HF_|HUGGINGFACE_)/.test(name)) delete process.env[name];
  const [hub, home] = [await serveHub(t, ID, FILES), scratch()];
  Object.assign(process.env, { HF_HOME: home, HF_ENDPOINT: hub.url, XDG_CACHE_HOME: scratch() });
  return { hub, folder: join(home, 'hub', 'models--acme--tiny'), paths: (await start(hub)).paths };
}

function flipUnseen(path) {
  const { atime, mtime } = statSync(path);
  flip(path);
  utimesSync(path, atime, mtime);
}

function copyInPlace(path) {
  const bytes = readFileSync(path);
  rmSync(path);
  writeFileSync(path, bytes);
}

test('a damaged file is fetched again, whatever its size and times say, and a sound one is not hashed', async (t) => {
  const { hub, folder, paths } = await cached(t);
  const unlist = () => rmSync(join(folder, '.ragproof', 'trees'), { recursive: true });
  for (const [name, harm] of [
    [WEIGHTS, flipUnseen],
    [WEIGHTS, (path) => truncateSync(path, 100)],
    ['config.json', flipUnseen],
    [WEIGHTS, (path) => [flip(path), unlist()]],
  ]) {
    t.like(await start(hub), { hashed: false, right: true, fetched: [] });
    harm(paths[name]);
    const { fetched, notices, right } = await start(hub);
    t.deepEqual([fetched, right], [[name], true]);
    t.deepEqual(notices, [`${ID}: the cached ${name} is damaged, so it is fetched again.`]);
  }
});

test('a damaged copy is replaced from its blob, and a damaged blob is never linked', async (t) => {
  const { hub, paths } = await cached(t);
  const blob = realpathSync(paths[WEIGHTS]);
  copyInPlace(paths[WEIGHTS]);
  flip(paths[WEIGHTS]);
  const { fetched, right } = await start(hub);
  t.deepEqual([fetched, right], [[], true]);
  rmSync(paths[WEIGHTS]);
  flip(blob);
  t.like(await start(hub), { fetched: [WEIGHTS], right: true });
});

test('offline, or named by its folder, a damaged model is refused and left as it is', async (t) => {
  const { hub, paths } = await cached(t);
  process.env.HF_HUB_OFFLINE = '1';
  flip(paths[WEIGHTS]);
  const refused = (message) => ({ name: 'InputError', message });
  await t.throwsAsync(start(hub), refused(/safetensors is damaged.*HF_HUB_OFFLINE is set\. Unset it/));
  await t.throwsAsync(start(hub, dirname(paths[WEIGHTS])), refused(/safetensors: .*damaged.*by its hub id/));
  flip(paths[WEIGHTS]);
  t.like(await start(hub), { right: true });
  t.deepEqual(hub.requests, []);
});

test('a file is hashed once where it has no note, or an old one, or none can lie beside it', async (t) => {
  const { hub, folder } = await cached(t);
  const notes = join(folder, '.ragproof');
  const note = join(notes, sha256(FILES[WEIGHTS]));
  for (const change of [
    () => rmSync(note),
    () => writeFileSync(note, readFileSync(note, 'utf8').replace(/\d+$/, '0')),
    () => [rmSync(notes, { recursive: true }), writeFileSync(notes, '')],
  ]) {
    change();
    t.deepEqual([(await start(hub)).hashed, (await start(hub)).hashed], [true, false]);
    t.false(hub.requests.some(({ path }) => path.includes('/resolve/')));
  }
});

test('a listing with a changed digit is not believed', async (t) => {
  const { hub, folder } = await cached(t);
  const [tree, hash] = [join(folder, '.ragproof', 'trees', `${hub.commit}.json`), sha256(FILES[WEIGHTS])];
  const text = readFileSync(tree, 'utf8');
  writeFileSync(tree, text.replace(hash, `${hash[0] === '0' ? 1 : 0}${hash.slice(1)}`));
  const { fetched, right } = await start(hub);
  t.deepEqual([fetched, right, readFileSync(tree, 'utf8')], [[], true, text]);
});
