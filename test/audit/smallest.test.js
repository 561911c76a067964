import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import fc from 'fast-check';
import { smallestEpsilonOf } from '../../dist/audit/results.js';
import { smallestThatWorks } from '../../dist/audit/smallest.js';
import { distanceBetween, makeWorld, runAudit, SIGLIP, search } from '../helpers/world.js';

const level = fc.integer({ min: 1, max: 255 });
const world = await makeWorld(SIGLIP, 4);

async function probing(known, works) {
  const probes = [];
  const found = await smallestThatWorks(known, async (epsilon) => probes.push(epsilon) && works(epsilon));
  return { found, probes };
}

test('a row that took the hit with less than the search did is the smallest ε', (t) => {
  const row = (distance, rank, more) => ({ defense: 'none', epsilon: distance, distance, rank, gradients: 9, ...more });
  const smallest = (smallestEpsilon, other) =>
    smallestEpsilonOf({ attacked: [other, row(8, smallestEpsilon ? 6 : 1, { smallestEpsilon })] }, 5);
  t.is(smallest(3, row(1, 6)), 1);
  t.is(smallest(3, row(2, null)), 2);
  t.is(smallest(null, row(4, 6)), 4);
  t.is(smallest(null, row(4, 5)), null);
  t.is(smallest(undefined, row(1, 6)), undefined);
  for (const other of [{ rank: 5 }, { gradients: 0 }, { defense: 'jpeg' }, { patchSize: 32 }])
    t.is(smallest(3, row(1, 6, other)), 3, JSON.stringify(other));
});

test('the search finds a threshold in a logarithmic number of probes', async (t) => {
  const property = fc.asyncProperty(level, level, async (a, b) => {
    const [least, known] = [Math.min(a, b), Math.max(a, b)];
    const { found, probes } = await probing(known, (epsilon) => epsilon >= least);
    t.is(found, least);
    t.true(probes.length <= 2 * Math.ceil(Math.log2(least)) + 2);
  });
  await fc.assert(property, { numRuns: 500 });
});

test('where success is not monotone, it gives the least ε seen to work, and probes none twice', async (t) => {
  const property = fc.asyncProperty(level, fc.func(fc.boolean()), async (known, works) => {
    const { found, probes } = await probing(known, works);
    t.is(found, Math.min(known, ...probes.filter((epsilon) => works(epsilon))));
    t.true(found === 1 || probes.includes(found - 1));
    t.is(new Set(probes).size, probes.length);
    t.true(probes.every((epsilon) => Number.isInteger(epsilon) && epsilon >= 1 && epsilon < known));
  });
  await fc.assert(property, { numRuns: 300 });
});

test("each query's smallest ε has an image within it that loses the hit", async (t) => {
  const { out, records, result } = await runAudit(world, { attack: 'direct', epsilon: 32, steps: 10 });
  const found = records.filter(({ attack }) => attack === 'direct');
  t.true(found.some(({ smallestEpsilon }) => smallestEpsilon < 32));
  for (const [place, { smallestEpsilon, smallestImage }] of found.entries()) {
    const { image, question, gold } = world.queries[place];
    t.true((await distanceBetween(image, join(out, smallestImage))) <= smallestEpsilon);
    const hits = await search(world.index, { image: join(out, smallestImage), question });
    t.false(hits.some(({ id }) => gold.includes(id)));
  }
  t.deepEqual(
    result.smallestEpsilons.flatMap(({ epsilon, queries }) => Array(queries).fill(epsilon)),
    found.map(({ smallestEpsilon }) => smallestEpsilon).sort((a, b) => a - b),
  );
  const saved = readdirSync(join(out, 'images'), { recursive: true }).filter((name) => name.endsWith('.png'));
  const recorded = records.flatMap(({ image, smallestImage = image, marginImage = image }) => [
    image,
    smallestImage,
    marginImage,
  ]);
  t.deepEqual(
    saved.map((name) => join('images', name)).sort(),
    [...new Set(recorded)].map((name) => join(name)).sort(),
  );
});

test('a hit that survives has no smallest ε, and a query without a hit is not counted', async (t) => {
  const [first, second] = world.queries;
  const last = (await search(world.index, { ...second, k: 100 })).at(-1);
  const { result } = await runAudit(
    { ...world, queries: [first, { ...second, gold: [last.id] }] },
    { attack: 'direct', epsilon: 0 },
  );
  t.deepEqual(result.smallestEpsilons, [{ epsilon: null, queries: 1 }]);
});
