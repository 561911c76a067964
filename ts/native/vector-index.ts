/** Nearest-neighbour search, over vectors in memory or in a mapped file. */
import { addon, type Handle, type Matches } from './addon.js';
import { blameGpu, type Gpu, GpuMemoryError } from './gpu/gpu.js';
import { Tensor } from './tensor.js';

/** How many candidates a walk of the HNSW graph keeps. */
export const DEFAULT_EFFORT = 256;

/** What an index in memory and a mapped one share. */
class CosineIndex implements Disposable {
  protected constructor(protected readonly handle: Handle<'index'>) {}

  async saveGraph(): Promise<Uint8Array> {
    using bytes = new Tensor(await addon().saveGraph(this.handle));
    return await bytes.levels();
  }

  /** Takes what `saveGraph` gave. Bytes that are unsafe to follow are refused, but only a checksum finds all damage. */
  async loadGraph(saved: Uint8Array): Promise<void> {
    using bytes = await Tensor.of(saved);
    await addon().loadGraph(this.handle, bytes.handle);
  }

  /** Gives at most as many matches as there are vectors. An `effort` of 0 is exact, even with a graph. */
  async search(queries: readonly Float32Array[], k: number, effort: number): Promise<Matches[]> {
    if (queries.length === 0) return [];
    using asked = await Tensor.ofRows(queries);
    return await addon().search(this.handle, asked.handle, k, effort).catch(blameGpu);
  }

  /** The vectors, at the length they were added with. */
  async vectorsAt(rows: readonly number[]): Promise<Float32Array[]> {
    if (rows.length === 0) return [];
    using vectors = new Tensor(await addon().vectorsAt(this.handle, rows));
    return await vectors.rows();
  }

  [Symbol.dispose](): void {
    addon().dispose(this.handle);
  }
}

/** Cosine top-k: exact, or through an HNSW graph once one is built or loaded. */
export class VectorIndex extends CosineIndex {
  constructor(dimensions: number, capacity = 0) {
    super(addon().createIndex(dimensions, capacity));
  }

  /** Takes [count, dimensions]. Refuses all if one is zero or not finite. */
  add(vectors: Tensor): Promise<void> {
    return addon().addVectors(this.handle, vectors.handle);
  }

  buildGraph(): Promise<void> {
    return addon().buildGraph(this.handle);
  }

  override search(queries: readonly Float32Array[], k: number, effort = DEFAULT_EFFORT): Promise<Matches[]> {
    return super.search(queries, k, effort).catch(async (error: unknown) => {
      if (!(error instanceof GpuMemoryError)) throw error;
      await addon().searchOn(this.handle, null);
      return super.search(queries, k, effort);
    });
  }

  /** Later exact searches run there, with the same results. They return to the CPU if the vectors do not fit. */
  searchOn(gpu: Gpu): Promise<void> {
    return addon().searchOn(this.handle, gpu.handle);
  }
}

/** Numbered as in cpp/index/exact.h. */
const NORMS = { l1: 0, l2: 1 } as const;

/** Exact top-k among the rows of [count, dimensions], at the lengths they have. A score is the distance negated. */
export function nearestRows(vectors: Tensor, queries: Tensor, k: number, norm: keyof typeof NORMS): Promise<Matches[]> {
  return addon().nearestRows(vectors.handle, queries.handle, k, NORMS[norm]);
}

/** A copy of a matrix, with each row in rising order. */
export async function sortRows(vectors: Tensor): Promise<Tensor> {
  return new Tensor(await addon().sortRows(vectors.handle));
}

/** How many links a member has on each upper level, and how many candidates they are chosen from. */
export interface Linking {
  readonly connectivity: number;
  readonly effort: number;
}

/**
 * Cosine top-k over a file of float32 rows, which is mapped and never copied. A graph is built in memory by `link`.
 * Once its links and codes are files, `mapGraph` lets searches walk them.
 */
export class MappedIndex extends CosineIndex {
  constructor(path: string, count: number, dimensions: number) {
    super(addon().mapVectors(path, count, dimensions));
  }

  /** Links the rows before `end`. */
  link(end: number, { connectivity, effort }: Linking): Promise<void> {
    return addon().linkRows(this.handle, end, connectivity, effort);
  }

  /** The int8 copies of the graph's members from `begin` to `end`. */
  async saveCodes(begin: number, end: number): Promise<Uint8Array> {
    using bytes = new Tensor(await addon().saveCodes(this.handle, begin, end));
    return await bytes.levels();
  }

  /** A link that is unsafe to follow fails the search that meets it, but only a checksum finds all damage. */
  mapGraph(links: string, codes: string): Promise<void> {
    return addon().mapGraph(this.handle, links, codes);
  }

  /** The recall of these rows' `k` nearest others at each effort, until one reaches `enough`. */
  recalls(rows: readonly number[], k: number, efforts: readonly number[], enough: number): Promise<number[]> {
    return addon().measureRecalls(this.handle, rows, k, efforts, enough);
  }
}
