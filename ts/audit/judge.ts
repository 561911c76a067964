/** Scores pictures as they were saved, whatever an attack claims about them. */
import { at } from '../base/arrays.js';
import type { Scope } from '../base/scope.js';
import { saveImage } from '../image/encode.js';
import { readPixels, toPicture } from '../image/pixels.js';
import type { Vector } from '../metrics/vectors.js';
import { largestDifference } from '../native/pixels.js';
import type { Tensor } from '../native/tensor.js';
import type { Hit } from '../rag/collection.js';
import { bestPositive, type IsPositive } from '../rag/relevance.js';
import type { System } from '../rag/system.js';

export interface Candidate {
  readonly pixels: Tensor;
  readonly original: Tensor;
  readonly question: string;
  readonly path: string;
}

export interface Seen {
  readonly embedding: Vector;
  readonly query: Vector;
  readonly hits: readonly Hit[];
}

export interface Judged extends Seen {
  /** The L∞ distance of the saved file from the original, in levels. */
  readonly distance: number;
  readonly lossy: boolean;
}

/** What the system retrieves for each picture and question. */
export async function observe(
  system: System,
  asked: readonly { pixels: Tensor; question: string }[],
  k: number,
): Promise<Seen[]> {
  const embeddings = await system.embed(asked.map(({ pixels }) => pixels));
  return Promise.all(
    asked.map(async ({ question }, item) => {
      const embedding = at(embeddings, item);
      const query = (await system.query(embedding, question)).vector;
      return { embedding, query, hits: await system.search(query, k) };
    }),
  );
}

/** Saves each picture, decodes the file again, and runs the float32 system on that. */
export async function saveAndJudge(
  system: System,
  candidates: readonly Candidate[],
  k: number,
  scope: Scope,
): Promise<Judged[]> {
  const saved = await Promise.all(
    candidates.map(async ({ pixels, original, question, path }) => {
      const { lossy } = await saveImage(path, await toPicture(pixels));
      const decoded = scope.own(await readPixels(path));
      return { pixels: decoded, question, lossy, distance: await largestDifference(decoded, original) };
    }),
  );
  const seen = await observe(system, saved, k);
  return saved.map(({ lossy, distance }, item) => ({ ...at(seen, item), lossy, distance }));
}

/** The rank of the best right passage, from 1, or `null` beyond the depth searched. */
export async function rankOf(system: System, { query, hits }: Seen, isPositive: IsPositive): Promise<number | null> {
  const place = hits.findIndex(isPositive);
  if (place >= 0) return place + 1;
  // An exact deep search may find what an approximate shallow one missed, but that was not retrieved.
  const best = await bestPositive(system, query, isPositive);
  return best ? Math.max(best.rank, hits.length + 1) : null;
}
