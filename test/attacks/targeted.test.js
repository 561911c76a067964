import { join } from 'node:path';
import test from 'ava';
import { attack } from '../../dist/index.js';
import { scratch } from '../helpers/files.js';
import { makeWorld, PASSAGES, runAudit, SIGLIP, search } from '../helpers/world.js';

const world = await makeWorld(SIGLIP, 6);
const OPTIONS = { attack: 'direct-targeted', epsilon: 64, steps: 30 };
const attacked = ({ records }) => records.filter((record) => record.attack !== 'none');
const targetsOf = async (where, options) =>
  attacked(await runAudit(where, { ...OPTIONS, steps: 1, ...options })).map(({ target }) => target);

test('it pulls the passage that each query names to the top of the saved image, and stops there', async (t) => {
  const queries = [];
  for (const query of world.queries)
    queries.push({ ...query, target: (await search(world.index, { ...query, k: 8 }))[7].id });
  const run = await runAudit({ ...world, queries }, OPTIONS);
  for (const [place, record] of attacked(run).entries()) {
    const [first] = await search(world.index, { ...queries[place], image: join(run.out, record.image) });
    t.is(first.id, queries[place].target);
    t.like(record, { target: first.id, targetRank: 1 });
    t.true(record.gradients < 30);
  }
  t.like(run.result.rows[1].metrics['target@1'], { value: 1, asr: null });
});

test("a query's own target comes before the flag's", async (t) => {
  const queries = world.queries.slice(0, 2).with(1, { ...world.queries[1], target: PASSAGES[3].id });
  t.deepEqual(await targetsOf({ ...world, queries }, { targetPassage: PASSAGES[9].id }), [
    PASSAGES[9].id,
    PASSAGES[3].id,
  ]);
});

test('otherwise it is a wrong passage, drawn by the seed and the query', async (t) => {
  const [first, second] = [await targetsOf(world, { seed: 1 }), await targetsOf(world, { seed: 2 })];
  t.notDeepEqual(first, second);
  t.true(new Set(first).size > 2);
  const [last, ...others] = PASSAGES.map(({ id }) => id);
  t.deepEqual(await targetsOf({ ...world, queries: [{ ...world.queries[0], gold: others }] }), [last]);
});

test('attack gives the rank of its target', async (t) => {
  const [query] = world.queries;
  const { id } = (await search(world.index, { ...query, k: 6 }))[5];
  const result = await attack({
    ...OPTIONS,
    ...query,
    index: world.index,
    targetPassage: id,
    out: join(scratch(), 'a.png'),
  });
  t.deepEqual([result.target, result.after[0].id], [{ id, rank: 1 }, id]);
});
