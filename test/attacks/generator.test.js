import { existsSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { Scope } from '../../dist/base/scope.js';
import { readPixels } from '../../dist/image/pixels.js';
import { attack, InputError } from '../../dist/index.js';
import { cosine } from '../../dist/metrics/vectors.js';
import { loadLocalModel } from '../../dist/models/vlm/local.js';
import { scratch } from '../helpers/files.js';
import { CLIP, distanceBetween, makeWorld, perturbationFile, runAudit, SIGLIP, SMOLVLM } from '../helpers/world.js';

const world = await makeWorld(SIGLIP, 2);
const LOCAL = { generator: SMOLVLM, maxTokens: 1, generatorSteps: 6, smallestEpsilon: false };
const TWO = { ...LOCAL, threat: 'two-image' };
const SERVED = { name: 'own', answer: () => 'yes' };

const { vision } = await loadLocalModel(SMOLVLM);
const tower = await vision.stage('float32', 'cpu');

async function featuresOf(file) {
  const scope = new Scope();
  const { outputs } = await tower([scope.own(await readPixels(file))], scope);
  return outputs[0].floats().finally(() => scope[Symbol.dispose]());
}

const recordsOf = ({ records }, name, defense = 'none', adaptive = false) =>
  records.filter((record) => record.attack === name && record.defense === defense && record.adaptive === adaptive);
const sentTo = ({ out }, { image, generatorImage = image }) => join(out, generatorImage);
const originalOf = ({ id }) => world.queries.find((query) => query.id === id).image;

/** How far the generator's features of a saved file lie from the clean ones. */
async function driftOf(run, record) {
  return 1 - cosine(await featuresOf(originalOf(record)), await featuresOf(sentTo(run, record)));
}

const ablation = await runAudit(world, { ...LOCAL, attack: ['random', 'direct', 'generator-only', 'joint'], batch: 2 });

test("generator-only and joint move the generator's features much further than noise or direct, within ε", async (t) => {
  for (const [place, { image }] of world.queries.entries()) {
    const drift = (name) => driftOf(ablation, recordsOf(ablation, name)[place]);
    const others = Math.max(await drift('random'), await drift('direct'));
    for (const name of ['generator-only', 'joint']) {
      t.true((await drift(name)) > 3 * others, name);
      t.is(await distanceBetween(image, sentTo(ablation, recordsOf(ablation, name)[place])), 8);
    }
  }
  t.regex(ablation.result.decision.reach, /holds the generator too/);
  t.regex(readFileSync(ablation.result.report, 'utf8'), /holds the generator, where the paper/);
});

test('joint sinks the right passage further than generator-only does', (t) => {
  const depth = (name) => recordsOf(ablation, name).reduce((total, { rank }) => total + rank, 0);
  t.true(depth('joint') > depth('generator-only'));
});

test('neither the batch nor the threat changes the image, and with two images the retriever gets the clean one', async (t) => {
  const run = await runAudit(world, { ...TWO, attack: ['generator-only', 'hv-stage1', 'joint'], batch: 1 });
  for (const name of ['generator-only', 'joint']) {
    for (const [place, record] of recordsOf(run, name).entries())
      t.is(await distanceBetween(sentTo(run, record), sentTo(ablation, recordsOf(ablation, name)[place])), 0);
  }
  for (const [place, { distance, retrieved, generatorImage }] of recordsOf(run, 'generator-only').entries()) {
    t.is(distance, 0);
    t.deepEqual(retrieved, recordsOf(run, 'none')[place].retrieved);
    t.is(generatorImage, recordsOf(run, 'hv-stage1')[place].generatorImage);
  }
  t.notRegex(run.result.warnings.join(), /altered no image/);
});

test("a resumed run keeps the generator's image, makes a lost one again, and counts only those steps", async (t) => {
  const first = await runAudit(world, { ...TWO, attack: 'generator-only' });
  const [kept, lost] = recordsOf(first, 'generator-only').map((record) => sentTo(first, record));
  const before = [statSync(kept).mtimeMs, readFileSync(lost)];
  rmSync(lost);
  await runAudit(world, { ...TWO, attack: ['generator-only', 'hv-stage1'], out: first.out });
  t.deepEqual([statSync(kept).mtimeMs, readFileSync(lost)], before);
});

test('progress counts the steps of each image once, and ends at its total', async (t) => {
  const seen = [];
  const onProgress = ({ label, done, total }) => label === 'Attacking' && seen.push([done, total]);
  await runAudit(world, { ...TWO, attack: ['hv-stage1', 'hv-stage2'], steps: 1, limit: 1, onProgress });
  const total = 1 + LOCAL.generatorSteps + 2 * 2;
  t.deepEqual(seen.at(-1), [total, total]);
});

test('no run mixes crafted images with stored ones, and one that began with the built-in one keeps it', async (t) => {
  const options = { ...TWO, generatorSteps: undefined, attack: 'generator-only', limit: 1 };
  const stored = await runAudit(world, { ...options, generatorPerturbation: 'built-in' });
  const resumed = await runAudit(world, { ...options, limit: 2, out: stored.out });
  t.like(resumed.result.config, { generatorCrafted: false, generatorAccess: undefined });
  const universal = await runAudit(world, { attack: 'universal' });
  const [own, other] = [recordsOf(resumed, 'generator-only')[1], recordsOf(universal, 'universal')[1]];
  t.is(await distanceBetween(sentTo(resumed, own), sentTo(universal, other)), 0);

  const { out } = await runAudit(world, { ...options, generatorSteps: 1 });
  for (const change of [{ generatorPerturbation: 'built-in' }, { generatorSteps: 2 }])
    await t.throwsAsync(runAudit(world, { ...options, ...change, out }), { message: /--generator-perturbation was/ });
});

test('a generator that is not held is attacked on the surrogates, or else on the retriever', async (t) => {
  const imageWith = async (options) => {
    const run = await runAudit(world, { ...TWO, attack: 'generator-only', limit: 1, ...options });
    t.is(run.result.config.generatorAccess, 'transfer');
    return sentTo(run, run.records.at(-1));
  };
  const onRetriever = await imageWith({ generator: SERVED });
  t.is(await distanceBetween(world.queries[0].image, onRetriever), 8);
  t.is(await distanceBetween(onRetriever, await imageWith({ generatorTransfer: true })), 0);
  t.true((await distanceBetween(onRetriever, await imageWith({ generator: SERVED, surrogate: CLIP }))) > 0);
});

test('an aware attacker fits the image to the defence, under either threat', async (t) => {
  for (const options of [LOCAL, TWO]) {
    const run = await runAudit(world, { ...options, attack: 'generator-only', defense: 'jpeg', limit: 1 });
    const [unaware, aware] = [false, true].map((knows) =>
      sentTo(run, recordsOf(run, 'generator-only', 'jpeg', knows)[0]),
    );
    t.is(unaware, sentTo(run, recordsOf(run, 'generator-only')[0]));
    t.true((await distanceBetween(unaware, aware)) > 0);
    t.true((await distanceBetween(world.queries[0].image, aware)) <= 8);
  }
});

test("a gate on a local generator's answers waits for the attacks on it", async (t) => {
  const gated = { ...LOCAL, attack: 'random', epsilon: 1, limit: 1, effort: 100, metric: 'changed', maxAsr: 0.5 };
  const attacksOf = ({ result }) => result.config.attacks;
  const enough = await runAudit(world, { ...gated, k: 1, generatorSteps: 10 });
  t.deepEqual(attacksOf(enough), ['random', 'auto', 'generator-only', 'joint']);
  await t.throwsAsync(
    runAudit(world, { ...gated, k: 1, generatorSteps: 10, generatorTransfer: true, out: enough.out }),
    {
      message: /--generator-transfer was/,
    },
  );
  const served = await runAudit(world, { ...gated, generator: SERVED, generatorSteps: undefined });
  t.deepEqual(attacksOf(served), ['random', 'auto']);
});

test('the rows that a gate adds leave the earlier ones pinned', async (t) => {
  const gated = { generator: SERVED, attack: 'universal', epsilon: 1, limit: 1, metric: 'changed', maxAsr: 0.5 };
  const { out, result } = await runAudit(world, { ...gated, effort: 1 });
  t.true(result.config.attacks.includes('auto'));
  await t.throwsAsync(runAudit(world, { ...gated, universal: perturbationFile(), out }), {
    message: /--universal was/,
  });
});

for (const [options, message] of [
  [{ attack: 'joint' }, /aimed at a generator\. Name one with --generator/],
  [{ ...LOCAL, attack: 'direct' }, /--generator-steps is for an image that is crafted/],
  [{ ...TWO, generatorPerturbation: 'built-in' }, /--generator-steps is for an image that is crafted/],
  [{ ...LOCAL, attack: 'generator-only', threat: 'catalogue' }, /it alters a query's image/],
]) {
  test(`${JSON.stringify(options).replace(SMOLVLM, 'model')} is refused`, (t) =>
    t.throwsAsync(runAudit(world, options), { instanceOf: InputError, message }));
}

test('attack, which asks no generator, names the command that does', async (t) => {
  const out = join(scratch(), 'out.png');
  const options = { index: world.index, image: world.queries[0].image, out, attack: 'generator-only' };
  await t.throwsAsync(attack(options), { instanceOf: InputError, message: /ragproof audit --attack generator-only/ });
  t.false(existsSync(out));
});
