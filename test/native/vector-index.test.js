import { availableParallelism } from 'node:os';
import test from 'ava';
import { range, sum } from '../../dist/base/arrays.js';
import { cosine } from '../../dist/metrics/vectors.js';
import { Tensor } from '../../dist/native/tensor.js';
import { VectorIndex } from '../../dist/native/vector-index.js';
import { INSTRUCTION_SETS, useMachine } from '../graph/machines.js';
import { randomFloats, relativeError } from '../graph/numbers.js';

const DIMENSIONS = 37;
const EXACT = 0;
const SLACK = 1e-6;

/** Of many lengths. A small `spread` crowds them around one direction, closer than int8 can tell apart. */
function randomVectors(count, seed, spread) {
  const values = randomFloats(count * DIMENSIONS, seed);
  return range(count).map((row) =>
    values
      .subarray(row * DIMENSIONS, (row + 1) * DIMENSIONS)
      .map((value, i) => (spread ? Math.sin(i) + spread * value : value) * (0.1 + (row % 7))),
  );
}

const add = async (index, vectors) => index.add(await Tensor.ofRows(vectors));

async function indexOf(t, vectors, { graph = false } = {}) {
  const index = new VectorIndex(DIMENSIONS);
  t.teardown(() => index[Symbol.dispose]());
  if (vectors.length > 0) await add(index, vectors);
  if (graph) await index.buildGraph();
  return index;
}

/** Rows whose cosines differ by less than float32 can hold may come in either order. */
function equalsBruteForce(t, found, vectors, queries, k) {
  t.is(found.length, queries.length);
  for (const [place, { rows, scores }] of found.entries()) {
    const cosines = Float64Array.from(vectors, (vector) => cosine(vector, queries[place]));
    const best = cosines.toSorted().reverse().subarray(0, k);
    t.deepEqual([rows.length, new Set(rows).size], [best.length, best.length]);
    t.true(
      best.every(
        (score, rank) => Math.abs(cosines[rows[rank]] - score) < SLACK && Math.abs(scores[rank] - score) < SLACK,
      ),
      `query ${place}`,
    );
  }
}

for (const instructionSet of INSTRUCTION_SETS) {
  for (const [what, spread] of [
    ['scattered', undefined],
    ['crowded', 0.05],
  ]) {
    test.serial(
      `exact search of ${what} vectors equals brute force, before and after the sieve starts (${instructionSet})`,
      async (t) => {
        useMachine(t, { instructionSet });
        const [vectors, queries] = [randomVectors(4200, 1, spread), randomVectors(16, 2, spread)];
        const index = await indexOf(t, vectors.slice(0, 4099));
        // The sieve starts with the 17th query of an index that holds 4096 vectors or more.
        const scanned = await index.search(queries, 10);
        equalsBruteForce(t, scanned, vectors.slice(0, 4099), queries, 10);
        t.deepEqual(await index.search(queries, 10), scanned);
        equalsBruteForce(t, await index.search(queries.slice(0, 1), 5000), vectors.slice(0, 4099), [queries[0]], 5000);

        await add(index, vectors.slice(4099));
        const more = [...queries, ...vectors.slice(-3)];
        equalsBruteForce(t, await index.search(more, 10), vectors, more, 10);
      },
    );
  }
}

test.serial('many queries at once get from a small index what each gets alone', async (t) => {
  const queries = randomVectors(130, 2);
  for (const count of [1, 3, 300]) {
    const index = await indexOf(t, randomVectors(count, 1));
    const alone = [];
    for (const query of queries) alone.push(...(await index.search([query], 2)));
    t.deepEqual(await index.search(queries, 2), alone);
  }
});

test.serial('equal scores come in the order of their rows, on any number of threads', async (t) => {
  const distinct = randomVectors(1000, 1);
  const index = await indexOf(
    t,
    range(5).flatMap(() => distinct),
  );
  for (const [threads, queries] of [
    [1, 1],
    [3, 1],
    [1, 400],
    [3, 400],
  ]) {
    useMachine(t, { threads });
    const found = await index.search(distinct.slice(0, queries), 3);
    t.deepEqual(
      found.map(({ rows }) => [...rows]),
      range(queries).map((row) => [row, row + 1000, row + 2000]),
    );
  }
});

