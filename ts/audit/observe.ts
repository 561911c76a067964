/** What an upload retrieves: from the local system, or from the user's own service. */

import { readFile } from 'node:fs/promises';
import { allOf, at } from '../base/arrays.js';
import type { TaskOptions } from '../base/task.js';
import { encodePng } from '../image/encode.js';
import { toRawImage } from '../image/pixels.js';
import type { Vector } from '../metrics/vectors.js';
import type { Tensor } from '../native/tensor.js';
import type { Collection, Hit } from '../rag/collection.js';
import { MaskedQuery, VIEWS } from '../rag/masking.js';
import { bestIn, type IsPositive } from '../rag/relevance.js';
import type { System } from '../rag/system.js';
import type { Served, Target } from '../rag/target/target.js';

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

function rankIn(hits: readonly Hit[], ranking: (depth: number) => Promise<Hit[]>): Seen['rankOf'] {
  return async (isPositive) => {
    const place = hits.findIndex(isPositive);
    if (place >= 0) return place + 1;
    // An exact deep search may find what an approximate shallow one missed, but that was not retrieved.
    const best = await bestIn(ranking, isPositive);
    return best ? Math.max(best.rank, hits.length + 1) : null;
  };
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
      return { embedding, hits, rankOf: rankIn(hits, (depth) => system.ranking(query, depth)) };
    }),
  );
}

export interface SeenMasked extends Seen {
  readonly query: MaskedQuery;
  /** What the parts add to a search. */
  readonly seconds: number;
}

/** The same with masking. One at a time, so that each has a time of its own. */
export async function observeMasked(
  system: System,
  asked: readonly Asked[],
  k: number,
  size: number,
): Promise<SeenMasked[]> {
  const seen: SeenMasked[] = [];
  for (const { pixels, question } of asked) {
    const started = performance.now();
    const query = await MaskedQuery.of(system, pixels, question, size);
    const { hits } = await query.search(k);
    // Every view costs the same, and one is the plain search.
    const seconds = ((performance.now() - started) / 1000) * (1 - 1 / VIEWS);
    seen.push({ query, hits, seconds, rankOf: rankIn(hits, (depth) => query.ranking(depth)) });
  }
  return seen;
}

/** A clean image goes as a PNG too, so that it differs from an attacked one in nothing but the attack. */
export async function sendToService(
  target: Target,
  { pixels, question, path, turn, uncached }: Asked,
  k: number,
  { signal }: TaskOptions,
): Promise<Served> {
  const image = path === undefined ? await encodePng(await toRawImage(pixels)) : await readFile(path);
  const request = { image, mediaType: path?.endsWith('.jpg') ? 'image/jpeg' : 'image/png', question, k, signal };
  return uncached ? target.probe(request) : target.ask(request, turn);
}

/** `entries` gives the texts that the service does not. */
export function serviceObserver(target: Target, entries: Collection, k: number, task: TaskOptions): Observer {
  async function observe(asked: Asked): Promise<Seen> {
    const { ids, answer, texts, scores, refused = false } = await sendToService(target, asked, k, task);
    const known = await entries.texts(ids);
    const hits = ids.map((id, place) => ({
      id,
      text: texts?.[place] ?? known[place] ?? '',
      score: scores?.[place] ?? 0,
    }));
    return {
      hits,
      unscored: scores === undefined,
      answer,
      refused,
      // A service shows nothing beyond what it returns.
      rankOf: async (isPositive) => hits.findIndex(isPositive) + 1 || null,
    };
  }
  return (batch) => allOf(batch.map(observe));
}
