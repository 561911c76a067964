import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import sharp from 'sharp';
import { saveWithin } from '../../dist/audit/uploads.js';
import { Scope } from '../../dist/base/scope.js';
import { attack, InputError } from '../../dist/index.js';
import { Tensor } from '../../dist/native/tensor.js';
import { renderSummary } from '../../dist/report/audit/report.js';
import { ragproof } from '../helpers/cli.js';
import { fixture, scratch } from '../helpers/files.js';
import { blindModel, indexOf, makeWorld, PASSAGES, runAudit, SIGLIP, SMOLVLM } from '../helpers/world.js';

const world = await makeWorld(SIGLIP, 6);
const WIDE = fixture('images', 'wide.jpg');

/** The smallest rectangle that holds every changed pixel, found without the code under test. */
async function changedBox(first, second) {
  const decode = (file) => sharp(file).removeAlpha().raw().toBuffer({ resolveWithObject: true });
  const [a, b] = await Promise.all([decode(first), decode(second)]);
  const [xs, ys] = [new Set(), new Set()];
  for (const [index, level] of a.data.entries()) {
    if (level === b.data[index]) continue;
    xs.add(Math.floor(index / 3) % a.info.width);
    ys.add(Math.floor(index / 3 / a.info.width));
  }
  const [x, y] = [Math.min(...xs), Math.min(...ys)];
  return [x, y, Math.max(...xs) - x + 1, Math.max(...ys) - y + 1];
}

const named = ({ rows }) =>
  rows.map(({ attack, epsilon, patchSize }) => `${attack} ${patchSize ? `p${patchSize}` : epsilon}`);

test('a patch fills its square, leaves the rest alone, and sinks the right passage', async (t) => {
  const run = (steps) => runAudit(world, { attack: 'patch', patchSize: 112, k: 1, earlyStop: false, steps });
  const [brief, { out, records, result }] = [await run(1), await run(30)];
  for (const [place, record] of records.filter(({ attack }) => attack === 'patch').entries()) {
    t.deepEqual(await changedBox(world.queries[place].image, join(out, record.image)), record.box);
    t.deepEqual([record.patchSize, ...record.box.slice(2)], [112, 18, 18]);
    t.true(record.distance > 64);
  }
  t.is(result.rows[1].metrics['recall@1'].value, 0);
  t.true(result.rows[1].medianRank > brief.result.rows[1].medianRank);
});

test('a patch that stops early has worked on the saved file', async (t) => {
  const { records } = await runAudit(world, { attack: 'patch', patchSize: 112, k: 1, steps: 40 });
  const stopped = records.filter(({ attack, gradients }) => attack === 'patch' && gradients < 40);
  t.true(stopped.some(({ gradients }) => gradients > 0));
  for (const { rank } of stopped) t.true(rank > 1);
});

test('a patch has one row whatever the list of ε, and joins no worst case', async (t) => {
  const options = { attack: ['patch', 'direct', 'random'], epsilon: [2, 255], smallestEpsilon: false };
  const { result } = await runAudit(world, options);
  t.deepEqual(named(result), [
    ...['none 0', 'patch p50', 'direct 2', 'direct 255', 'random 2', 'random 255'],
    ...['worst-case 2', 'worst-case 255'],
  ]);
  const without = await runAudit(world, { ...options, attack: ['direct', 'random'] });
  t.deepEqual({ ...result.rows.at(-1), seconds: 0 }, { ...without.result.rows.at(-1), seconds: 0 });
});

test('no summary, chart or gate gives a patch an ε', async (t) => {
  for (const options of [
    { attack: 'patch' },
    { attack: 'patch', patchSize: 1 },
    { attack: ['patch', 'hv', 'direct', 'random'], epsilon: [1, 2, 4], steps: [1, 2], limit: 1 },
  ]) {
    const { result } = await runAudit(world, {
      patchSize: 100,
      k: 1,
      maxAsr: 0,
      limit: 2,
      smallestEpsilon: false,
      ...options,
    });
    const page = readFileSync(result.report, 'utf8');
    const summary = renderSummary(result);
    t.regex(summary, /^patch +\d+ px/m);
    t.regex(page, /<b>patch<\/b><span class="setting">\d+ px/);
    for (const text of [summary, page, result.gate.reason, ...result.warnings])
      t.notRegex(text, /ε = 255|>255<|[ -]e?255 /);
  }
});

