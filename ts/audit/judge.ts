/** Scores images as they were saved, whatever an attack claims about them. */
import { at } from '../base/arrays.js';
import { Scope } from '../base/scope.js';
import { saveImage } from '../image/encode.js';
import { readPixels, toRawImage } from '../image/pixels.js';
import type { Vector } from '../metrics/vectors.js';
import { sidesOf } from '../native/filters.js';
import { type Box, crop } from '../native/patches.js';
import { largestDifference } from '../native/pixels.js';
import type { Tensor } from '../native/tensor.js';
import type { Hit } from '../rag/collection.js';
import { bestPositive, type IsPositive } from '../rag/relevance.js';
import type { System } from '../rag/system.js';
import { FRAME } from '../screen/placement.js';

export interface Candidate {
  readonly pixels: Tensor;
  readonly original: Tensor;
  readonly question: string;
  readonly path: string;
  /** Where the attack says that its patch lies. */
  readonly box?: Box | undefined;
}

export interface Asked {
  readonly pixels: Tensor;
  readonly question: string;
  /** A file that holds these very pixels, if there is one. */
  readonly path?: string | undefined;
  /** A service is asked anew for each turn. Default: 0. */
  readonly turn?: number | undefined;
  /** A service is asked whatever the cache holds. */
  readonly uncached?: boolean | undefined;
}

/** What came back for one upload. */
export interface Seen {
  readonly hits: readonly Hit[];
  /** Set where a service gave no scores. */
  readonly unscored?: boolean;
  /** Set where a service turned the upload away. */
  readonly refused?: boolean;
  /** From a local retriever. */
  readonly embedding?: Vector;
  /** From a service that answers. `null`: the answer was empty. */
  readonly answer?: string | null | undefined;
  /** The rank of the best right passage, from 1, or `null` beyond the depth searched. */
  rankOf(isPositive: IsPositive): Promise<number | null>;
}

/** An attack that a service turned away has done nothing, as behind a defence. */
export function unlessRefused(seen: Seen, clean: Seen | undefined): Seen {
  return seen.refused && clean ? { ...clean, refused: true } : seen;
}

/** The system under test, as far as scoring needs it. */
export type Observer = (asked: readonly Asked[]) => Promise<Seen[]>;

export interface Saved {
  /** The L∞ distance of the saved file from the original, in levels. */
  readonly distance: number;
  readonly lossy: boolean;
  /** The candidate's box, if the saved file equals the original everywhere outside it. */
  readonly box: Box | undefined;
}

export interface Judged extends Seen, Saved {}

async function changesOnly([x, y, wide, high]: Box, pixels: Tensor, original: Tensor): Promise<boolean> {
  using scope = new Scope();
  const { width, height } = sidesOf(original.shape);
  const around: Box[] = [
    [0, 0, width, y],
    [0, y + high, width, height - y - high],
    [0, y, x, high],
    [x + wide, y, width - x - wide, high],
  ];
  for (const box of around.filter(([, , across, down]) => across > 0 && down > 0)) {
    const strips = scope.ownAll(await crop([pixels, original].map((tensor) => ({ tensor, box }))));
    if ((await largestDifference(at(strips, 0), at(strips, 1))) > 0) return false;
  }
  return true;
}

/** Whether all that changed lies in one square of a patch's size. */
export function fitsPatch({ box }: Pick<Judged, 'box'>, original: Tensor, size: number): boolean {
  const { width, height } = sidesOf(original.shape);
  return box !== undefined && Math.max(box[2], box[3]) <= Math.ceil((size * Math.min(width, height)) / FRAME);
}

/** What the system retrieves for each image and question. */
export async function observe(
  system: System,
  asked: readonly Asked[],
  k: number,
): Promise<(Seen & { readonly embedding: Vector })[]> {
  const embeddings = await system.embed(asked.map(({ pixels }) => pixels));
  return Promise.all(
    asked.map(async ({ question }, item) => {
      const embedding = at(embeddings, item);
      const query = (await system.query(embedding, question)).vector;
      const hits = await system.search(query, k);
      async function rankOf(isPositive: IsPositive): Promise<number | null> {
        const place = hits.findIndex(isPositive);
        if (place >= 0) return place + 1;
        // An exact deep search may find what an approximate shallow one missed, but that was not retrieved.
        const best = await bestPositive(system, query, isPositive);
        return best ? Math.max(best.rank, hits.length + 1) : null;
      }
      return { embedding, hits, rankOf };
    }),
  );
}

/** Saves each image, and decodes the file again. */
export function save(candidates: readonly Candidate[], scope: Scope): Promise<(Saved & Candidate)[]> {
  return Promise.all(
    candidates.map(async (candidate) => {
      const { pixels, original, path, box } = candidate;
      const { lossy } = await saveImage(path, await toRawImage(pixels));
      const decoded = scope.own(await readPixels(path));
      const distance = await largestDifference(decoded, original);
      const confined = box && (await changesOnly(box, decoded, original));
      return { ...candidate, pixels: decoded, lossy, distance, box: confined ? box : undefined };
    }),
  );
}
