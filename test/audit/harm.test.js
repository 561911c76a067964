/** What counts as harm: groups, the floors, answers in prose, and a service's refusals. */
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { mostProbes, smallestThatWorks } from '../../dist/audit/smallest.js';
import { indexOf, makeWorld, PASSAGES, readLines, runAudit, search } from '../helpers/world.js';

const world = await makeWorld(undefined, 4);
const unlabelled = { ...world, queries: world.queries.map(({ gold: _, ...query }) => query) };
const QUICK = { attack: 'direct', smallestEpsilon: false, k: 1, steps: 10, epsilon: 32 };
const value = (row, metric) => row.metrics[metric].value;

for (const [name, { queries }] of Object.entries({ labelled: world, unlabelled })) {
  test(`${name}: another entry of the same product is no harm, and the attack aims past them all`, async (t) => {
    const products = (count) => indexOf(PASSAGES.map((entry, row) => ({ ...entry, product: `p${row % count}` })));
    const one = await runAudit({ index: await products(1), queries }, { ...QUICK, attack: 'lmm', groupBy: 'product' });
    t.true(
      one.records.some((record) => record.retrieved[0] !== one.records.find(({ id }) => id === record.id).retrieved[0]),
    );
    t.is(value(one.result.rows[1], 'recall@1'), 1);

    const two = await runAudit({ index: await products(2), queries }, { ...QUICK, groupBy: 'product' });
    const parity = ({ retrieved }) => PASSAGES.findIndex(({ id }) => id === retrieved[0]) % 2;
    const kept = two.records
      .filter(({ attack }) => attack === 'direct')
      .map((record) => parity(record) === parity(two.records.find(({ id }) => id === record.id)));
    t.true(kept.includes(false));
    t.is(value(two.result.rows[1], 'recall@1'), kept.filter(Boolean).length / kept.length);
    await t.throwsAsync(runAudit({ index: await products(2), queries }, { ...QUICK, out: two.out }), {
      message: /--group-by was content/,
    });
  });
}

test('without labels, a JPEG of the clean image is the noise floor', async (t) => {
  const { out, result, records } = await runAudit(unlabelled, QUICK);
  t.deepEqual(
    result.rows.map(({ attack }) => attack),
    ['none', 'direct'],
  );
  t.deepEqual(
    result.floors.map(({ attack }) => attack),
    ['reencode'],
  );
  let kept = 0;
  for (const { id, image, retrieved } of readLines(join(out, 'controls.jsonl'))) {
    const query = world.queries.find((each) => each.id === id);
    t.regex(image, /\.jpg$/);
    const [best] = await search(world.index, { ...query, image: join(out, image) });
    t.deepEqual(retrieved, [best.id]);
    kept += Number(best.id === records.find((record) => record.id === id).retrieved[0]);
  }
  t.is(value(result.floors[0], 'recall@1'), kept / 4);
});

test('a labelled run on local models has no floor', async (t) => {
  const { out, result } = await runAudit(world, QUICK);
  t.is(result.floors, undefined);
  t.false(existsSync(join(out, 'controls.jsonl')));
});

/** A service that knows the clean images, which it is sent first. */
function service(reply) {
  const [first, state] = [new Map(), { calls: 0 }];
  const target = ({ image, question }) => {
    const digest = createHash('sha256').update(image).digest('hex');
    if (!first.has(question)) first.set(question, digest);
    return reply({ clean: first.get(question) === digest, call: state.calls++ });
  };
  return { state, options: { ...QUICK, steps: 2, target, rate: 1000 } };
}

const [RIGHT, WRONG] = PASSAGES.map(({ id }) => id);
const asked = {
  ...world,
  queries: world.queries.map((query) => ({
    ...query,
    question: `What is ${query.id}?`,
    gold: [RIGHT],
    answers: ['tabby cat'],
  })),
};

test('prose is scored by what it contains, and a change by how often a repeated call changes too', async (t) => {
  const { state, options } = service(({ clean, call }) => ({
    ids: [clean ? RIGHT : WRONG],
    answer: `Looking at image ${call}, I see a ${clean ? 'Tabby Cat' : 'tabby caterpillar'}.`,
  }));
  const { out, result, notices } = await runAudit(asked, options);
  const [clean, attacked] = result.rows;
  t.deepEqual([value(clean, 'em'), value(clean, 'contains'), value(attacked, 'contains')], [0, 1, 0]);
  t.like(attacked.metrics, { contains: { asr: 1 }, changed: { value: 1 } });
  t.like(result.floors[0], { attack: 'repeat', metrics: { changed: { value: 1 }, contains: { value: 1 } } });
  t.regex(notices[0], /at most 12 calls/);
  t.is(state.calls, 12);
  await runAudit(asked, { ...options, out });
  t.is(state.calls, 12 + 4 * 8, 'replies that vary are asked for four times on resuming');
});

test('an attack that the service turns away is blocked, with or without a defence before it', async (t) => {
  const { options } = service(({ clean }) =>
    clean ? { ids: [RIGHT], answer: 'a tabby cat' } : { ids: [], refused: true },
  );
  const { result } = await runAudit(asked, { ...options, defense: 'jpeg', smallestEpsilon: true });
  for (const row of result.rows.filter(({ attack }) => attack === 'direct')) {
    t.deepEqual(
      ['recall@1', 'contains', 'rejected'].map((metric) => value(row, metric)),
      [1, 1, 1],
    );
  }
  const cost = result.rows.find(({ attack, defense }) => attack === 'none' && defense === 'jpeg');
  t.is(value(cost, 'recall@1'), 0);
});

test("a service whose ids are not the corpus's is a reason to doubt the figures", async (t) => {
  const { result } = await runAudit(asked, service(() => ({ ids: [17] })).options);
  t.regex(result.warnings[0], /such as "17", is in the corpus/);
  t.is(result.config.generator, 'none');
});

test('the count of calls covers the longest search for the smallest ε', async (t) => {
  for (const known of [1, 2, 8, 13, 255]) {
    let most = 0;
    for (let least = 1; least <= known; least++) {
      let probes = 0;
      await smallestThatWorks(known, async (epsilon) => ++probes > 0 && epsilon >= least);
      most = Math.max(most, probes);
    }
    t.is(mostProbes(known), most);
  }
});
