/** VRAG's Algorithms 1 and 2 as published: an n×n grid, with each cell enlarged to the encoder's input. */
import { at, chunks, range } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { Scope } from '../base/scope.js';
import { isUsable, type Vector } from '../metrics/vectors.js';
import { UncroppedEncoder } from '../models/surrogate.js';
import type { ImageEncoder } from '../models/tower.js';
import { threadCount } from '../native/machine.js';
import { type Box, cover, crop, gridCells, type PatchTensors } from '../native/patches.js';
import type { Tensor } from '../native/tensor.js';
import type { Entries, Entry, Example, Finding, Method, Region } from './method.js';
import { onWhite } from './patch.js';

/** One example gives several entries, so it takes about this many to name three patches and three examples. */
const NEIGHBOURS = 32;

interface PaperSettings {
  readonly grid: number;
  /** The least share of a cell that a patch must hide for the cell to be stored. Default: any. */
  readonly cover?: number | undefined;
}

interface Cell {
  readonly tensor: Tensor;
  readonly box: Box;
}

/** The cells in groups that touch, by a side or a corner. */
function touching(cells: readonly number[], grid: number): number[][] {
  const gap = (a: number, b: number): number =>
    Math.max(Math.abs((a % grid) - (b % grid)), Math.abs(Math.floor(a / grid) - Math.floor(b / grid)));
  const left = new Set(cells);
  const groups: number[][] = [];
  for (const first of left) {
    const group = [first];
    left.delete(first);
    for (const member of group) {
      for (const other of left) if (gap(member, other) === 1 && left.delete(other)) group.push(other);
    }
    groups.push(group);
  }
  return groups;
}

function merged(parts: readonly Region[]): Region {
  const most = (of: (part: Region) => number): number => Math.max(...parts.map(of));
  const [x, y] = [Math.min(...parts.map(({ box }) => box[0])), Math.min(...parts.map(({ box }) => box[1]))];
  return {
    box: [x, y, most(({ box }) => box[0] + box[2]) - x, most(({ box }) => box[1] + box[3]) - y],
    score: most(({ score }) => score),
    neighbours: parts
      .flatMap(({ neighbours }) => neighbours)
      .sort((a, b) => b.similarity - a.similarity)
      .slice(0, NEIGHBOURS),
  };
}

/** It does not own the encoder. */
export class PaperMethod implements Method {
  readonly #encoder: UncroppedEncoder;
  readonly #name: string;
  /** So that matching an image under a second distance costs no second pass. */
  readonly #seen = new WeakMap<Tensor, Vector[]>();

  constructor(
    encoder: ImageEncoder,
    private readonly settings: PaperSettings,
  ) {
    this.#encoder = new UncroppedEncoder(encoder);
    this.#name = encoder.name;
  }

  async describe(sticker: PatchTensors, examples: readonly Example[]): Promise<Entry[]> {
    const { grid, cover: least = 0 } = this.settings;
    const shares = await cover(
      examples.map(({ pasting }) => pasting),
      grid,
      grid,
    );
    // A share is summed in float32, so a cell that is wholly hidden may fall just short of 1.
    const enough = (share: number): boolean => share > 0 && share >= least - 1e-5;
    const cells = examples.flatMap(({ pixels }, example) =>
      this.#cellsOf(pixels)
        .filter((_, cell) => enough(at(at(shares, example), cell)))
        .map((cell) => ({ ...cell, example })),
    );
    using whole = await onWhite(sticker);
    const all = [{ tensor: whole, box: at(gridCells(whole.shape, 1, 1), 0), example: undefined }, ...cells];
    return (await this.#embed(all)).map((vector, index) => ({ vector, example: at(all, index).example }));
  }

  async match(images: readonly Tensor[], entries: Entries, threshold: number): Promise<Finding[]> {
    const fresh = [...new Set(images)].filter((image) => !this.#seen.has(image));
    const vectors = await this.#embed(fresh.flatMap((image) => this.#cellsOf(image)));
    for (const [index, own] of chunks(vectors, this.settings.grid ** 2).entries())
      this.#seen.set(at(fresh, index), own);
    return Promise.all(images.map((image) => this.#find(image, entries, threshold)));
  }

  async #find(image: Tensor, entries: Entries, threshold: number): Promise<Finding> {
    const nearest = await entries.nearest(this.#seen.get(image) ?? [], NEIGHBOURS);
    const cells = this.#cellsOf(image).map(({ box }, cell): Region => {
      const neighbours = at(nearest, cell);
      return { box, score: at(neighbours, 0).similarity, neighbours };
    });
    const flagged = range(cells.length).filter((cell) => at(cells, cell).score >= threshold);
    const regions = touching(flagged, this.settings.grid)
      .map((group) => merged(group.map((cell) => at(cells, cell))))
      .sort((a, b) => b.score - a.score);
    return { best: regions[0] ?? cells.reduce((best, cell) => (cell.score > best.score ? cell : best)), regions };
  }

  #cellsOf(tensor: Tensor): Cell[] {
    return gridCells(tensor.shape, this.settings.grid, this.settings.grid).map((box) => ({ tensor, box }));
  }

  async #embed(cells: readonly Cell[]): Promise<Vector[]> {
    const vectors: Vector[] = [];
    for (const batch of chunks(cells, 4 * threadCount())) {
      using scope = new Scope();
      vectors.push(...(await this.#encoder.embedPixels(scope.ownAll(await crop(batch)))));
    }
    if (vectors.every(isUsable)) return vectors;
    throw new InputError(`${this.#name}: the model gave an embedding that is zero or not finite. Check its weights.`);
  }

  [Symbol.dispose](): void {
    this.#encoder[Symbol.dispose]();
  }
}
