import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import sharp from 'sharp';
import { auditWithNotes } from '../../dist/audit/audit.js';
import { awareChecks, isClearlyWeaker } from '../../dist/audit/checks.js';
import { openDefense } from '../../dist/defenses/registry.js';
import { readPixels } from '../../dist/image/pixels.js';
import { attack, InputError } from '../../dist/index.js';
import { Tensor } from '../../dist/native/tensor.js';
import { serveEndpoint } from '../helpers/endpoint-server.js';
import { scratch } from '../helpers/files.js';
import { makeWorld, readLines, runAudit, SIGLIP, search, writeLines } from '../helpers/world.js';

const world = await makeWorld(SIGLIP, 6);
const BASE = { attack: 'direct', epsilon: 32, steps: 8, k: 1, smallestEpsilon: false };
const originals = new Map();
for (const { image } of world.queries) {
  const pixels = await readPixels(image);
  originals.set(String(pixels.shape), await pixels.levels());
}

/** Each image of the world has a size of its own, so a fake can tell what was changed. */
async function changeOf(pixels) {
  const original = originals.get(String(pixels.shape));
  return Float32Array.from(await pixels.levels(), (level, place) => level - original[place]);
}
const powerOf = (change) => change.reduce((total, value) => total + value * value, 0) / change.length;

/** Rejects a mean squared change from `threshold` on. Its gradient is a million times the attack's, or more. */
function powerDetector(threshold) {
  const stage = async (inputs, scope) => {
    const changes = await Promise.all(inputs.map(changeOf));
    const made = async (values, shape) => scope.own(await Tensor.of(values, shape));
    const gradientOf = (item) => changes[item].map((value) => 1e6 * value);
    return {
      outputs: await Promise.all(changes.map((change) => made(Float32Array.of(powerOf(change))))),
      pullBack: (seeds) => Promise.all(seeds.map(({ item }) => made(gradientOf(item), inputs[item].shape))),
    };
  };
  return {
    apply: (uploads) =>
      Promise.all(
        uploads.map(async ({ pixels }) => {
          const score = powerOf(await changeOf(pixels));
          return { pixels, score, rejected: score >= threshold };
        }),
      ),
    awareness: async () => ({ detector: { stage, threshold, scale: threshold / 2 } }),
  };
}

/** Audits behind a fake that stands in for `jpeg`. */
async function behind(fake, options = {}) {
  const out = options.out ?? scratch();
  const open = async (name) => ({ name, identity: 'fake', random: false, [Symbol.dispose]() {}, ...fake });
  const given = { ...BASE, index: world.index, queries: writeLines(world.queries), defense: 'jpeg', ...options, out };
  const result = await auditWithNotes(given, [], open);
  return { out, result, records: readLines(join(out, 'records.jsonl')) };
}

const rowOf = ({ result }, name, defense, adaptive = false) =>
  result.rows.find((row) => row.attack === name && row.defense === defense && row.adaptive === adaptive);

test('a defence added to a finished run does only the new work, on the images that are there', async (t) => {
  const options = { ...BASE, attack: ['direct', 'random'] };
  const first = await runAudit(world, options);
  const second = await runAudit(world, { ...options, out: first.out, defense: ['jpeg:30', 'jpeg:30'] });
  t.deepEqual(second.records.slice(0, first.records.length), first.records);
  t.deepEqual(second.result.rows.slice(0, 4), first.result.rows);
  t.deepEqual(
    second.result.rows.slice(4).map((row) => `${row.attack} ${row.defense} ${row.adaptive}`),
    ['none false', 'direct false', 'random false', 'direct true', 'worst-case false', 'worst-case true'].map((row) =>
      row.replace(' ', ' jpeg:30 '),
    ),
  );
  t.true(second.result.defenses[0].milliseconds > 0);

  const defense = await openDefense('jpeg:30', {});
  for (const record of second.records.slice(first.records.length)) {
    t.regex(record.image, /^[\w/.-]+$/);
    t.is(
      first.records.some(({ image }) => image === record.image),
      !record.adaptive,
    );
    if (record.id !== 'q1') continue;
    const [{ pixels }] = await defense.apply([{ pixels: await readPixels(join(first.out, record.image)) }], {
      own: (tensor) => tensor,
    });
    const [height, width] = pixels.shape;
    const image = await sharp(await pixels.levels(), { raw: { width, height, channels: 3 } })
      .png()
      .toBuffer();
    const [best] = await search(world.index, { image, question: world.queries[1].question });
    t.true(best.id === record.retrieved[0] && Math.abs(best.score - record.scores[0]) < 1e-5);
  }

  rmSync(join(first.out, first.records.at(-1).image));
  await t.throwsAsync(runAudit(world, { ...options, out: first.out, defense: 'smooth' }), {
    instanceOf: InputError,
    message: /is missing/,
  });
});

