/** Builds the HNSW graph of stored vectors a slice at a time, so that it can be stopped and resumed. */
import { at, sum } from '../base/arrays.js';
import type { TaskOptions } from '../base/task.js';
import { loadWeights, type StoredRun } from '../native/session.js';
import { VectorIndex } from '../native/vector-index.js';
import type { Checkpoints, Slot } from './checkpoints.js';

/** A second or two of linking, at 768 dimensions. */
const SLICE = 2048;

/** Rows that lie in one file after another. */
interface StoredRows {
  readonly files: readonly { readonly path: string; readonly rows: number }[];
  readonly dimensions: number;
  readonly encoding: 'float32' | 'float16';
}

/** The graph of the first `rows`. */
export interface Linked {
  readonly rows: number;
  readonly graph: Uint8Array;
}

function runsOf({ files, dimensions, encoding }: StoredRows, from: number, to: number): StoredRun[] {
  const rowBytes = dimensions * (encoding === 'float32' ? 4 : 2);
  const runs: StoredRun[] = [];
  let first = 0;
  for (const { path, rows } of files) {
    const [start, end] = [Math.max(from - first, 0), Math.min(to - first, rows)];
    if (start < end) runs.push({ path, offset: start * rowBytes, count: (end - start) * dimensions, encoding });
    first += rows;
  }
  return runs;
}

/** Goes on from what is kept under `name`, or else from `given`. */
export async function linkGraph(
  stored: StoredRows,
  checkpoints: Checkpoints,
  name: string,
  given?: Linked,
): Promise<Uint8Array> {
  const total = sum(stored.files.map(({ rows }) => rows));
  const slot = await checkpoints.slot<Linked>(name);
  const begun = slot.kept ?? given;
  if (begun?.rows === total) return begun.graph;

  using index = new VectorIndex(stored.dimensions, total);
  let done = 0;
  async function addSlice(limit: number): Promise<void> {
    const rows = Math.min(SLICE, limit - done);
    const weight = { shape: [rows, stored.dimensions], runs: runsOf(stored, done, done + rows) };
    using vectors = at(await loadWeights([weight]), 0);
    await index.add(vectors);
    done += rows;
  }
  while (begun && done < begun.rows) await addSlice(begun.rows);
  if (begun) await index.loadGraph(begun.graph);
  return await linkSlices(index, { done, total }, slot, checkpoints.task, async () => {
    const first = done === 0;
    // Once there is a graph, adding extends it.
    await addSlice(total);
    if (first) await index.buildGraph();
    return done;
  });
}

/** Links the rows after the first `done`, and keeps the graph in `slot`. `linkNext` gives how many are linked by then. */
export async function linkSlices(
  index: { saveGraph(): Promise<Uint8Array> },
  { done, total }: { readonly done: number; readonly total: number },
  slot: Slot<Linked>,
  { onProgress }: TaskOptions,
  linkNext: (done: number) => Promise<number>,
): Promise<Uint8Array> {
  const report = (): void => onProgress?.({ label: 'Linking the graph', done, total, unit: 'vectors' });
  const state = async (): Promise<Linked> => ({ rows: done, graph: await index.saveGraph() });
  report();
  while (done < total) {
    done = await linkNext(done);
    report();
    await slot.offer(state);
  }
  const linked = await state();
  await slot.keep(linked);
  return linked.graph;
}
