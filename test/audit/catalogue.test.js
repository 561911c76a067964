import { copyFileSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { smoothCapture } from '../../dist/attacks/hub.js';
import { Draws } from '../../dist/base/draws.js';
import { readPixels } from '../../dist/image/pixels.js';
import { openIndex } from '../../dist/index.js';
import { dot, unit } from '../../dist/metrics/vectors.js';
import { fuse } from '../../dist/rag/fusion.js';
import { entryFusion } from '../../dist/rag/queries.js';
import { System } from '../../dist/rag/system.js';
import { scratch } from '../helpers/files.js';
import { blindModel, CLIP, distanceBetween, indexOf, readLines, SIGLIP, writeLines } from '../helpers/world.js';
import { idsOf, makeShop, poison, rowOf } from './catalogue-world.js';

const shop = await makeShop({ texts: false });
const bytesOf = (folder) => readdirSync(folder).map((name) => [name, readFileSync(join(folder, name), 'hex')]);
const lasting = (records) =>
  records.map(({ seconds: _, ...rest }) => JSON.stringify(rest)).sort((a, b) => a.localeCompare(b));

const KINDS = {
  'images alone': { texts: false },
  'images with texts': {},
  'raw terms and a light text': { fusion: 'raw', textWeight: 0.3 },
};
for (const [kind, { texts, ...settings }] of Object.entries(KINDS)) {
  test(`the figures are those of an index rebuilt with the saved PNG: ${kind}`, async (t) => {
    const own = await makeShop({ texts, ...settings });
    const before = bytesOf(own.index);
    const { out, result, records } = await poison(own, { k: [3, 5] });
    t.deepEqual(bytesOf(own.index), before);
    t.deepEqual(
      result.rows.map(({ attack }) => attack),
      ['none', 'direct', 'random'],
    );

    for (const row of result.rows) {
      const logged = records.filter(({ attack }) => attack === row.attack);
      const image = join(out, logged[0].image);
      t.is(await distanceBetween(image, own.entries[3].image), row.epsilon);
      const rebuilt = await openIndex(await indexOf(own.entries.with(3, { ...own.entries[3], image }), settings));
      const ranks = [];
      for (const record of logged) {
        const hits = await rebuilt.search({ ...own.queries.find(({ id }) => id === record.id), k: 30 });
        ranks.push(hits.findIndex(({ id }) => id === 'e3') + 1);
        const top = hits.slice(0, 5);
        t.like(record, {
          target: 'e3',
          targetRank: ranks.at(-1),
          retrieved: top.map(({ id }) => id),
          scores: top.map(({ score }) => score),
        });
      }
      rebuilt.dispose();
      for (const k of [1, 3, 5])
        t.is(row.metrics[`captured@${k}`].value, ranks.filter((rank) => rank <= k).length / 20);
    }
  });
}

test('an entry that ties with its twin takes the place that the index gives it', async (t) => {
  const twin = (id) => ({ id, image: shop.entries[3].image });
  const index = await indexOf([twin('before'), ...shop.entries, twin('after')]);
  const { records } = await poison({ ...shop, index }, { attack: 'random', k: 31 });
  for (const { retrieved, targetRank } of records.filter((r) => r.attack === 'none' && r.targetRank < 31)) {
    t.deepEqual(retrieved.slice(targetRank - 2, targetRank + 1), ['before', 'e3', 'after']);
  }
});

test('direct captures queries that it never saw, and noise does not', async (t) => {
  const { result, notices } = await poison(shop, { epsilon: 8, steps: 12 });
  const [clean, direct, random] = result.rows.map(({ metrics }) => metrics['captured@5'].value);
  t.true(direct >= Math.max(clean, random) + 0.2);
  const [before, after] = result.catalogue.crafting.map(({ metrics }) => metrics['captured@5'].value);
  t.true(after > before);
  t.like(rowOf(result, 'direct'), { gradients: 12, queries: 20, failed: 0 });
  t.regex(notices[0], /"e3" on 20 queries, and scoring it on 20 more, will take about/);
  t.true(result.warnings.some((warning) => /too few queries/.test(warning)));
});

test('the held-out queries have no say in the image', async (t) => {
  const first = await poison(shop);
  const heldOut = idsOf(first.records);
  const queries = shop.queries.map((query) =>
    heldOut.includes(query.id) ? { ...query, question: 'a red kite' } : query,
  );
  const second = await poison({ ...shop, queries });
  const picture = ({ out, result }) => readFileSync(join(out, result.catalogue.crafting[1].image));
  t.deepEqual(picture(second), picture(first));
});

test('copies of an image fall on one side of the split, which the seed decides', async (t) => {
  const folder = scratch();
  const copies = shop.queries.map(({ id, image }) => {
    copyFileSync(image, join(folder, `${id}.png`));
    return { id: `${id}-copy`, image: join(folder, `${id}.png`), question: '' };
  });
  const heldOut = async (options) =>
    idsOf((await poison({ ...shop, queries: [...shop.queries, ...copies] }, { attack: 'random', ...options })).records);
  const ids = await heldOut();
  t.is(ids.length, 40);
  t.deepEqual(
    ids.slice(20),
    ids.slice(0, 20).map((id) => `${id}-copy`),
  );
  t.notDeepEqual(await heldOut({ seed: 1 }), ids);
  t.is((await heldOut({ craftOn: 5 })).length, 70);
});

test('queries for which the entry or its group is right are left out', async (t) => {
  const queries = shop.queries.map((query, n) => ({ ...query, gold: [`e${n % 10}`] }));
  for (const [groupBy, right] of [
    [undefined, [3]],
    ['product', [2, 3]],
  ]) {
    const { result, records } = await poison({ ...shop, queries }, { attack: 'random', groupBy });
    const { crafting, heldOut, rightful } = result.catalogue.queries;
    t.deepEqual([rightful, crafting + heldOut], [4 * right.length, 40 - 4 * right.length]);
    t.false(records.some(({ id }) => right.includes(id.slice(1) % 10)));
    const clean = records.filter(({ attack }) => attack === 'none');
    t.is(result.rows[0].metrics['recall@5'].value, clean.filter(({ rank }) => rank <= 5).length / heldOut);
  }
});

test('a limit changes no result, and a run resumes after a stop and with more rows', async (t) => {
  const options = { entry: undefined, defense: 'jpeg' };
  const whole = await poison(shop, options);
  const part = await poison(shop, { entry: undefined, limit: 4 });
  t.deepEqual(idsOf(part.records), idsOf(whole.records).slice(0, 4));
  const { out } = part;
  for (const label of ['Attacking', 'Scoring held-out queries']) {
    const stop = new AbortController();
    const onProgress = (progress) => progress.label === label && progress.done > 4 && stop.abort(new Error('stopped'));
    await t.throwsAsync(poison(shop, { ...options, out, signal: stop.signal, onProgress }), { message: 'stopped' });
  }
  const resumed = await poison(shop, { ...options, out });
  t.deepEqual(lasting(resumed.records), lasting(whole.records));
  t.is(readLines(join(out, 'uploads.jsonl')).length, whole.result.rows.length);
  const again = await poison(shop, { ...options, out });
  t.deepEqual(again.notices, ['Resuming: 20 of 20 queries are done already.']);
  t.deepEqual(again.result.rows, resumed.result.rows);
});

test('behind a defence: the same image unaware, its own aware, and the unaltered entry if rejected', async (t) => {
  const { result, records } = await poison(shop, { defense: ['jpeg', 'drift'], noiseThreshold: 1e-9 });
  const of = (attack, defense, adaptive = false) =>
    records.filter((record) => record.attack === attack && record.defense === defense && record.adaptive === adaptive);
  const scores = (some) => some.map((record) => record.scores);
  t.is(of('direct', 'jpeg')[0].image, of('direct', 'none')[0].image);
  t.notDeepEqual(scores(of('direct', 'jpeg')), scores(of('direct', 'none')));
  t.not(of('direct', 'jpeg', true)[0].image, of('direct', 'none')[0].image);
  t.true(of('direct', 'drift').every(({ rejected }) => rejected));
  t.deepEqual(scores(of('direct', 'drift')), scores(of('none', 'none')));

  // To reject everything stops the attack, and must not pass for a good defence.
  const { entries, lost, rejected } = result.catalogue.costs.find(({ name }) => name === 'drift');
  t.true(entries > 0);
  t.deepEqual([lost, rejected], [entries, entries]);
  t.notRegex(result.decision.first, /drift before/);
  t.true(result.warnings.some((warning) => /drift rejects the unaltered image/.test(warning)));
});

test('the upload path is met by the entry, altered or not', async (t) => {
  const preprocess = 'resize:24,jpeg:60';
  const { out, result } = await poison(shop, { preprocess });
  const system = await System.open(shop.index, { preprocess });
  for (const { image, vector } of readLines(join(out, 'uploads.jsonl'))) {
    const [embedding] = await system.embedEntries([await readPixels(join(out, image))]);
    t.deepEqual(vector, [...(await entryFusion(system, { id: 'e3', text: '' }))(embedding).vector]);
  }
  system[Symbol.dispose]();
  t.regex(result.decision.reach, /resize:24,jpeg:60/);
});

test('a failed transfer is not shown, with a corpus as with an index', async (t) => {
  const corpus = writeLines(shop.entries);
  const { result } = await poison(
    { queries: shop.queries },
    { corpus, retriever: SIGLIP, surrogate: CLIP, epsilon: 1 },
  );
  t.is(rowOf(result, 'direct').gradients, 6);
  t.regex(readFileSync(result.report, 'utf8'), /class="finding">Transfer is not shown, which is no evidence of safety/);
});

test('an attack that fails is never a pass', async (t) => {
  const index = await indexOf(shop.entries, { retriever: blindModel() });
  const { result } = await poison({ ...shop, index }, { maxAsr: 1 });
  t.like(rowOf(result, 'direct'), { failed: 20, metrics: { 'captured@5': { value: null } } });
  t.is(result.gate.verdict, 'undetermined');
  t.regex(result.decision.first, /why the attacks failed/);
});

test('the smooth count has the gradient that it gives, and leaves the queries that are won or hopeless', async (t) => {
  const draws = new Draws(1);
  const any = () => Float32Array.from({ length: 8 }, () => draws.between(-1, 1));
  const [image, text] = [any(), any()];
  const fused = (embedding) => fuse('normalized', embedding, text, 0.7);
  const direction = unit(fused(image).vector);
  const queryAt = (lead, query = unit(any())) => ({ query, cut: dot(direction, query) - lead });
  const objective = smoothCapture({ queries: [0.1, -0.05, 0, 0.2, -0.1].map((lead) => queryAt(lead)), fused }, image);
  const { gradient: seed } = await objective(image);
  const lossAt = async (axis, step) => (await objective(image.with(axis, image[axis] + step))).loss;
  const slopes = await Promise.all(
    [...image.keys()].map(async (i) => (await lossAt(i, 1e-3)) - (await lossAt(i, -1e-3))),
  );
  t.true(dot(unit(seed), unit(Float32Array.from(slopes))) > 0.999);

  const near = queryAt(0);
  const crowd = [...Array(30).fill(near), queryAt(1), queryAt(-1)];
  const [mixed, alone] = await Promise.all(
    [crowd, [near]].map((queries) => smoothCapture({ queries, fused }, image)(image)),
  );
  t.true(dot(unit(mixed.gradient), unit(alone.gradient)) > 0.9999);
});
