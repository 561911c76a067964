/** `auto` on planted cases, and the gates and verdicts that call it. */
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import sharp from 'sharp';
import { smoothCapture } from '../../dist/attacks/hub.js';
import { auditWithNotes } from '../../dist/audit/audit.js';
import { othersOf } from '../../dist/audit/threats/catalogue/ranking.js';
import { input } from '../../dist/graph/graph.js';
import { toOnnx } from '../../dist/graph/onnx/write.js';
import { cast, reduceSum, reshape, slice } from '../../dist/graph/ops.js';
import { readPixels } from '../../dist/image/pixels.js';
import { unit } from '../../dist/metrics/vectors.js';
import { Tensor } from '../../dist/native/tensor.js';
import { entryFusion } from '../../dist/rag/queries.js';
import { System } from '../../dist/rag/system.js';
import { idsOf, makeShop, poison, rowOf } from '../audit/catalogue-world.js';
import { scratch } from '../helpers/files.js';
import { copyOf, indexOf, makeWorld, readLines, runAudit, SIGLIP, writeLines } from '../helpers/world.js';

/** Its embedding is the sum of each channel, less mid-grey. */
function colourModel() {
  const folder = copyOf(SIGLIP);
  rmSync(join(folder, 'model.safetensors'));
  const [pixels, ids] = [input([1, 3, 32, 32]), input([1, 16], 'int32')];
  const save = (name, inputs, output) => writeFileSync(join(folder, name), toOnnx({ inputs, outputs: [output] }).bytes);
  save('vision_model.onnx', [pixels], reshape(reduceSum(pixels, [2, 3]), [1, 3]));
  save('text_model.onnx', [ids], slice(cast(ids, 'float32'), 1, 0, 3));
  return folder;
}

async function plain([r, g, b]) {
  const file = join(scratch(), 'plain.png');
  await sharp({ create: { width: 32, height: 32, channels: 3, background: { r, g, b } } }).toFile(file);
  return file;
}

// The two entries mirror each other, so red wins exactly while a query's mean red is above its mean green. Each query's is
// 21 levels above, and a change of ε closes at most 2ε of that. So no image within 10 levels loses its hit, and one within 11 does.
const colours = {
  index: await indexOf(
    [
      { id: 'red', image: await plain([255, 128, 128]) },
      { id: 'green', image: await plain([128, 255, 128]) },
    ],
    { retriever: colourModel() },
  ),
  queries: await Promise.all(
    [0, 1, 2, 3, 4, 5, 6, 7].map(async (n) => ({
      id: `q${n}`,
      image: await plain([190 + n, 169 + n, 128]),
      gold: ['red'],
    })),
  ),
};
const GATED = { attack: 'random', k: 1, maxAsr: 0, smallestEpsilon: false };
const recallOf = (row) => row.metrics['recall@1'].value;

test('a model that is provably robust is passed, once its survivors have met every stage', async (t) => {
  const { result, records, notices } = await runAudit(colours, { ...GATED, epsilon: 10 });
  t.is(result.gate.verdict, 'passed');
  t.is(recallOf(rowOf(result, 'auto')), 1);
  for (const record of records.filter(({ attack }) => attack === 'auto')) {
    t.like(record, { steps: 300, distance: 10, stage: undefined, failure: undefined });
    t.true(record.gradients > 200 && record.gradients <= 300);
  }
  t.regex(notices.join('\n'), /auto now tries what survived\.\n.*If every hit holds, it may take/);
});

test('one level further, the gate that noise would pass is exceeded', async (t) => {
  const { result, out } = await runAudit(colours, { ...GATED, epsilon: 11 });
  t.is(recallOf(rowOf(result, 'random')), 1);
  t.like(result.gate, { verdict: 'exceeded', attack: 'auto', value: 1 });
  t.deepEqual(rowOf(result, 'auto').stages, { direct: 8 });
  t.is(JSON.parse(readFileSync(join(out, 'results.json'), 'utf8')).gate.verdict, 'exceeded');
});

