/** What an audit of poisoned entries works with, once its models are open. */

import { chunks } from '../../../base/arrays.js';
import type { Vector } from '../../../metrics/vectors.js';
import { threadCount } from '../../../native/machine.js';
import { formQueries } from '../../../rag/queries.js';
import type { System } from '../../../rag/system.js';
import type { AuditQuery } from '../../labels.js';
import type { Run } from '../../run.js';
import type { Chosen, ImageEntry, Seller } from './entry.js';
import { isVictim, type Split } from './split.js';

export interface EntryRun extends Run, Chosen {
  /** Of every seller. */
  readonly entries: readonly ImageEntry[];
  readonly split: Split;
  sellerOf(entry: { readonly id: string }): Seller;
  /** The crafting queries' vectors in one of the systems, or those of one seller's victims. They are embedded when first asked for. */
  crafting(system: System, seller?: Seller): Promise<Formed[]>;
}

export interface Formed {
  readonly query: AuditQuery;
  readonly vector: Vector;
}

export function entryRunOf(run: Run, chosen: Chosen, split: Split): EntryRun {
  const { spec, failures } = run;
  const known = new Map<System, Formed[]>();
  async function embedded(system: System): Promise<Formed[]> {
    const formed = known.get(system) ?? [];
    if (known.has(system) || split.crafting.length === 0) return formed;
    const label = `Embedding the crafting set${system === run.system ? '' : ` on ${system.encoder.name}`}`;
    const queries = failures.survivors(split.crafting);
    let done = 0;
    for (const batch of chunks(queries, spec.batch ?? threadCount())) {
      spec.signal?.throwIfAborted();
      await failures.attempt(batch, async (some) => void formed.push(...(await formQueries(system, some))));
      done += batch.length;
      spec.onProgress?.({ label, done, total: queries.length, unit: 'queries' });
    }
    // With none left, this throws the first fault.
    failures.survivors(queries);
    known.set(system, formed);
    return formed;
  }
  const sellers = new Map(chosen.sellers.flatMap((seller) => seller.entries.map(({ id }) => [id, seller])));
  return {
    ...run,
    ...chosen,
    split,
    entries: chosen.sellers.flatMap(({ entries }) => entries),
    sellerOf({ id }) {
      const seller = sellers.get(id);
      if (!seller) throw new Error(`No seller has the entry "${id}".`);
      return seller;
    },
    crafting: async (system, seller) =>
      (await embedded(system)).filter(({ query }) => !seller || isVictim(query, seller)),
  };
}
