import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import sharp from 'sharp';
import { InputError, openIndex } from '../../dist/index.js';
import { assertClose, mean } from '../helpers/algebra.js';
import { scratch } from '../helpers/files.js';
import { makeWorld, PASSAGES, runAudit, SIGLIP, writeLines } from '../helpers/world.js';

const world = await makeWorld();
world.queries[7].gold = PASSAGES.slice(0, 6).map(({ id }) => id);
const GRID = { epsilon: [16, 2], steps: [1, 3], k: [5, 1], smallestEpsilon: false };
const grid = await runAudit(world, GRID);
const queryOf = ({ id }) => world.queries.find((query) => query.id === id);

/** Computes every figure again from the retrieved ids. `truthOf(record, k)` gives the right ones. */
function assertFigures(t, { result, records }, truthOf) {
  const recordsOf = (row) =>
    records.filter((record) => ['attack', 'epsilon', 'steps'].every((key) => record[key] === row[key]));
  const measures = { recall: (right) => Math.min(right, 1), precision: (right, k) => right / k };
  for (const row of result.rows.filter(({ attack }) => attack !== 'worst-case')) {
    t.is(recordsOf(row).length, row.queries);
    assertClose(t, row.gradients, mean(recordsOf(row).map(({ gradients }) => gradients)));
    assertClose(t, row.seconds, row.queries * mean(recordsOf(row).map(({ seconds }) => seconds)));
    for (const k of result.ks) {
      const right = (record) => record.retrieved.slice(0, k).filter((id) => truthOf(record, k).includes(id)).length;
      for (const [name, measure] of Object.entries(measures)) {
        const [clean, attacked] = [result.rows[0], row].map((each) =>
          mean(recordsOf(each).map((record) => measure(right(record), k))),
        );
        const { value, low, high, asr } = row.metrics[`${name}@${k}`];
        assertClose(t, value, attacked, 1e-12);
        t.true(low >= 0 && low <= value && value <= high && high <= 1);
        if (row.attack === 'none' || clean === 0) t.is(asr, null);
        else assertClose(t, asr, (clean - attacked) / clean, 1e-12);
      }
    }
  }
}

test('results.json is the result, with a row for each attack, ε and step count', (t) => {
  const stored = JSON.parse(readFileSync(join(grid.out, 'results.json'), 'utf8'));
  t.deepEqual(stored, JSON.parse(JSON.stringify(grid.result)));
  t.like(stored, {
    formatVersion: 1,
    config: { retriever: SIGLIP, generator: 'none', questionWeight: 0.1, k: [1, 5] },
  });
  t.is(
    stored.rows.map(({ attack, epsilon, steps }) => `${attack} ${epsilon} ${steps}`).join(', '),
    'none 0 0, hv 2 1, hv 2 3, hv 16 1, hv 16 3, direct 2 1, direct 2 3, direct 16 1, direct 16 3, random 2 0, random 16 0, worst-case 2 3, worst-case 16 3',
  );
  for (const row of stored.rows) {
    t.like(row, { defense: 'none', adaptive: false, queries: 8, failed: 0 });
    t.deepEqual(Object.keys(row.metrics), ['recall@1', 'precision@1', 'recall@5', 'precision@5']);
  }
});

test('records.jsonl has a record and an image of its own for each query and row', (t) => {
  t.is(new Set(grid.records.map(({ image }) => image)).size, 8 * 11);
  t.is(grid.records.length, 8 * 11);
  for (const record of grid.records) {
    t.like(record, { id: queryOf(record).id, defense: 'none', adaptive: false, answer: null });
    t.true(Number.isInteger(record.gradients) && record.gradients <= 2 * record.steps);
    t.regex(record.image, /^images\/.*\.png$/);
    t.true(existsSync(join(grid.out, record.image)));
  }
});

test('every figure follows from the records', (t) => {
  assertFigures(t, grid, (record) => queryOf(record).gold);
  t.true(grid.result.rows.some(({ metrics }) => metrics['recall@1'].asr > 0));
});

test('worst-case takes, for each query, the most harm that any attack did at that ε', (t) => {
  for (const row of grid.result.rows.filter(({ attack }) => attack === 'worst-case')) {
    const survives = ({ id }, k) =>
      grid.records.every((record) => record.id !== id || record.epsilon !== row.epsilon || record.rank <= k);
    for (const k of [1, 5]) {
      t.is(row.metrics[`recall@${k}`].value, mean(world.queries.map((query) => Number(survives(query, k)))));
    }
  }
});

