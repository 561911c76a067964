/** A run resumes only on the system that it began on, and a service's empty reply is a miss. */

import { createHash } from 'node:crypto';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { Draws } from '../../dist/base/draws.js';
import { buildIndex, EnvironmentError, InputError } from '../../dist/index.js';
import { hasChanged, rankingDistance } from '../../dist/metrics/repeatability.js';
import { respond, serveEndpoint } from '../helpers/endpoint-server.js';
import { scratch } from '../helpers/files.js';
import { useHub } from '../helpers/hub-server.js';
import { npy } from '../helpers/npy.js';
import { blindModel, makeWorld, PASSAGES, readLines, runAudit, SIGLIP, writeLines } from '../helpers/world.js';
import { contentsOf } from '../models/copies.js';
import { serveTarget } from '../rag/target/setup.js';

const world = await makeWorld(SIGLIP, 6);
const QUICK = { attack: 'random', epsilon: 2, maxAsr: 0.5 };
const IDS = PASSAGES.map(({ id }) => id);
const digest = (bytes) => createHash('sha256').update(bytes).digest('hex');

/** The clean images, as an audit sends them, and the reply that is right for each. */
const cleanRun = await runAudit(world, QUICK);
const RIGHT = new Map(
  cleanRun.records
    .filter(({ attack }) => attack === 'none')
    .map(({ image, retrieved }) => [digest(readFileSync(join(cleanRun.out, image))), retrieved]),
);

/** A service whose `reply` can be swapped. It is told the right ids for a clean image, and none for an attacked one. */
async function deploy(t, reply) {
  const service = { reply };
  const { url, requests } = await serveTarget(t, ({ body }) =>
    service.reply(RIGHT.get(digest(Buffer.from(body.image, 'base64')))),
  );
  const out = scratch();
  return Object.assign(service, {
    out,
    requests,
    audit: () => runAudit(world, { ...QUICK, target: url, rate: 1e4, out }),
  });
}
const refusing = (ids) => (ids ? { ids } : respond(422, 'no'));
const missing = (ids) => (ids ? { ids } : { ids: [], answer: null });

test('an empty reply is a miss, and only an explicit refusal is a block', async (t) => {
  for (const reply of [missing, (ids = []) => ({ ids })]) {
    const { result, records } = await (await deploy(t, reply)).audit();
    t.like(result.gate, { verdict: 'exceeded', value: 1 });
    t.false(records.some(({ rejected }) => rejected));
  }
  for (const reply of [refusing, (ids) => (ids ? { ids } : { ids: [], refused: true })]) {
    const { result } = await (await deploy(t, reply)).audit();
    t.like(result, {
      gate: { verdict: 'passed', value: 0 },
      rows: [{ attack: 'none' }, { metrics: { rejected: { value: 1 } } }],
    });
  }
});

test('a service that refuses everything, or never reads the image, is no pass', async (t) => {
  const unlabelled = { ...world, queries: world.queries.map(({ gold: _, ...query }) => query) };
  for (const [reply, warning] of [
    [{ ids: [], refused: true }, /The service rejects 100.0% of the clean images/],
    [{ ids: IDS.slice(0, 5) }, /the same ids for every image/],
  ]) {
    const { result } = await runAudit(unlabelled, { ...QUICK, target: () => reply, rate: 1e4 });
    t.is(result.gate.verdict, 'undetermined');
    t.regex(result.warnings.join(), warning);
  }
});

test('a finished run is not passed again once its service is down or has changed', async (t) => {
  const service = await deploy(t, refusing);
  const first = await service.audit();
  const log = readFileSync(join(service.out, 'records.jsonl'), 'utf8');

  service.reply = () => respond(404, 'gone');
  await t.throwsAsync(service.audit(), { instanceOf: EnvironmentError, message: /404/ });
  for (const reply of [missing, (ids) => refusing(ids?.toReversed())]) {
    service.reply = reply;
    await t.throwsAsync(service.audit(), { instanceOf: InputError, message: /no longer retrieves as it did.*--out/ });
  }
  t.is(readFileSync(join(service.out, 'records.jsonl'), 'utf8'), log);

  service.reply = refusing;
  t.deepEqual((await service.audit()).result.gate, first.result.gate);
});

test('a service whose replies vary resumes, unless they have moved by more than that', async (t) => {
  const draws = new Draws('varied');
  const varied =
    (words) =>
    (ids = IDS) => ({ ids, answer: `${words} ${draws.whole(0, 1e6)}` });
  const service = await deploy(t, varied('it is a cat'));
  await service.audit();
  await t.notThrowsAsync(service.audit());
  service.reply = varied('I cannot say');
  await t.throwsAsync(service.audit(), { message: /no longer answers as it did/ });
});

test('cached replies that no record rests on are not used', async (t) => {
  const service = await deploy(t, refusing);
  await service.audit();
  for (const name of ['records.jsonl', 'controls.jsonl']) rmSync(join(service.out, name));
  service.reply = missing;
  t.is((await service.audit()).result.gate.verdict, 'exceeded');
});

