import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { at, range, sum } from '../dist/base/arrays.js';
import { Tensor } from '../dist/native/tensor.js';
import { VectorIndex } from '../dist/native/vector-index.js';
import { type Context, percent, type Section } from './context.js';
import { race, timed } from './race.js';
import { synthetic } from './synthetic.js';

const DIMENSIONS = 768;
const K = 10;
const QUERIES = 256;
const RECALL = 0.95;
const EFFORTS = [16, 20, 24, 28, 32, 40, 48, 56, 64, 80, 96, 128, 160, 192, 256, 384, 512, 1024];

/** An index of `count` vectors, queries that are not among them, and the peer's arguments for the same. */
async function setUp(
  context: Context,
  count: number,
): Promise<{ index: VectorIndex; queries: Float32Array[]; data: object }> {
  const values = synthetic(DIMENSIONS)(count + QUERIES);
  const file = join(context.scratch, 'vectors.f32');
  if (context.peer) await writeFile(file, values);
  const index = new VectorIndex(DIMENSIONS, count);
  using rows = await Tensor.of(values.subarray(0, count * DIMENSIONS), [count, DIMENSIONS]);
  await index.add(rows);
  const queries = range(QUERIES).map((row) => values.slice((count + row) * DIMENSIONS, (count + row + 1) * DIMENSIONS));
  return { index, queries, data: { file, count, dimensions: DIMENSIONS, k: K } };
}

export const exact: Section = async (context) => {
  const { index, queries, data } = await setUp(context, 170_000);
  using _ = index;
  // Many queries come first, so that the single one meets an index in use, whose int8 sieve has been built.
  for (const [count, repeats] of [
    [QUERIES, 1],
    [1, 10],
  ] as const) {
    await race(context, {
      name: `exact top-10 of 170,000, ${count} at once`,
      items: count,
      unit: 'queries',
      ours: { ragproof: timed(() => index.search(queries.slice(0, count), K, 0), repeats) },
      peers: { 'FAISS flat': await context.peer?.prepare('search.flat', { ...data, queries: count, repeats }) },
    });
  }
};

export const hnsw: Section = async (context) => {
  const { index, queries, data } = await setUp(context, 50_000);
  using _ = index;
  const truth = (await index.search(queries, K, 0)).map(({ rows }) => [...rows]);
  await index.buildGraph();

  /** Each side runs at the least effort that reaches the recall. */
  async function leastEffort(label: string, search: (effort: number) => Promise<number[][]>): Promise<number> {
    for (const effort of EFFORTS) {
      const found = await search(effort);
      const recall =
        sum(found.map((rows, query) => rows.filter((row) => at(truth, query).includes(row)).length)) / (K * QUERIES);
      if (recall < RECALL) continue;
      context.print({
        name: `HNSW recall: ${label}`,
        text: `${percent(recall)} with ${effort} candidates`,
        figures: { recall, effort },
      });
      return effort;
    }
    throw new Error(`${label} did not reach a recall of ${RECALL}.`);
  }
  const ours = await leastEffort('ragproof', async (effort) =>
    (await index.search(queries, K, effort)).map(({ rows }) => [...rows]),
  );
  const { peer } = context;
  const theirs = peer && (await leastEffort('FAISS', (effort) => peer.call('search.hnsw_rows', { ...data, effort })));
  await race(context, {
    name: 'HNSW top-10 of 50,000',
    items: QUERIES,
    unit: 'queries',
    ours: { ragproof: timed(() => index.search(queries, K, ours), 5) },
    peers: { 'FAISS HNSW': await peer?.prepare('search.hnsw', { ...data, effort: theirs, repeats: 5 }) },
  });
};