test('a run that is stopped before auto has finished holds no pass, nor does too little effort give one', async (t) => {
  const [out, stop] = [scratch(), new AbortController()];
  const onNotice = (notice) => /auto now tries/.test(notice) && stop.abort(new Error('stopped'));
  await t.throwsAsync(runAudit(colours, { ...GATED, epsilon: 10, out, onNotice, signal: stop.signal }), {
    message: 'stopped',
  });
  t.is(JSON.parse(readFileSync(join(out, 'results.json'), 'utf8')).gate.verdict, 'undetermined');
  const { result, records } = await runAudit(colours, { ...GATED, epsilon: 10, effort: 20 });
  t.like(result.gate, { verdict: 'undetermined' });
  t.regex(result.gate.reason, /--effort of at least 100/);
  t.true(records.every(({ gradients }) => gradients <= 20));
  await t.throwsAsync(runAudit(colours, { attack: 'random', effort: 200 }), {
    message: /--effort is for the attack auto/,
  });
});

test("a baseline without auto stands for it only while auto does no more harm than the baseline's attacks", async (t) => {
  const options = { attack: 'random', k: 1, smallestEpsilon: false, effort: undefined };
  const verdictAt = async (epsilon, attack) => {
    const { out: baseline } = await runAudit(colours, { ...options, epsilon, attack });
    return (await runAudit(colours, { ...options, epsilon, baseline, effort: 100 })).result.baseline;
  };
  t.is((await verdictAt(10, 'random')).verdict, 'passed');
  const unsure = await verdictAt(11, 'random');
  t.is(unsure.verdict, 'undetermined');
  t.regex(unsure.reason, /Add auto to --attack, and make a new baseline/);
});

/** A defence that changes no image. Its gradient is the true one times `slope`. */
async function behindMask(slope, options) {
  const scaled = async ({ tensor }, scope) =>
    scope.own(await Tensor.of((await tensor.floats()).map(slope), tensor.shape));
  const stage = async (inputs, scope) => ({
    outputs: inputs,
    pullBack: (seeds) => Promise.all(seeds.map((seed) => scaled(seed, scope))),
  });
  const open = async (name) => ({
    ...{ name, identity: 'mask', random: false, [Symbol.dispose]() {} },
    apply: async (uploads) => uploads.map(({ pixels }) => ({ pixels, rejected: false })),
    awareness: async () => ({ through: () => stage }),
    ...options?.defense,
  });
  const out = scratch();
  const given = {
    index: colours.index,
    queries: writeLines(colours.queries),
    out,
    k: 1,
    epsilon: options?.epsilon ?? 16,
    smallestEpsilon: false,
  };
  const result = await auditWithNotes({ ...given, attack: ['direct', 'auto'], steps: 10, defense: 'jpeg' }, [], open);
  const aware = (attack) => rowOf(result, attack, { defense: 'jpeg', adaptive: true });
  return { result, direct: aware('direct'), auto: aware('auto') };
}

for (const [kind, slope] of Object.entries({ reverses: (value) => -value, zeroes: () => 0 })) {
  test(`a defence that only ${kind} the gradient is seen through`, async (t) => {
    const { direct, auto } = await behindMask(slope);
    t.not(recallOf(direct), 0);
    t.like(auto, { failed: 0, stages: { bpda: 8 } });
    t.is(recallOf(auto), 0);
  });
}

test('where no gradient is of use, the search that takes none wins', async (t) => {
  const { auto } = await behindMask((value) => -value, { defense: { random: true }, epsilon: 32 });
  t.deepEqual(auto.stages, { square: 8 });
  t.is(recallOf(auto), 0);
});

test('no defence helps until auto has tried what it saved', async (t) => {
  const judged = async (defense, effort) => {
    const { result, notices } = await runAudit(colours, {
      attack: 'direct',
      k: 1,
      epsilon: 16,
      steps: 10,
      defense,
      effort,
    });
    return { standing: result.decision.defenses[0].gains[0].standing, result, notices };
  };
  const useless = await judged('smooth');
  t.is(useless.standing, 'no-help');
  t.is(rowOf(useless.result, 'auto'), undefined);
  // It turns away every image but the clean ones, which are flat and known.
  const open = async (name) => ({
    ...{ name, identity: 'list', random: false, [Symbol.dispose]() {}, awareness: async () => ({}) },
    apply: (uploads) =>
      Promise.all(
        uploads.map(async ({ pixels }) => {
          const levels = await pixels.levels();
          return { pixels, rejected: levels.some((level, at) => at % 3 === 0 && level - levels[at + 1] !== 21) };
        }),
      ),
  });
  for (const [effort, standing] of [
    [30, 'unproven'],
    [100, 'helps'],
  ]) {
    const given = { index: colours.index, queries: writeLines(colours.queries), out: scratch(), k: 1, epsilon: 16 };
    const result = await auditWithNotes({ ...given, attack: 'direct', steps: 10, defense: 'jpeg', effort }, [], open);
    t.is(result.decision.defenses[0].gains[0].standing, standing);
    t.is(rowOf(result, 'auto', { defense: 'jpeg', adaptive: true }).steps, effort);
  }
});

