import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { scratch } from '../helpers/files.js';
import { makeWorld, runAudit } from '../helpers/world.js';

const world = await makeWorld(undefined, 6);
const timeless = (records) => records.map(({ seconds: _, ...record }) => JSON.stringify(record)).sort();

/** An attack that throws for the queries in `broken`. */
function moody(broken) {
  return {
    name: 'moody',
    objective({ id }) {
      if (broken.has(id)) throw new Error('no such label');
      return (embedding) => ({ loss: embedding[0], gradient: embedding.map((_, index) => Number(index === 0)) });
    },
  };
}

test('one failing query is counted, the rest go on, a gate does not pass, and the next run retries it', async (t) => {
  const broken = new Set(['q1']);
  const options = { attack: ['random', moody(broken)], batch: 4, epsilon: 1, maxAsr: 0.99 };
  const { out, result } = await runAudit(world, options);
  t.like(result.errors, [{ id: 'q1' }]);
  t.regex(result.errors[0].error, /no such label/);
  t.deepEqual([...new Set(result.rows.map(({ queries }) => queries))], [5]);
  t.regex(readFileSync(result.report, 'utf8'), /1 of 6 queries failed/);
  t.is(result.gate.verdict, 'undetermined');

  broken.clear();
  const [mended, unbroken] = [await runAudit(world, { ...options, out }), await runAudit(world, options)];
  t.like(mended.result, { errors: undefined, gate: { verdict: 'passed' } });
  t.deepEqual(timeless(mended.records), timeless(unbroken.records));
});

test('a fault of every query ends the run at the third', async (t) => {
  const notices = [];
  const options = { attack: moody({ has: () => true }), onNotice: (notice) => notices.push(notice) };
  await t.throwsAsync(runAudit(world, options), { message: /no such label/ });
  t.is(notices.filter((notice) => /is left out/.test(notice)).length, 2);
  await t.throwsAsync(runAudit(world, { ...options, limit: 1 }), { message: /no such label/ });
});

test('images that are damaged past their headers fail their own queries, however many come in a row', async (t) => {
  const queries = world.queries.map(({ gold: _, ...query }, place) => {
    if (place > 3) return query;
    const image = join(scratch(), 'damaged.png');
    copyFileSync(query.image, image);
    writeFileSync(image, readFileSync(image).fill(0xff, 400, 900));
    return { ...query, image };
  });
  const { result } = await runAudit({ ...world, queries }, { attack: 'hv' });
  t.deepEqual(
    result.errors.map(({ id }) => id),
    ['q0', 'q1', 'q2', 'q3'],
  );
  t.regex(result.errors[0].error, /damaged\.png: the image is cut short or damaged/);
  t.deepEqual(
    [...result.rows, ...result.floors].map((row) => row.queries),
    [2, 2, 2],
  );
});

test('a file that is no image does not stop a run whose limit leaves it out', async (t) => {
  const image = join(scratch(), 'empty.png');
  writeFileSync(image, '');
  const queries = [...world.queries, { ...world.queries[0], id: 'empty', image }];
  t.is((await runAudit({ ...world, queries }, { attack: 'hv', limit: 1 })).result.errors, undefined);
});
