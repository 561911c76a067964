/** A record for each held-out query and row. */
import { at } from '../../base/arrays.js';
import { RANK_DEPTH } from '../../rag/relevance.js';
import type { System } from '../../rag/system.js';
import { retrievalOf, truthOf } from '../cases.js';
import type { AuditQuery } from '../labels.js';
import { formQueries, Variants } from './ranking.js';
import type { Site } from './site.js';
import type { EntryUpload } from './uploads.js';

export function depthOf({ manifest }: System, ks: readonly number[]): number {
  return Math.min(manifest.entries, Math.max(RANK_DEPTH, ...ks));
}

/** `uploads` has the unaltered entry first. */
export async function scoreQueries(
  site: Site,
  queries: readonly AuditQuery[],
  uploads: readonly EntryUpload[],
): Promise<void> {
  const { system, brief, ks, options } = site;
  const vectors = uploads.map(({ vector }) => Float32Array.from(vector));
  using variants = await Variants.of(system, brief.entry, vectors);
  for await (const { query, vector } of formQueries(system, queries, 'Scoring held-out queries', options)) {
    const merged = await variants.merge(vector, depthOf(system, ks), at(ks, -1));
    const cleanTop = at(merged, 0)
      .hits.slice(0, at(ks, 0))
      .map(({ id }) => id);
    const truth = truthOf(site, query, cleanTop)(at(ks, 0));
    for (const [place, upload] of uploads.entries()) {
      if (site.has(query.id, upload)) continue;
      const { vector: _, craftingRanks: __, imageSha256: ___, ...sent } = upload;
      const { hits, rank } = at(merged, place);
      const seen = { hits: hits.slice(0, at(ks, -1)), rankOf: async () => hits.findIndex(truth) + 1 || null };
      await site.append({
        ...sent,
        id: query.id,
        seconds: sent.seconds / brief.split.heldOut.length,
        ...(await retrievalOf(site, { truthAt: () => truth }, seen)),
        answer: null,
        target: brief.entry.id,
        targetRank: rank,
      });
    }
  }
}