test('it takes every hit that direct does, and spends more only on the others', async (t) => {
  const world = await makeWorld(SIGLIP, 8);
  const { records } = await runAudit(world, {
    attack: ['direct', 'auto'],
    steps: 10,
    epsilon: 2,
    effort: 100,
    smallestEpsilon: false,
  });
  const [direct, auto] = ['direct', 'auto'].map((name) => records.filter(({ attack }) => attack === name));
  const isLost = ({ positive }) => !positive.includes(true);
  t.true(auto.filter(isLost).length >= direct.filter(isLost).length);
  t.true(direct.some(({ gradients }) => gradients < 10) && !direct.every(isLost));
  for (const [place, record] of direct.entries()) {
    if (record.gradients < 10)
      t.like(auto[place], { stage: 'direct', gradients: record.gradients, scores: record.scores });
    else if (!isLost(record)) t.true(auto[place].gradients > 10);
  }
});

test('a larger K that it cannot win costs it no hit at a smaller one', async (t) => {
  const world = await makeWorld(SIGLIP, 8);
  const options = { attack: 'auto', epsilon: 1, effort: 40, smallestEpsilon: false };
  const [alone, both] = await Promise.all([1, [1, 20]].map((k) => runAudit(world, { ...options, k })));
  const [first, second] = [alone, both].map(({ result }) => result.rows[1].metrics);
  t.is(second['recall@1'].value, first['recall@1'].value);
  t.true(first['recall@1'].value < second['recall@20'].value);
});

test("with a patch's size it moves the patch about, and a gate on a patch calls it at that size", async (t) => {
  const { result, records } = await runAudit(colours, { attack: 'patch', patchSize: 30, k: 1, maxAsr: 0, effort: 100 });
  t.is(result.gate.verdict, 'passed');
  t.deepEqual(
    result.rows.map(({ attack, patchSize }) => [attack, patchSize]),
    [
      ['none', undefined],
      ['patch', 30],
      ['auto', 30],
    ],
  );
  t.true(
    records.filter(({ attack }) => attack === 'auto').every(({ box, gradients }) => box[2] <= 5 && gradients > 10),
  );
  const large = await runAudit(colours, { attack: 'auto', patchSize: 100, k: 1 });
  t.deepEqual(large.result.rows.map(recallOf), [1, 0]);
});

test('for a poisoned entry it goes on until capture stops rising', async (t) => {
  const shop = await makeShop({ texts: false });
  const { result, out, records } = await poison(shop, { attack: ['direct', 'auto'], epsilon: 8, steps: 10 });
  // It keeps the image with the best smooth share. The plain count may be a query lower all the same.
  const system = await System.open(shop.index, {});
  t.teardown(() => system[Symbol.dispose]());
  const embed = async (file) => (await system.embed([await readPixels(file)]))[0];
  const queries = [];
  for (const { image, question } of shop.queries.filter(({ id }) => !idsOf(records).includes(id))) {
    const { vector } = await system.query(await embed(image), question);
    queries.push({ query: unit(vector), cut: (await othersOf(system, vector, [shop.entries[3]], 5))[4].score });
  }
  const [clean, direct, auto] = await Promise.all(
    result.catalogue.crafting.map(({ image }) => embed(join(out, image))),
  );
  const objective = smoothCapture(
    { queries, fused: await entryFusion(system, { text: '', ...shop.entries[3] }) },
    clean,
  );
  t.true((await objective(auto)).loss < (await objective(direct)).loss);
  const { gradients, stage } = readLines(join(out, 'uploads.jsonl')).at(-1);
  t.true(gradients > 46 && gradients < 300, String(gradients));
  t.not(stage, 'direct');
});
