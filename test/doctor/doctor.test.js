import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import ava from 'ava';
import { sum } from '../../dist/base/arrays.js';
import { doctor } from '../../dist/doctor/doctor.js';
import { describe } from '../../dist/doctor/text.js';
import { loadSurrogate } from '../../dist/models/surrogate.js';
import { instructionSets } from '../../dist/native/machine.js';
import { ragproof } from '../helpers/cli.js';
import { respond, serveEndpoint, silence } from '../helpers/endpoint-server.js';
import { fixture, root, scratch } from '../helpers/files.js';
import { serveHub } from '../helpers/hub-server.js';

// They share the environment.
const test = ava.serial;

test.beforeEach(() => {
  for (const name of Object.keys(process.env)) if (/^(HF_|HUGGINGFACE_)|_API_KEY$/.test(name)) delete process.env[name];
  Object.assign(process.env, { HF_HOME: scratch(), PATH: scratch() });
});

test('it shows the machine, contacts nothing, writes nothing, and prints no secret', async (t) => {
  const [hub, home] = [await serveHub(t, 'acme/none', {}), scratch()];
  const HF_ENDPOINT = `${hub.url.replace('//', '//me:hub-secret@')}/path-secret?key=query-secret`;
  const env = { HF_HOME: home, HF_ENDPOINT, HF_HUB_OFFLINE: '0', HF_TOKEN: 'token-secret' };
  const [text, json] = [await ragproof(['doctor'], env), await ragproof(['doctor', '--json', '--threads', '3'], env)];
  t.deepEqual([text.code, json.code, text.stderr], [0, 0, '']);
  const { active } = instructionSets();
  t.like(JSON.parse(json.stdout), {
    version: JSON.parse(readFileSync(join(root, 'package.json'))).version,
    platform: `${process.platform}-${process.arch}`,
    addon: { instructionSet: active, threads: 3 },
    gpu: { used: false },
    optional: { pg: JSON.parse(readFileSync(join(root, 'node_modules', 'pg', 'package.json'))).version },
    cache: { folder: join(home, 'hub'), exists: false, writable: true, hub: hub.url, token: true, models: [] },
    endpoint: null,
    problems: [],
  });
  t.regex(text.stdout, new RegExp(`^instruction set +${active}\\b.*^GPU .*taken on the CPU.*^No problems found`, 'ms'));
  t.notRegex(text.stdout + json.stdout, /secret/);
  t.deepEqual([hub.requests, readdirSync(home)], [[], []]);
});

test('it lists the cache, and tells which default models need no download', async (t) => {
  const [id, folder] = ['facebook/dinov2-small', fixture('models', 'tiny-dinov2')];
  const names = readdirSync(folder);
  const hub = await serveHub(t, id, Object.fromEntries(names.map((name) => [name, readFileSync(join(folder, name))])));
  process.env.HF_ENDPOINT = hub.url;
  await loadSurrogate(id);
  const { cache } = await doctor();
  const extra = cache.models[0].bytes - sum(names.map((name) => statSync(join(folder, name)).size));
  t.true(extra >= 0 && extra < 2000);
  t.like(cache, { exists: true, models: [{ id }] });
  t.deepEqual(
    cache.defaults.map(({ role, cached }) => `${role} ${cached}`),
    ['screen true', 'retriever false', 'generator false'],
  );
});

test('a cache that cannot be made is said to be so, and is no failure', async (t) => {
  process.env.HF_HOME = join(root, 'package.json');
  const found = await doctor();
  t.like(found, { cache: { writable: false }, problems: [] });
  t.regex(describe(found), /not writable.*set HF_HOME.*cannot be fetched/s);
});

test("a bad setting is a problem that hides neither the rest, nor shows the setting's secret", async (t) => {
  process.env.HF_ENDPOINT = 'me:a-secret@mirror.example?key=a-secret';
  const found = await doctor();
  t.regex(describe(found), /^threads +\d.*HF_ENDPOINT/ms);
  t.is(found.problems.length, 1);
  t.notRegex(JSON.stringify(found), /secret/);
});

(process.platform === 'win32' ? test.skip : test)(
  "it reads nvidia-smi, and says that the card isn't used",
  async (t) => {
    const lines = 'echo "550.54.15, 81559, NVIDIA H100 80GB HBM3"; echo "550.54.15, [N/A], NVIDIA GB10"';
    writeFileSync(join(process.env.PATH, 'nvidia-smi'), `#!/bin/sh\n${lines}\n`, { mode: 0o755 });
    const found = await doctor();
    const devices = [
      { name: 'NVIDIA H100 80GB HBM3', memory: 81559 * 2 ** 20 },
      { name: 'NVIDIA GB10', memory: null },
    ];
    t.deepEqual(found.gpu, { used: false, obstacle: found.gpu.obstacle, driver: '550.54.15', devices });
    t.regex(
      describe(found),
      /driver 550\.54\.15\. Gradients are taken on the CPU\.\n +NVIDIA H100 80GB HBM3, 85\.5 GB\n.*\n +The GPU cannot be /,
    );
  },
);

test("it advises fewer threads under a container's limit", async (t) => {
  const found = await doctor();
  const limited = { ...found, addon: { ...found.addon, threads: 64 }, cpu: { ...found.cpu, cores: 64, quota: 1.5 } };
  t.regex(describe(limited), /only 2 cores: pass --threads 2/);
});

test('a named endpoint is asked about one image, and its reply stays text', async (t) => {
  const server = await serveEndpoint(t, () => 'Red\u001b[2J\nkey-is-secret');
  process.env.RAGPROOF_API_KEY = 'key-is-secret';
  const found = await doctor({ endpoint: `${server.url}?key=query-secret` });
  t.like(found, { endpoint: { name: `mock-vlm at ${server.url}` }, problems: [] });
  t.like(server.requests, [{ headers: { authorization: 'Bearer key-is-secret' }, pictures: [{ width: 224 }] }]);
  t.true(describe(found).includes('it said "Red [hidden]"'));
  t.notRegex(JSON.stringify(found), /secret/);
});

test('an endpoint that refuses is a problem, with no secret in it', async (t) => {
  const server = await serveEndpoint(t, () => respond(401, { error: 'wrong password url-secret' }));
  const { code, stdout, stderr } = await ragproof([
    'doctor',
    '--endpoint',
    server.url.replace('//', '//me:url-secret@'),
  ]);
  t.is(code, 3);
  t.regex(stdout, /^endpoint +failed.*401/ms);
  t.notRegex(stdout + stderr, /secret/);
});

test('an endpoint that is silent, or always busy, is given up', async (t) => {
  for (const reply of [silence, respond(503)]) {
    const { url } = await serveEndpoint(t, () => reply);
    const { problems } = await doctor({ endpoint: url, timeout: 0.2 });
    t.deepEqual(problems, [`${url}: no answer in 0.2 s. Check the server, or raise --timeout.`]);
  }
});

test('an endpoint that is no URL, or its settings alone, are refused', async (t) => {
  const name = 'InputError';
  await t.throwsAsync(doctor({ endpoint: 'local' }), { name, message: /--endpoint: a URL must start with/ });
  await t.throwsAsync(doctor({ endpointModel: 'a' }), { name, message: /--endpoint-model needs --endpoint/ });
});