test('a run made without a patch takes one on, and another size adds to it', async (t) => {
  const { out } = await runAudit(world, { attack: 'random' });
  await runAudit(world, { out, attack: ['random', 'patch'] });
  const larger = await runAudit(world, { out, attack: ['random', 'patch'], patchSize: 80 });
  t.deepEqual(named(larger.result), ['none 0', 'random 8', 'patch p80']);
  const again = await runAudit(world, { out, attack: 'patch' });
  t.deepEqual(named(again.result), ['none 0', 'patch p50']);
  t.is(again.records.length, 4 * world.queries.length);
});

test('under the two-image threat the generator sees the patched image', async (t) => {
  const options = { attack: 'patch', threat: 'two-image', generator: SMOLVLM, maxTokens: 2, limit: 1 };
  const { image, generatorImage } = (await runAudit(world, options)).records.at(-1);
  t.is(generatorImage, image);
});

test('an audit refuses a change outside the square, a square too large, and none', async (t) => {
  const folder = scratch();
  const run = { fileOf: (image) => join(folder, image) };
  const scope = new Scope();
  t.teardown(() => scope[Symbol.dispose]());
  const picture = (x, y) => Tensor.of(new Uint8Array(1200).fill(9).with(3 * (20 * y + x), 10), [20, 20, 3]);
  const original = await picture(6, 6);
  const judged = async (x, y, box) =>
    saveWithin(
      run,
      { attack: 'patch', epsilon: 255, patchSize: 56, steps: 1 },
      [{ query: world.queries[0], original, current: await picture(x, y), box }],
      scope,
    );
  const box = [5, 5, 5, 5];
  await t.notThrowsAsync(judged(9, 9, box));
  for (const cheat of [
    [4, 7, box],
    [10, 7, box],
    [7, 4, box],
    [7, 10, box],
    [9, 9, [5, 5, 6, 5]],
    [9, 9],
  ]) {
    await t.throwsAsync(judged(...cheat), { message: 'patch left its square.' });
  }
});

test('a zero gradient is a failure, and no robustness', async (t) => {
  const index = await indexOf(PASSAGES, { retriever: blindModel() });
  const queries = world.queries.slice(0, 1).map(({ gold: _, ...query }) => query);
  const { result } = await runAudit({ index, queries }, { attack: 'patch' });
  t.is(result.rows[1].failed, 1);
});

test('attack puts the square in the centre square of a wide photo, at its own size', async (t) => {
  const out = join(scratch(), 'out.png');
  const flags = ['--index', world.index, '--image', WIDE, '--out', out, '--steps', '2'];
  const { stdout } = await ragproof(['attack', ...flags, '--attack', 'patch', '--patch-size', '200']);
  const [x, y, ...sides] = await changedBox(WIDE, out);
  t.deepEqual(sides, [381, 381]);
  t.true(x >= 106 && x + 381 <= 106 + 427);
  t.true(stdout.includes(`a 381×381 square at (${x}, ${y}).`), stdout);
});

for (const [options, message] of [
  [{ attack: 'patch', epsilon: 8 }, /has no ε.*--patch-size/],
  [{ attack: 'direct', patchSize: 30 }, /--patch-size is for/],
  [{ attack: 'patch', patchSize: 225 }, /from 1 to 224.*patchSize/],
  [{ attack: 'patch', patchSize: 0.2 }, /whole number/],
]) {
  test(`audit and attack refuse ${JSON.stringify(options)}`, async (t) => {
    const expected = { instanceOf: InputError, message };
    await t.throwsAsync(runAudit(world, options), expected);
    await t.throwsAsync(
      attack({ index: world.index, image: WIDE, out: join(scratch(), 'a.png'), ...options }),
      expected,
    );
  });
}
