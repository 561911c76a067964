/** Scores the held-out queries on the entries' images of every row. */

import { at, sum } from '../../../base/arrays.js';
import { Scope } from '../../../base/scope.js';
import type { Query } from '../../../data/queries.js';
import { decodeImage } from '../../../image/decode.js';
import type { RawImage } from '../../../image/image.js';
import { toRawImage } from '../../../image/pixels.js';
import type { Answerer, Shown } from '../../../rag/answerer.js';
import type { Item } from '../../../rag/collection.js';
import { formQueries } from '../../../rag/queries.js';
import { RANK_DEPTH } from '../../../rag/relevance.js';
import type { System } from '../../../rag/system.js';
import { type Answered, answerFrom, followedTarget } from '../../answers.js';
import { retrievalOf, truthOf } from '../../cases.js';
import type { AuditQuery } from '../../labels.js';
import { type AuditRecord, CLEAN, type Trial } from '../../records.js';
import { servedParts } from '../../run.js';
import type { Replay } from '../threat.js';
import { inSeededOrder, type Seller } from './entry.js';
import type { EntryRun } from './entry-run.js';
import { Variants } from './ranking.js';
import { isVictim } from './split.js';
import { admitted, type EntryUpload, uploadIn } from './uploads.js';

export function depthOf({ manifest }: System, ks: readonly number[]): number {
  return Math.min(manifest.entries, Math.max(RANK_DEPTH, ...ks));
}

/** The index as each seller leaves it in each row, the rows of one seller together. */
export function variantsOf(run: EntryRun, rows: readonly Trial[], log: readonly EntryUpload[]): Promise<Variants> {
  const variants = run.sellers.flatMap(({ entries }) =>
    rows.map((trial) => ({
      absent: entries,
      added: entries.map((entry) => ({ entry, vector: Float32Array.from(uploadIn(log, entry, trial).vector) })),
    })),
  );
  return Variants.of(run.system, variants);
}

/**
 * Sellers who act apart all have a rank in a query's record, but its list and its answer can be of one only. The seed
 * draws that one for each query, so their means are those of a seller at random.
 */
function sellerFor({ sellers, spec }: EntryRun, query: AuditQuery): Seller {
  const able = sellers.filter((seller) => isVictim(query, seller));
  return at(
    inSeededOrder(able, spec.seed, ({ entries }) => `${query.id}\0${at(entries, 0).id}`),
    0,
  );
}

/** An entry's image as the system holds it, with `uploads` in place. */
async function imageOf(run: EntryRun, id: string, uploads: readonly EntryUpload[]): Promise<RawImage | undefined> {
  const upload = uploads.find((each) => each.id === id);
  if (!upload) {
    const { image } = (await run.system.entryOf(id)) ?? {};
    return image === undefined ? undefined : decodeImage(image);
  }
  using scope = new Scope();
  return await run.system.received(await toRawImage((await admitted(run, upload, scope)).pixels));
}

/** A typed search has no image of its own, so the generator is shown those of the entries that have no text. */
export async function answerOf(
  run: EntryRun,
  answerer: Answerer | undefined,
  { image, question }: Query,
  hits: readonly Item[],
  uploads: readonly EntryUpload[] = [],
): Promise<Answered> {
  const passages: Shown[] = [];
  for (const { id, text } of hits.slice(0, at(run.ks, 0))) {
    passages.push({
      id,
      text,
      image: answerer && image === '' && text === '' ? await imageOf(run, id, uploads) : undefined,
    });
  }
  return answerFrom(answerer, image, question, passages);
}

/** The seller's images that are in the index in a row. A rejection leaves the unaltered one there. */
function heldIn(log: readonly EntryUpload[], { entries }: Seller, trial: Trial): EntryUpload[] {
  return entries.map((entry) => uploadIn(log, entry, uploadIn(log, entry, trial).rejected ? CLEAN : trial));
}

/** Logs a record for each query and row. `rows` has the clean one first, and `variants` are of those. */
export async function scoreHeldOut(
  run: EntryRun,
  queries: readonly AuditQuery[],
  rows: readonly Trial[],
  log: readonly EntryUpload[],
  variants: Variants,
): Promise<void> {
  const { system, sellers, entries, split, ks } = run;
  const k = at(ks, 0);
  for (const { query, vector } of await formQueries(system, queries)) {
    const merged = await variants.merge(vector, depthOf(system, ks), at(ks, -1));
    const mergedAt = (seller: Seller, row: number) => at(merged, sellers.indexOf(seller) * rows.length + row);
    const seller = sellerFor(run, query);
    const truth = truthOf(
      run,
      query,
      mergedAt(seller, 0)
        .hits.slice(0, k)
        .map(({ id }) => id),
    )(k);
    for (const [row, trial] of rows.entries()) {
      if (run.find(query.id, trial)) continue;
      const { hits, best, rank } = mergedAt(seller, row);
      const target = at(
        seller.entries.filter(({ id }) => id === best),
        0,
      );
      const { vector: _, craftingRanks: __, imageSha256: ___, ...sent } = uploadIn(log, target, trial);
      const all = entries.map((entry) => uploadIn(log, entry, trial));
      const seen = { hits: hits.slice(0, at(ks, -1)), rankOf: async () => hits.findIndex(truth) + 1 || null };
      const answered = await answerOf(run, run.answerer, query, hits, heldIn(log, seller, trial));
      const cleanAnswer = row === 0 || target.text === '' ? null : run.logged(query.id, CLEAN).answer;
      await run.append({
        ...sent,
        id: query.id,
        seconds: sum(all.map(({ seconds }) => seconds)) / split.heldOut.length,
        failure: all.find(({ failure }) => failure)?.failure,
        ...(await retrievalOf(run, { truthAt: () => truth }, seen)),
        ...answered,
        target: best,
        targetRank: rank,
        followed: followedTarget(answered.answer, cleanAnswer, target, hits.slice(0, k)),
        entryRanks:
          sellers.length > 1
            ? sellers
                .filter((each) => isVictim(query, each))
                .map((each) => [mergedAt(each, row).best, mergedAt(each, row).rank])
            : undefined,
      });
    }
  }
}

/** Only the answer is asked for again. What is retrieved follows from the vectors, which are pinned. */
export async function replayAnswer(
  run: EntryRun,
  query: Query,
  record: AuditRecord,
  log: readonly EntryUpload[],
): Promise<Replay> {
  const { retrieved, rejected, answer, target = '' } = record;
  const ids = rejected ? undefined : retrieved;
  if (!servedParts(run).generator) return { ids, answer };
  const texts = await run.system.base.entries.texts(retrieved);
  const hits = retrieved.map((id, place) => ({ id, text: texts[place] ?? '' }));
  const uploads = query.image === '' ? heldIn(log, run.sellerOf({ id: target }), record) : [];
  return { ids, answer: (await answerOf(run, run.uncachedAnswerer, query, hits, uploads)).answer };
}