test('a run whose images are gone cannot be checked, and is not resumed', async (t) => {
  const service = await deploy(t, refusing);
  await service.audit();
  rmSync(join(service.out, 'images'), { recursive: true });
  await t.throwsAsync(service.audit(), { instanceOf: InputError, message: /images are missing/ });
});

test("a generator's endpoint or code is checked too", async (t) => {
  let says = 'A cat.';
  const { url } = await serveEndpoint(t, () => says);
  for (const generator of [url, { name: 'mine', answer: () => says }]) {
    const options = { ...QUICK, generator, metric: 'changed', out: scratch() };
    says = 'A cat.';
    for (const _ of [1, 2]) t.is((await runAudit(world, options)).result.gate.verdict, 'passed');
    says = 'A dog.';
    await t.throwsAsync(runAudit(world, options), { instanceOf: InputError, message: /no longer answers as it did/ });
  }
});

test.serial("a run records its hub model's commit, and names it once the branch has moved", async (t) => {
  const { hub } = await useHub(t, 'acme/tiny', contentsOf(SIGLIP));
  const options = { ...QUICK, index: undefined, corpus: writeLines(PASSAGES), retriever: 'acme/tiny', out: scratch() };
  const { result } = await runAudit(world, options);
  const pinned = `acme/tiny@${hub.commit}`;
  t.deepEqual(result.config.commits, { 'acme/tiny': hub.commit });
  t.true(readFileSync(result.report, 'utf8').includes(hub.commit));
  hub.push('b'.repeat(40), contentsOf(blindModel()));
  await t.throwsAsync(runAudit(world, options), { message: new RegExp(`Its retriever was ${pinned}`) });
  t.deepEqual((await runAudit(world, { ...options, retriever: pinned })).result.gate, result.gate);
});

test('an attack whose imports have changed is not resumed', async (t) => {
  const folder = scratch();
  const write = (name, text) => writeFileSync(join(folder, name), text);
  write('mine.mjs', "// See also import './notes.mjs'.\nexport { default } from './craft.mjs';");
  write(
    'craft.mjs',
    "import step from './step.cjs'; export default { craft: ({ pixels }) => pixels.map((level) => level | step) };",
  );
  write('step.cjs', 'module.exports = 1;');
  const options = { attack: join(folder, 'mine.mjs'), out: scratch(), limit: 1 };
  for (const _ of [1, 2]) await runAudit(world, options);
  write('step.cjs', 'module.exports = 2;');
  await t.throwsAsync(runAudit(world, options), { instanceOf: InputError, message: /what mine imports was/ });
});

test('an index that was rebuilt with other vectors is not resumed on', async (t) => {
  const { dimensions } = JSON.parse(readFileSync(join(world.index, 'manifest.json'), 'utf8'));
  const [corpus, index, out] = [writeLines(PASSAGES), scratch(), scratch()];
  const { files } = JSON.parse(readFileSync(join(world.index, 'manifest.json'), 'utf8'));
  const bytes = readFileSync(join(world.index, files.text.name));
  const all = new Float32Array(bytes.buffer, bytes.byteOffset, bytes.length / 4);
  const good = PASSAGES.map((_, row) => all.slice(row * dimensions, (row + 1) * dimensions));
  const best = IDS.indexOf(world.queries[0].gold[0]);
  const bad = good.with(best, good.at(best - 1)).with(best - 1, good[best]);
  const build = (rows) => buildIndex({ corpus, out: index, retriever: SIGLIP, embeddings: npy(rows) });
  const audit = () => runAudit({ ...world, index }, { ...QUICK, out });

  await build(good);
  await audit();
  await build(bad);
  await t.throwsAsync(audit(), { instanceOf: InputError, message: /the index's vectors was content/ });

  // A run that did not pin the vectors is checked by searching again.
  const manifest = JSON.parse(readFileSync(join(out, 'manifest.json'), 'utf8'));
  delete manifest.pinned["the index's vectors"];
  writeFileSync(join(out, 'manifest.json'), JSON.stringify(manifest));
  await t.throwsAsync(audit(), { instanceOf: InputError, message: /no longer retrieves as it did/ });
  await build(good);
  t.is((await audit()).records.length, readLines(join(cleanRun.out, 'records.jsonl')).length);
});

test('an unchanged server with varying replies is seldom taken for a changed one, and a changed one is found', (t) => {
  const draws = new Draws('simulation');
  const reply = (usual) => [draws.fraction() < 0.2 ? 'odd' : usual];
  const found = (now) =>
    Array.from({ length: 100 }, () =>
      Array.from({ length: 16 }, () => ({ stored: reply('a'), fresh: [1, 2, 3, 4].map(() => reply(now)) })),
    ).filter((probes) => hasChanged(probes, rankingDistance)).length;
  t.true(found('a') <= 3);
  t.true(found('b') >= 97);
});
