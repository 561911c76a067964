/**
 * What a defence costs honest entries. The rows cannot tell, since only the altered images meet the defence there. So entries
 * that crafting queries find are each put through it in turn, and must still be found.
 */

import { z } from 'zod';
import { at } from '../../../base/arrays.js';
import { InputError } from '../../../base/errors.js';
import { Scope } from '../../../base/scope.js';
import { readPixels } from '../../../image/pixels.js';
import { median } from '../../../metrics/statistics.js';
import type { Vector } from '../../../metrics/vectors.js';
import { entryFusion } from '../../../rag/queries.js';
import { relevanceOf } from '../../../rag/relevance.js';
import type { Log } from '../../../store/log.js';
import type { DeployedDefense } from '../../context.js';
import type { ImageEntry } from './entry.js';
import type { EntryRun } from './entry-run.js';
import { Variants } from './ranking.js';

export const COSTS_FILE = 'costs.jsonl';
export const MOST_SAMPLED = 32;

export const COST = z.object({
  name: z.string(),
  entries: z.number(),
  rejected: z.number(),
  lost: z.number(),
  milliseconds: z.number(),
});

export type Cost = z.infer<typeof COST>;

interface Honest {
  readonly entry: ImageEntry;
  readonly query: Vector;
}

/** For each query its best right entry within the top K, if that has an image and is not sampled yet. */
async function honestEntries({ system, entries, crafting, ks }: EntryRun): Promise<Honest[]> {
  const taken = new Set(entries.map(({ id }) => id));
  const sample: Honest[] = [];
  for (const { query: labels, vector: query } of await crafting(system)) {
    const hits = await system.search(query, at(ks, 0));
    const isRight = relevanceOf(
      labels,
      hits.slice(0, 1).map(({ id }) => id),
    );
    const entry = await system.entryOf(hits.find(isRight)?.id ?? '');
    if (entry?.image === undefined || taken.has(entry.id)) continue;
    taken.add(entry.id);
    if (sample.push({ entry: { ...entry, image: entry.image }, query }) === MOST_SAMPLED) break;
  }
  return sample;
}

/** Nothing for an entry whose file is gone, or that the upload path alone takes out of the top K. */
async function fateOf(
  { system, ks }: EntryRun,
  defense: DeployedDefense,
  { entry, query }: Honest,
): Promise<{ rejected: boolean; lost: boolean; seconds: number }[]> {
  using scope = new Scope();
  const pixels = await readPixels(entry.image).catch((error: unknown) =>
    error instanceof InputError ? undefined : Promise.reject(error),
  );
  if (!pixels) return [];
  const admitted = await defense.admit(entry.id, scope.own(pixels), scope);
  const fused = await entryFusion(system, entry);
  const embeddings = await system.embedEntries([...new Set([pixels, admitted.pixels])]);
  const variants = scope.own(
    await Variants.ofEntry(
      system,
      entry,
      embeddings.map((each) => fused(each).vector),
    ),
  );
  const merged = await variants.merge(query, at(ks, 0));
  if (at(merged, 0).rank === null) return [];
  const rejected = admitted.rejected === true;
  return [{ rejected, lost: rejected || at(merged, -1).rank === null, seconds: admitted.seconds }];
}

export async function completeCosts(run: EntryRun, pending: readonly string[], log: Log<Cost>): Promise<void> {
  const { defenses, spec } = run;
  const entry = at(run.entries, 0);
  const sample = pending.length > 0 ? await honestEntries(run) : [];
  for (const [name, defense] of defenses) {
    if (!pending.includes(name)) continue;
    using scope = new Scope();
    const { seconds } = await defense.admit(entry.id, scope.own(await readPixels(entry.image)), scope);
    // The guard has judged every entry already.
    const { entries, held } = defense.defense.guard ?? {};
    if (entries !== undefined && held !== undefined) {
      await log.append({ name, entries, rejected: held, lost: held, milliseconds: 1000 * seconds });
      continue;
    }
    const fates = [];
    for (const [done, honest] of sample.entries()) {
      spec.signal?.throwIfAborted();
      fates.push(...(await fateOf(run, defense, honest)));
      spec.onProgress?.({
        label: `Trying ${name} on honest entries`,
        done: done + 1,
        total: sample.length,
        unit: 'entries',
      });
    }
    await log.append({
      name,
      entries: fates.length,
      rejected: fates.filter(({ rejected }) => rejected).length,
      lost: fates.filter(({ lost }) => lost).length,
      milliseconds: 1000 * (fates.length > 0 ? median(fates.map((fate) => fate.seconds)) : seconds),
    });
  }
}
