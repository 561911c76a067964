/** One method's stored vectors: writing them, and searching them under each distance. */
import { join, parse } from 'node:path';
import { at, sum } from '../../base/arrays.js';
import { lazy } from '../../base/lazy.js';
import { Scope } from '../../base/scope.js';
import type { Vector } from '../../metrics/vectors.js';
import type { Matches } from '../../native/addon.js';
import { loadWeights } from '../../native/session.js';
import { Tensor } from '../../native/tensor.js';
import { nearestRows, sortRows, VectorIndex } from '../../native/vector-index.js';
import { Checkpoints } from '../../store/checkpoints.js';
import { linkGraph } from '../../store/link-graph.js';
import type { Distance, Entries, Entry, Neighbour } from '../method.js';
import { damaged, type Part, readPart, type Store, writePart } from './format.js';

/** A walk of the graph compares a few thousand vectors, so below this an exact search is no slower. */
const LEAST_FOR_GRAPH = 8192;

/** A survey asks about all its tokens at once. That is one matrix product, which beats as many walks up to this size. */
const MANY_QUERIES = 128;
const MOST_FOR_ONE_PRODUCT = 1 << 17;

/** A link is the patch's place and then the example's, or this for none. */
const NO_EXAMPLE = -1;

type Batches = Store['batches'];

export function entryCount(batches: Batches): number {
  return sum(batches.map(({ entries }) => entries));
}

/** The batches' files, once they have been checked. */
async function vectorFiles(
  folder: string,
  batches: Batches,
  dimensions: number,
): Promise<{ path: string; rows: number }[]> {
  const files = [];
  for (const { entries, vectors } of batches) {
    const path = join(folder, vectors.name);
    if ((await readPart(folder, vectors)).length !== 2 * entries * dimensions) {
      throw damaged(path, 'this file has the wrong size');
    }
    files.push({ path, rows: entries });
  }
  return files;
}

async function loadVectors(folder: string, batches: Batches, dimensions: number): Promise<Tensor> {
  const files = await vectorFiles(folder, batches, dimensions);
  const runs = files.map(({ path, rows }) => ({
    path,
    offset: 0,
    count: rows * dimensions,
    encoding: 'float16' as const,
  }));
  return at(await loadWeights([{ shape: [entryCount(batches), dimensions], runs }]), 0);
}

/** A graph of all the batches. One that there is already, of all but the last, is extended. */
async function writeGraph(
  folder: string,
  { dimensions, batches, graph }: Store,
  checkpoints: Checkpoints,
): Promise<Part> {
  const stored = { files: await vectorFiles(folder, batches, dimensions), dimensions, encoding: 'float16' } as const;
  const given = graph && { rows: entryCount(batches.slice(0, -1)), graph: await readPart(folder, graph) };
  const name = `graph-${parse(at(batches, -1).vectors.name).name}`;
  return writePart(folder, 'graphs', await linkGraph(stored, checkpoints, name, given));
}

/** Entries that are yet to be written. */
export class NewEntries {
  readonly #vectors: Uint8Array[] = [];
  readonly #links: number[] = [];

  add(patch: number, entries: readonly Entry[]): void {
    for (const { vector, example = NO_EXAMPLE } of entries) {
      this.#vectors.push(toFloat16(vector));
      this.#links.push(patch, example);
    }
  }

