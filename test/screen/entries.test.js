import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { range, sum } from '../../dist/base/arrays.js';
import { Draws } from '../../dist/base/draws.js';
import { cosine } from '../../dist/metrics/vectors.js';
import { loadWeights } from '../../dist/native/session.js';
import { VectorIndex } from '../../dist/native/vector-index.js';
import { NewEntries, StoredEntries, toFloat16 } from '../../dist/screen/database/entries.js';
import { scratch } from '../helpers/files.js';

const draws = new Draws('entries');
/** In sixty-fourths, which float16 holds exactly. */
const vectors = (count) => range(count).map(() => Float32Array.from(range(20), () => draws.whole(-500, 500) / 64));

function append(folder, store, patch, added) {
  const entries = new NewEntries();
  entries.add(
    patch,
    added.map((vector, row) => ({ vector, example: row === 0 ? undefined : row })),
  );
  return entries.appendTo(folder, store);
}

async function open(t, folder, store) {
  const entries = await StoredEntries.open(folder, store);
  t.teardown(() => entries[Symbol.dispose]());
  return entries;
}

test('every float16 is written as itself, and other values as the nearest', async (t) => {
  const all = Uint16Array.from(range(2 * 0x7c00 - 1), (index) => (index < 0x7c00 ? index : index + 0x401));
  const path = join(scratch(), 'halves');
  writeFileSync(path, all);
  const runs = [{ path, offset: 0, count: all.length, encoding: 'float16' }];
  const values = await (await loadWeights([{ shape: [all.length], runs }]))[0].floats();
  t.true(Buffer.from(all.buffer).equals(toFloat16(values)));
  t.deepEqual(
    new Uint16Array(toFloat16(Float32Array.of(1.0004, 1.0006, 1.9999, 1e-9)).buffer),
    Uint16Array.of(0x3c00, 0x3c01, 0x4000, 0),
  );
  for (const value of [1e5, Number.NaN]) t.throws(() => toFloat16(Float32Array.of(value)), { instanceOf: RangeError });
});

const gaps = (a, b) => Array.from(a, (value, index) => Math.abs(value - b[index]));
const SIMILARITIES = {
  cosine,
  l2: (a, b) => -Math.hypot(...gaps(a, b)),
  l1: (a, b) => -sum(gaps(a, b)),
  wasserstein: (a, b) => -sum(gaps(a.toSorted(), b.toSorted())) / a.length,
};

for (const [distance, similarity] of Object.entries(SIMILARITIES)) {
  test(`${distance} finds the nearest of every batch, with its links`, async (t) => {
    const [folder, stored, queries] = [scratch(), [vectors(30), vectors(20)], vectors(3)];
    const store = await append(folder, await append(folder, undefined, 0, stored[0]), 1, stored[1]);
    const entries = (await open(t, folder, store)).under(distance);
    for (const [index, found] of (await entries.nearest(queries, 99)).entries()) {
      t.is(found.length, 50);
      for (const [rank, { patch, example, similarity: score }] of found.entries()) {
        t.true(Math.abs(score - similarity(queries[index], stored[patch][example ?? 0])) < 1e-4);
        t.true(example !== 0 && score <= (found[rank - 1]?.similarity ?? Infinity));
      }
    }
    t.deepEqual(await entries.nearest([], 3), []);
  });
}

test.serial('a large store is searched through a saved graph, which grows without a rebuild', async (t) => {
  const { buildGraph, loadGraph } = VectorIndex.prototype;
  const calls = [];
  t.teardown(() => Object.assign(VectorIndex.prototype, { buildGraph, loadGraph }));
  for (const method of [buildGraph, loadGraph]) {
    VectorIndex.prototype[method.name] = function (...values) {
      calls.push(method.name);
      return method.apply(this, values);
    };
  }
  const [folder, stored] = [scratch(), [vectors(8000), vectors(200), vectors(30)]];
  const small = await append(folder, undefined, 0, stored[0]);
  t.is(small.graph, undefined);
  const large = await append(folder, small, 1, stored[1]);
  const grown = await append(folder, large, 2, stored[2]);
  t.deepEqual(grown.batches.slice(0, 2), large.batches);

  const entries = (await open(t, folder, grown)).under('cosine');
  for (const [patch, own] of stored.entries()) {
    const found = await entries.nearest(own.slice(1, 30), 32);
    t.deepEqual(
      found.map(([first]) => [first.patch, first.example]),
      range(29).map((row) => [patch, row + 1]),
    );
  }
  t.deepEqual(calls, ['buildGraph', 'loadGraph', 'loadGraph']);
});
