/**
 * A search that no one patch can take a hit from. The image is searched whole, and as two parts that lie so far apart
 * that no patch touches both. Each part has places of its own in the results. docs/methods.md has the proof.
 */

import { allOf, at, range } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import { Scope } from '../base/scope.js';
import { cropStage } from '../filters/stages.js';
import type { Stage } from '../graph/stage.js';
import type { Vector } from '../metrics/vectors.js';
import type { Box } from '../native/patches.js';
import { type Sides, sidesOf } from '../native/pixels.js';
import type { Tensor } from '../native/tensor.js';
import type { Hit } from './collection.js';
import type { Fused } from './fusion.js';

/** The whole image, and then the parts. */
export const VIEWS = 3;
const PARTS = VIEWS - 1;

/** A patch's size is its side on an image whose shorter side is this. */
const SHORTER_SIDE = 224;
/** Each part is then a quarter of a square image. */
export const LARGEST_PATCH = SHORTER_SIDE / 2;

/** The most pixels along a side of a patch of that size, on this image. */
export function patchSide(size: number, { width, height }: Sides): number {
  return Math.ceil((size * Math.min(width, height)) / SHORTER_SIDE);
}

/** The parts are the two ends of the longer side. A patch would have to be one pixel larger to touch both. */
export function viewBoxes(whole: Sides, size: number): Box[] {
  const { width, height } = whole;
  const length = Math.max(width, height);
  if (length < PARTS) throw new InputError('An image of one pixel cannot be masked. Give a larger one.');
  const gap = patchSide(size, whole) - 1;
  const first = Math.floor((length - gap) / 2);
  const part = (start: number, end: number): Box =>
    width > height ? [start, 0, end - start, height] : [0, start, width, end - start];
  return [part(0, length), part(0, first), part(first + gap, length)];
}

/** Gives item `n` of a batch as its view number `n % VIEWS`. */
export function viewStage(size: number): Stage {
  return cropStage((whole, item) => at(viewBoxes(whole, size), item % VIEWS));
}

/** They are cut from the upload itself, so no resize or JPEG block of the upload path carries a patch into a part. */
export async function viewsOf(pixels: Tensor, size: number, scope: Scope): Promise<Tensor[]> {
  const parts = viewBoxes(sidesOf(pixels.shape), size).slice(1);
  const { outputs } = await cropStage((_, item) => at(parts, item))(
    parts.map(() => pixels),
    scope,
  );
  return [pixels, ...outputs];
}

/** The first place is the whole image's, and the others are the parts' in turn. Both count from 0. */
function placeOf(part: number, rank: number): number {
  return 1 + PARTS * rank + part;
}

/** The least K at which anything can be certified. */
export const LEAST_K = placeOf(PARTS - 1, 0) + 1;

/**
 * A part's entry takes its place unless it is listed already, and the place then goes to the whole image's next. So it is
 * never later than that place, whatever the other lists hold.
 */
export function interleave(lists: readonly (readonly Hit[])[], k: number): Hit[] {
  const [whole = [], ...parts] = lists;
  const owners = new Map(parts.flatMap((hits, part) => hits.map((hit, rank) => [placeOf(part, rank), hit])));
  const others = [...whole, ...parts.flat()];
  const count = Math.min(k, new Set(others.map(({ id }) => id)).size);
  const listed = new Map<string, Hit>();
  let next = 0;
  while (listed.size < count) {
    let hit = owners.get(listed.size);
    while (!hit || listed.has(hit.id)) hit = at(others, next++);
    listed.set(hit.id, hit);
  }
  return [...listed.values()];
}

/** For each part, the entries that are in the top `k` as long as no patch touches that part. */
function reserved(lists: readonly (readonly Hit[])[], k: number): Hit[][] {
  return lists.slice(1).map((hits, part) => {
    const count = range(hits.length).filter((rank) => placeOf(part, rank) < k).length;
    // A store may break a tie the other way next time.
    return hits.slice(0, count).filter(({ score }) => score !== hits[count]?.score);
  });
}

interface MaskedResult {
  readonly hits: Hit[];
  /** Whether one of the entries that `isWanted` picks stays among the hits, under any patch of the size. */
  certifies(isWanted: (hit: Hit) => boolean): boolean;
}

/** What a masked search needs of the system. */
interface Searcher {
  embed(uploads: readonly Tensor[], options: { afresh: boolean }): Promise<Vector[]>;
  query(image: Vector, question: string): Promise<Fused>;
  search(query: Vector, k: number): Promise<Hit[]>;
  ranking(query: Vector, depth: number): Promise<Hit[]>;
}

/** An image and a question, as a query for each view. */
export class MaskedQuery {
  private constructor(
    private readonly system: Searcher,
    private readonly vectors: readonly Vector[],
  ) {}

  /** No embedding depends on the others in its batch, so a part's is the same bit for bit under a patch elsewhere. */
  static async of(system: Searcher, pixels: Tensor, question: string, size: number): Promise<MaskedQuery> {
    using scope = new Scope();
    return await MaskedQuery.ofEmbeddings(
      system,
      await system.embed(await viewsOf(pixels, size, scope), { afresh: true }),
      question,
    );
  }

  static async ofEmbeddings(system: Searcher, views: readonly Vector[], question: string): Promise<MaskedQuery> {
    return new MaskedQuery(system, await allOf(views.map(async (view) => (await system.query(view, question)).vector)));
  }

  async search(k: number): Promise<MaskedResult> {
    const lists = await allOf(this.vectors.map((vector) => this.system.search(vector, k)));
    return {
      hits: interleave(lists, k),
      certifies: (isWanted) => reserved(lists, k).every((hits) => hits.some(isWanted)),
    };
  }

  /** The best `depth`, however few a store's own search gives. */
  async ranking(depth: number): Promise<Hit[]> {
    return interleave(await allOf(this.vectors.map((vector) => this.system.ranking(vector, depth))), depth);
  }
}