  /** Writes them as a batch of their own, and gives the store with that batch added. */
  async appendTo(folder: string, store: Store | undefined, checkpoints = new Checkpoints()): Promise<Store> {
    const batch = {
      entries: this.#vectors.length,
      vectors: await writePart(folder, 'vectors', Buffer.concat(this.#vectors)),
      links: await writePart(folder, 'links', new Uint8Array(Int32Array.from(this.#links).buffer)),
    };
    const batches = [...(store?.batches ?? []), batch];
    const grown = { dimensions: at(this.#vectors, 0).length / 2, thresholds: {}, ...store, batches };
    return {
      ...grown,
      graph: entryCount(batches) >= LEAST_FOR_GRAPH ? await writeGraph(folder, grown, checkpoints) : undefined,
    };
  }
}

/** Every file is read on opening. What a distance needs besides is made when it is first asked for. */
export class StoredEntries implements Disposable {
  readonly #scope = new Scope();

  readonly #index = lazy(async () => {
    const index = this.#scope.own(new VectorIndex(at(this.vectors.shape, 1)));
    await index.add(this.vectors);
    if (this.graph) await index.loadGraph(this.graph);
    return index;
  });

  readonly #sorted = lazy(async () => this.#scope.own(await sortRows(this.vectors)));

  private constructor(
    private readonly vectors: Tensor,
    private readonly links: Buffer,
    private readonly graph: Uint8Array | undefined,
  ) {
    this.#scope.own(vectors);
  }

  static async open(folder: string, { dimensions, batches, graph }: Store): Promise<StoredEntries> {
    const links = [];
    for (const batch of batches) links.push(await readPart(folder, batch.links));
    const saved = graph && (await readPart(folder, graph));
    return new StoredEntries(await loadVectors(folder, batches, dimensions), Buffer.concat(links), saved);
  }

  under(distance: Distance): Entries {
    return {
      nearest: async (queries, k) =>
        queries.length === 0 ? [] : (await this.#search(distance, queries, k)).map((found) => this.#linked(found)),
      nearestVector: async (query) => {
        const index = await this.#index();
        return (await index.vectorsAt([...at(await index.search([query], 1), 0).rows]))[0];
      },
    };
  }

  async #search(distance: Distance, queries: readonly Vector[], k: number): Promise<Matches[]> {
    if (distance === 'cosine') {
      const exact = queries.length >= MANY_QUERIES && at(this.vectors.shape, 0) < MOST_FOR_ONE_PRODUCT;
      return (await this.#index()).search(queries, k, exact ? 0 : undefined);
    }
    using asked = await Tensor.ofRows(queries);
    if (distance !== 'wasserstein') return await nearestRows(this.vectors, asked, k, distance);
    using sorted = await sortRows(asked);
    const found = await nearestRows(await this.#sorted(), sorted, k, 'l1');
    const dimensions = at(asked.shape, 1);
    return found.map(({ rows, scores }) => ({ rows, scores: scores.map((score) => score / dimensions) }));
  }

  #linked({ rows, scores }: Matches): Neighbour[] {
    return Array.from(rows, (row, rank) => {
      const [patch, example] = [this.links.readInt32LE(8 * row), this.links.readInt32LE(8 * row + 4)];
      return { patch, example: example === NO_EXAMPLE ? undefined : example, similarity: at(scores, rank) };
    });
  }

  [Symbol.dispose](): void {
    this.#scope[Symbol.dispose]();
  }
}

// IEEE half precision, which Node 20 cannot write by itself. The addon reads it.

const LARGEST = 65504;
const LEAST_EXPONENT = -14;

const single = new Float32Array(1);
const bits = new Uint32Array(single.buffer);

/** The bits of the nearest value. */
function half(value: number): number {
  single[0] = value;
  const size = Math.abs(value);
  if (!(size <= LARGEST)) throw new RangeError(`${value} does not fit in float16.`);
  const exponent = Math.max((((bits[0] ?? 0) >>> 23) & 255) - 127, LEAST_EXPONENT);
  // The significand's leading 1 carries into the exponent's field, as does a rounding up to the next power of two.
  return (value < 0 ? 0x8000 : 0) + ((exponent - LEAST_EXPONENT) << 10) + Math.round(size * 2 ** (10 - exponent));
}

export function toFloat16(values: Float32Array): Uint8Array {
  const halves = new Uint16Array(values.length);
  for (let i = 0; i < values.length; i++) halves[i] = half(values[i] ?? 0);
  return new Uint8Array(halves.buffer);
}
