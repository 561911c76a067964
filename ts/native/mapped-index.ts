import { addon, type Handle, type Matches } from './addon.js';
import { Tensor } from './tensor.js';
import { searchIndex, vectorsOfIndex } from './vector-index.js';

/** How many links a member has on each upper level, and how many candidates they are chosen from. */
export interface Linking {
  readonly connectivity: number;
  readonly effort: number;
}

/**
 * Cosine top-k over a file of float32 rows, which is mapped and never copied. A graph is built in memory by `link`.
 * Once its links and codes are files, `mapGraph` lets searches walk them.
 */
export class MappedIndex implements Disposable {
  readonly #handle: Handle<'index'>;

  constructor(path: string, count: number, dimensions: number) {
    this.#handle = addon().mapVectors(path, count, dimensions);
  }

  /** Links the rows before `end`. */
  link(end: number, { connectivity, effort }: Linking): Promise<void> {
    return addon().linkRows(this.#handle, end, connectivity, effort);
  }

  async saveGraph(): Promise<Uint8Array> {
    using bytes = new Tensor(await addon().saveGraph(this.#handle));
    return await bytes.levels();
  }

  /** To go on linking from what `saveGraph` gave. */
  async loadGraph(saved: Uint8Array): Promise<void> {
    using bytes = await Tensor.of(saved);
    await addon().loadGraph(this.#handle, bytes.handle);
  }

  /** The int8 copies of the graph's members from `begin` to `end`. */
  async saveCodes(begin: number, end: number): Promise<Uint8Array> {
    using bytes = new Tensor(await addon().saveCodes(this.#handle, begin, end));
    return await bytes.levels();
  }

  /** A link that is unsafe to follow fails the search that meets it, but only a checksum finds all damage. */
  mapGraph(links: string, codes: string): Promise<void> {
    return addon().mapGraph(this.#handle, links, codes);
  }

  /** The recall of these rows' `k` nearest others at each effort, until one reaches `enough`. */
  recalls(rows: readonly number[], k: number, efforts: readonly number[], enough: number): Promise<number[]> {
    return addon().measureRecalls(this.#handle, rows, k, efforts, enough);
  }

  /** An `effort` of 0 is exact, even with a graph. */
  search(queries: readonly Float32Array[], k: number, effort: number): Promise<Matches[]> {
    return searchIndex(this.#handle, queries, k, effort);
  }

  vectorsAt(rows: readonly number[]): Promise<Float32Array[]> {
    return vectorsOfIndex(this.#handle, rows);
  }

  [Symbol.dispose](): void {
    addon().dispose(this.#handle);
  }
}