test('a detector blocks the unaware attack, and the aware one stays under it', async (t) => {
  const run = await behind(powerDetector(100), { steps: 20, maxAsr: 0.3 });
  const [unaware, aware] = [false, true].map((adaptive) => rowOf(run, 'direct', 'jpeg', adaptive).metrics);
  t.is(unaware.rejected.value, 1);
  t.is(unaware['recall@1'].asr, 0);
  t.is(aware.rejected.value, 0);
  t.true(aware['recall@1'].asr >= 0.5);
  t.like(run.result.gate, { verdict: 'exceeded', defense: 'jpeg', adaptive: true });
});

test('every gradient attack ends on an image that the detector passes', async (t) => {
  const custom = {
    name: 'own',
    objective:
      ({ clean }) =>
      () => ({ loss: 0, gradient: clean.toReversed() }),
  };
  const attacks = ['hv', 'lmm', 'direct-targeted', custom];
  const { records } = await behind(powerDetector(4), { attack: attacks, steps: 6, limit: 2 });
  const aware = records.filter(({ adaptive }) => adaptive);
  t.is(aware.length, 8);
  t.true(aware.every(({ rejected, failure }) => rejected === false && !failure));
  t.true(aware.every(({ attack, distance }) => attack === 'direct-targeted' || distance > 0));
});

test('an aware patch stays in its square, behind a filter', async (t) => {
  const options = { attack: 'patch', patchSize: 100, steps: 3, earlyStop: false, defense: 'smooth', limit: 2 };
  const { records } = await runAudit(world, options);
  t.is(records.filter(({ adaptive, box, gradients }) => adaptive && box && gradients === 3).length, 2);
});

test('rejecting every upload is a cost that fails the gate, and the generator is not asked', async (t) => {
  const server = await serveEndpoint(t, () => 'yes');
  const queries = writeLines(world.queries.map((query) => ({ ...query, answers: ['yes'] })));
  const options = { queries, generator: server.url, generatorModel: 'm', relevance: 'gold', adaptive: false };
  const { out, records } = await behind({}, { ...options, defense: 'none' });
  // Resuming sends each logged image again.
  const asked = server.requests.length + records.length;
  const run = await behind(powerDetector(0), { ...options, out, maxAsr: 0.5 });
  t.is(server.requests.length, asked);
  t.like(rowOf(run, 'none', 'jpeg'), {
    undetermined: 0,
    metrics: { 'recall@1': { value: 0, asr: 1 }, em: { value: 0 }, rejected: { value: 1 } },
  });
  t.like(rowOf(run, 'direct', 'jpeg').metrics, { 'recall@1': { asr: 0 }, em: { value: 1 } });
  t.regex(run.result.gate.reason, /the clean images behind jpeg, above/);
  const { gate } = (
    await behind(powerDetector(0), { attack: 'direct-targeted', adaptive: false, metric: 'target@1', maxAsr: 0.5 })
  ).result;
  t.like(gate, { verdict: 'undetermined', value: 0 });
  t.regex(gate.reason, /jpeg rejects 100.0% of the clean images/);
});

