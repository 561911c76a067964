/** Queries and entries, as the system sees them. */

import { at } from '../base/arrays.js';
import { Scope } from '../base/scope.js';
import type { Query } from '../data/queries.js';
import { readPixels } from '../image/pixels.js';
import type { Vector } from '../metrics/vectors.js';
import { sha256File } from '../store/checksum.js';
import { type Fused, fuse } from './fusion.js';
import type { System } from './system.js';

/** Each query as the system forms it. Queries that share an image share its embedding. */
export async function formQueries<Q extends Query>(
  system: System,
  queries: readonly Q[],
): Promise<{ query: Q; vector: Vector }[]> {
  using scope = new Scope();
  const images = [...new Set(queries.map(({ image }) => image).filter(Boolean))];
  const pixels = [];
  for (const image of images) pixels.push(scope.own(await readPixels(image)));
  const embeddings = pixels.length > 0 ? await system.embed(pixels) : [];
  const form = async ({ image, question }: Q): Promise<Vector> =>
    image === ''
      ? system.typed(question)
      : (await system.query(at(embeddings, images.indexOf(image)), question)).vector;
  return Promise.all(queries.map(async (query) => ({ query, vector: await form(query) })));
}

/** What a query shares with its repeats: its image, or its words if it is typed. */
export async function repeatKeys(queries: readonly Query[], signal: AbortSignal | undefined): Promise<string[]> {
  const digests = new Map<string, string>();
  for (const image of new Set(queries.map((query) => query.image).filter(Boolean))) {
    signal?.throwIfAborted();
    digests.set(image, await sha256File(image));
  }
  const wordsOf = (text: string): string => text.normalize('NFKC').toLowerCase().replace(/\s+/g, ' ').trim();
  return queries.map(({ image, question }) => digests.get(image) ?? `typed ${wordsOf(question)}`);
}

/** From the embedding of an entry's image to the vector that the index would hold for it. */
export async function entryFusion(
  system: System,
  { id, text }: { id: string; text: string },
): Promise<(image: Vector) => Fused> {
  const { fusion, textWeight } = system.manifest;
  const words = text === '' ? undefined : await system.base.textVector(id);
  return (image) => fuse(fusion, image, words, textWeight);
}
