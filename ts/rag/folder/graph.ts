/** The files that let a large index open without being read: its graph, the graph's int8 codes, and a lookup table. */
import { join } from 'node:path';
import { at, range } from '../../base/arrays.js';
import { Draws } from '../../base/draws.js';
import type { Entry } from '../../data/corpus.js';
import { DEFAULT_EFFORT, type Linking, MappedIndex } from '../../native/vector-index.js';
import type { Checkpoints } from '../../store/checkpoints.js';
import { type Linked, linkSlices } from '../../store/link-graph.js';
import { lookupTable } from './entries.js';
import { isSoundPart, type Part, type Walk, writePart } from './format.js';

/** Lighter than a small index's, so that millions link in minutes. The effort of a search makes up for it. */
const LINKING: Linking = { connectivity: 16, effort: 96 };
/** A second or two of linking, at 768 dimensions. */
const SLICE = 4096;

const K = 10;
const PROBES = 256;
const EFFORTS = [1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24, 32].map((factor) => factor * DEFAULT_EFFORT);
const PROMISED_RECALL = 0.95;
/** Above the promise, since it is measured on a sample. */
const WANTED_RECALL = 0.98;

export interface Mapped {
  readonly files: { readonly graph: Part; readonly codes: Part; readonly lookup: Part };
  readonly walk: Walk;
}

/** The effort was calibrated for K hits. Later ones are harder to find, so it grows in step with a longer list. */
export function effortFor(k: number, calibrated: number): number {
  return Math.min(Math.ceil(calibrated * Math.max(k / K, 1)), 2 ** 20);
}

async function link(index: MappedIndex, total: number, checkpoints: Checkpoints): Promise<Uint8Array> {
  const slot = await checkpoints.slot<Linked>('graph');
  const done = slot.kept?.rows ?? 0;
  if (slot.kept) await index.loadGraph(slot.kept.graph);
  if (slot.kept && done === total) return slot.kept.graph;
  return linkSlices(index, { done, total }, slot, checkpoints.task, async (begin) => {
    const end = Math.min(begin + SLICE, total);
    await index.link(end, LINKING);
    return end;
  });
}

async function* codeBytes(index: MappedIndex, total: number, signal?: AbortSignal): AsyncIterable<Uint8Array> {
  for (let begin = 0; begin < total; begin += SLICE) {
    signal?.throwIfAborted();
    yield await index.saveCodes(begin, Math.min(begin + SLICE, total));
  }
}

/** The least effort at which the graph finds nearly all that exact search does, for a sample of its own vectors. */
async function calibrate(index: MappedIndex, total: number): Promise<Walk> {
  const draws = new Draws('probes');
  const probes = range(PROBES).map(() => draws.whole(0, total - 1));
  const recalls = await index.recalls(probes, K, EFFORTS, WANTED_RECALL);
  return { effort: at(EFFORTS, recalls.length - 1), recall: at(recalls, -1) };
}

/** `searched` holds the entries' vectors. */
export async function writeMappedParts(
  folder: string,
  entries: readonly Entry[],
  searched: Part,
  dimensions: number,
  checkpoints: Checkpoints,
): Promise<Mapped> {
  const { signal, onNotice } = checkpoints.task;
  using index = new MappedIndex(join(folder, searched.name), entries.length, dimensions);
  const { graph, codes } = await checkpoints.once(
    'graph-files',
    async () => ({
      graph: await writePart(folder, 'graph.usearch', [await link(index, entries.length, checkpoints)]),
      codes: await writePart(folder, 'codes.bin', codeBytes(index, entries.length, signal)),
    }),
    async (kept) => (await isSoundPart(folder, kept.graph)) && (await isSoundPart(folder, kept.codes)),
  );
  await index.mapGraph(join(folder, graph.name), join(folder, codes.name));
  const walk = await calibrate(index, entries.length);
  if (walk.recall < PROMISED_RECALL) {
    onNotice?.(
      `The graph finds only ${(100 * walk.recall).toFixed(1)}% of the top ${K} that exact search does. For exact results, make the index with --search exact.`,
    );
  }
  const lookup = await writePart(folder, 'lookup.bin', await lookupTable(entries, signal));
  return { files: { graph, codes, lookup }, walk };
}