test('the generator is shown both defended images', async (t) => {
  const server = await serveEndpoint(t, () => 'yes');
  const options = { generator: server.url, generatorModel: 'm', threat: 'two-image', adaptive: false, limit: 1 };
  const { out, records } = await behind({}, { ...options, defense: 'none' });
  const asked = server.requests.length + records.length;
  const seen = [];
  const grey = async ({ pixels }) => {
    seen.push(String(await pixels.levels()));
    return { pixels: await Tensor.of((await pixels.levels()).fill(77), pixels.shape), rejected: false };
  };
  await behind({ apply: (uploads) => Promise.all(uploads.map(grey)) }, { ...options, out });
  t.is(new Set(seen).size, 3);
  t.true(server.requests.length > asked);
  t.true(server.requests.slice(asked).every(({ pictures }) => pictures[0].data.every((level) => level === 77)));
});

test('the gate judges the defences that were named, and does not pass on unaware figures alone', async (t) => {
  const options = { adaptive: false, maxAsr: 0.1 };
  const { out, result } = await behind(powerDetector(1), options);
  t.like(result.gate, { verdict: 'undetermined', defense: 'jpeg', adaptive: false });
  t.regex(result.gate.reason, /No attacker knew of jpeg/);
  t.regex(result.warnings.join(), /^No attacker knew of jpeg[^,]*,[^,]*$/);
  const both = await behind(powerDetector(1), { ...options, out, defense: ['none', 'jpeg'] });
  t.like(both.result.gate, { verdict: 'exceeded', defense: 'none' });
  await t.throwsAsync(behind({ ...powerDetector(1), identity: 'other' }, { out }), { message: /the defence jpeg was/ });
});

test('a random defence gives the same images and scores whatever the batch', async (t) => {
  const options = { ...BASE, defense: 'rescale', samples: 2, steps: 3, limit: 3 };
  const made = async (more) => {
    const { out, records } = await runAudit(world, { ...options, ...more });
    const defended = records.filter(({ defense }) => defense === 'rescale');
    return defended.map(({ image, scores }) => `${image} ${scores} ${readFileSync(join(out, image), 'hex')}`).sort();
  };
  const alone = await made({ batch: 1 });
  t.deepEqual(await made({ batch: 3 }), alone);
  t.notDeepEqual(await made({ batch: 3, samples: 3 }), alone);
});

test('an aware attack that is clearly the weaker puts the evaluation in doubt', (t) => {
  const verdicts = [
    [0, 1, 4],
    [0, 2, 6],
    [0, 3, 50],
    [4, 6, 50],
    [3, 0, 4],
  ].map((tally) => isClearlyWeaker(...tally));
  t.deepEqual(verdicts, [false, true, true, false, false]);
  const trials = [false, true].map((adaptive) => ({ attack: 'hv', epsilon: 8, steps: 5, defense: 'jpeg', adaptive }));
  const checked = (...hits) =>
    awareChecks(
      world.queries.map((query) => ({
        query: { ...query, answers: [] },
        clean: { retrieved: [] },
        attacked: hits.map((hit) => ({ positive: [hit] })),
      })),
      trials,
      1,
    );
  t.regex(checked(false, true)[0], /evaluation is at fault: hv \(aware of jpeg\).*than the unaware attack/);
  t.deepEqual(checked(true, false), []);
});

test('one image is attacked behind one defence', async (t) => {
  const { image } = world.queries[0];
  const options = { index: world.index, image, out: join(scratch(), 'a.png'), attack: 'lmm', steps: 2 };
  t.deepEqual((await attack({ ...options, defense: 'jpeg' })).defense, {
    name: 'jpeg',
    adaptive: true,
    rejected: false,
  });
  for (const [wrong, message] of [
    [{ defense: ['jpeg', 'smooth'] }, /one defence/],
    [{ adaptive: true }, /Name one with --defense/],
    [{ defense: 'jpeg', adaptive: false, samples: 2 }, /--samples is for/],
    [{ defense: 'jpeg', noiseThreshold: 0.1 }, /is for the defence drift/],
  ]) {
    await t.throwsAsync(attack({ ...options, ...wrong }), { instanceOf: InputError, message });
  }
});