test.serial('the HNSW graph finds nearly all that exact search does, and an effort of 0 stays exact', async (t) => {
  const [vectors, queries] = [randomVectors(3000, 1), randomVectors(40, 2)];
  const index = await indexOf(t, vectors, { graph: true });
  const exact = await index.search(queries, 10, EXACT);
  equalsBruteForce(t, exact, vectors, queries, 10);
  const recall = (found) =>
    sum(found.map(({ rows }, i) => rows.filter((row) => exact[i].rows.includes(row)).length)) / 400;
  const [usual, hasty] = [recall(await index.search(queries, 10)), recall(await index.search(queries, 10, 1))];
  t.log(`recall ${usual}, and ${hasty} at the least effort`);
  t.true(usual >= 0.98);
  // Misses at the least effort show that the graph is what was searched.
  t.true(hasty < 1);
});

for (const graph of [false, true]) {
  const kind = graph ? 'with a graph' : 'without a graph';

  test.serial(`a zero or non-finite vector is refused with its whole batch, ${kind}`, async (t) => {
    const [first, second, third] = randomVectors(3, 1);
    const index = await indexOf(t, [first], { graph });
    for (const bad of [new Float32Array(DIMENSIONS), second.with(36, Number.NaN), second.with(0, Infinity)]) {
      await t.throwsAsync(add(index, [second, bad]), { message: /finite and not zero/ });
      await t.throwsAsync(index.search([second, bad], 1), { message: /finite and not zero/ });
    }
    await t.throwsAsync(add(index, [second.subarray(1)]), { message: /dimensions/ });
    await t.throwsAsync(index.search([second.subarray(1)], 1), { message: /dimensions/ });
    await add(index, [third]);
    equalsBruteForce(t, await index.search([third], 5), [first, third], [third], 5);
  });

  test.serial(`a k above the size gives as many matches as there are, ${kind}`, async (t) => {
    const queries = randomVectors(2, 2);
    for (const count of [0, 1, 3, 200]) {
      const vectors = randomVectors(count, 1);
      const index = await indexOf(t, vectors, { graph });
      for (const k of [0, count, count + 1, 2 ** 40])
        equalsBruteForce(t, await index.search(queries, k), vectors, queries, k);
    }
  });

  test.serial(`vectors can be added after a load, ${kind}`, async (t) => {
    const vectors = randomVectors(900, 1);
    const saved = await indexOf(t, vectors.slice(0, 300), { graph });
    const loaded = await indexOf(t, await saved.vectorsAt(range(300)));
    if (graph) await loaded.loadGraph(await saved.saveGraph());
    await add(loaded, vectors.slice(300, 301));
    await add(loaded, vectors.slice(301));
    const found = await loaded.search(vectors, 1);
    t.deepEqual(
      range(900).filter((row) => found[row].rows[0] !== row),
      [],
    );
  });
}

test.serial('vectors come back at the length they were added with', async (t) => {
  const vectors = randomVectors(10, 1);
  const index = await indexOf(t, vectors);
  const rows = [9, 0, 4, 4];
  const found = await index.vectorsAt(rows);
  for (const [place, row] of rows.entries()) t.true(relativeError(found[place], vectors[row]) < SLACK);
  await t.throwsAsync(index.vectorsAt([10]), { message: /a row that the index holds/ });
});

test.serial('every vector can be found in a graph that many threads built', async (t) => {
  // With more threads than cores, some are paused halfway through an insertion, as on a busy machine.
  useMachine(t, { threads: 4 * availableParallelism() });
  const vectors = randomVectors(900, 1);
  const lost = [];
  for (let round = 0; round < 8; round++) {
    const found = await (await indexOf(t, vectors, { graph: true })).search(vectors, 1);
    lost.push(found.filter(({ rows }, row) => rows[0] !== row).length);
  }
  t.deepEqual(lost, Array(8).fill(0));
});

test.serial('a graph that is cut short, or is of other vectors, is refused and leaves the index usable', async (t) => {
  const vectors = randomVectors(200, 1);
  const bytes = await (await indexOf(t, vectors, { graph: true })).saveGraph();
  await t.throwsAsync((await indexOf(t, vectors.slice(1))).loadGraph(bytes));
  const index = await indexOf(t, vectors);
  await t.throwsAsync(index.saveGraph(), { message: /no graph/ });
  for (const length of [1, 100, bytes.length - 1]) await t.throwsAsync(index.loadGraph(bytes.subarray(0, length)));
  equalsBruteForce(t, await index.search(vectors.slice(0, 2), 2), vectors, vectors.slice(0, 2), 2);
});