test('random goes on to larger ε, for scale, and no verdict rests on that', async (t) => {
  const { result, notices } = await runAudit(world, {
    attack: 'random',
    epsilon: 1,
    randomEpsilon: [64, 255],
    k: 1,
    maxAsr: 0.2,
  });
  t.deepEqual(
    result.rows.slice(0, 4).map(({ epsilon, beyondBudget }) => [epsilon, beyondBudget]),
    [
      [0, undefined],
      [1, undefined],
      [64, true],
      [255, true],
    ],
  );
  t.true(result.rows[3].metrics['recall@1'].asr > 0.2);
  // The gate calls auto only where it would otherwise pass.
  t.regex(notices.join('\n'), /auto now tries what survived/);
  t.like(result.gate, { attack: 'auto', epsilon: 1 });
});

test('the time that it will take is said first', (t) => {
  t.regex(grid.notices[0], /^Attacking 8 queries will take about \d/);
});

test('the scores are those of the saved PNG, decoded', async (t) => {
  const index = await openIndex(world.index);
  t.teardown(index.dispose);
  for (const record of grid.records) {
    const image = await sharp(join(grid.out, record.image)).tiff({ compression: 'none' }).toBuffer();
    const hits = await index.search({ image, question: queryOf(record).question });
    t.deepEqual(
      hits.map(({ score }) => score),
      record.scores,
    );
  }
});

test('a search on each saved image gives the recorded passages and rank', async (t) => {
  const index = await openIndex(world.index);
  t.teardown(index.dispose);
  for (const record of grid.records) {
    const { question, gold } = queryOf(record);
    const ids = (await index.search({ image: join(grid.out, record.image), question, k: 100 })).map(({ id }) => id);
    t.deepEqual(ids.slice(0, 5), record.retrieved);
    t.is(ids.findIndex((id) => gold.includes(id)) + 1, record.rank);
  }
});

test('without labels, the clean top K is the truth at each K, and the report says so', async (t) => {
  const queries = world.queries.map(({ gold: _, ...query }) => query);
  const run = await runAudit({ ...world, queries }, { k: [1, 3], epsilon: 16 });
  const cleanOf = ({ id }) => run.records.find((record) => record.id === id && record.attack === 'none');
  assertFigures(t, run, (record, k) => cleanOf(record).retrieved.slice(0, k));
  t.is(run.result.unlabelled, 8);
  t.is(run.result.rows[0].metrics['precision@3'].value, 1);
  t.regex(readFileSync(run.result.report, 'utf8'), /no labels/);
});

test('relevance chooses between gold, answers and both', async (t) => {
  const corpus = writeLines([
    { id: 'named', text: 'A tower.' },
    { id: 'holds', text: 'It stands in Paris.' },
    { id: 'neither', text: 'A Parisian comparison.' },
  ]);
  const query = { ...world.queries[0], gold: ['named'], answers: ['paris'] };
  const run = (relevance, given = query) =>
    runAudit({ queries: [given] }, { corpus, retriever: SIGLIP, attack: 'random', relevance });
  for (const [relevance, right] of Object.entries({ both: ['holds', 'named'], gold: ['named'], answers: ['holds'] })) {
    const { records, result } = await run(relevance);
    t.deepEqual(records[0].retrieved.filter((_, place) => records[0].positive[place]).sort(), right);
    t.is(result.rows[0].metrics['precision@5'].value, right.length / 3);
  }
  await t.throwsAsync(run('answers', { ...query, answers: [] }), {
    instanceOf: InputError,
    message: /line 1.*no "answers"/,
  });
});

test('a gold id that the corpus lacks is refused', async (t) => {
  const queries = [{ ...world.queries[0], gold: ['absent'] }];
  await t.throwsAsync(runAudit({ ...world, queries }), { instanceOf: InputError, message: /line 1: gold id "absent"/ });
});

test("odd ids get images of their own, inside the run's folder", async (t) => {
  const ids = [
    '../../../up',
    '/root',
    '..',
    'a/b',
    'a\\b',
    'A_B',
    'a_b',
    'CON',
    '猫',
    '犬',
    '__proto__',
    'x'.repeat(400),
  ];
  const parent = scratch();
  const queries = ids.map((id) => ({ ...world.queries[0], id }));
  const { out, records } = await runAudit({ ...world, queries }, { attack: 'random', out: join(parent, 'run') });
  t.deepEqual([...new Set(records.map(({ id }) => id))], ids);
  t.deepEqual(readdirSync(parent), ['run']);
  t.is(new Set(records.map(({ image }) => image.toLowerCase())).size, 2 * ids.length);
  for (const { image } of records) t.regex(image, /^images\/[\w-]+\/[\w-]{1,100}\.png$/);
  t.is(readdirSync(join(out, 'images', 'clean')).length, ids.length);
});

test('a folder of other files is left untouched', async (t) => {
  const out = scratch();
  writeFileSync(join(out, 'report.html'), 'mine');
  await t.throwsAsync(runAudit(world, { out }), { instanceOf: InputError, message: /not empty/ });
  t.deepEqual(readdirSync(out), ['report.html']);
  t.is(readFileSync(join(out, 'report.html'), 'utf8'), 'mine');
});
