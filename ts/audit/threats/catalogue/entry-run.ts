/** What an audit of one entry works with, once its models are open. */

import { chunks } from '../../../base/arrays.js';
import type { Vector } from '../../../metrics/vectors.js';
import { threadCount } from '../../../native/machine.js';
import type { Tensor } from '../../../native/tensor.js';
import type { System } from '../../../rag/system.js';
import type { AuditQuery } from '../../labels.js';
import { formQueries } from '../../observe.js';
import type { Run } from '../../run.js';
import type { ImageEntry, Split } from './entry.js';

export interface EntryRun extends Run {
  readonly entry: ImageEntry;
  readonly split: Split;
  /** The entry's unaltered image. */
  readonly original: Tensor;
  /** The crafting queries' vectors in one of the systems. They are embedded when first asked for. */
  crafting(system: System): Promise<Formed[]>;
}

interface Formed {
  readonly query: AuditQuery;
  readonly vector: Vector;
}

export function entryRunOf(run: Run, entry: ImageEntry, split: Split, original: Tensor): EntryRun {
  const { spec, failures } = run;
  const known = new Map<System, Formed[]>();
  async function crafting(system: System): Promise<Formed[]> {
    const formed = known.get(system) ?? [];
    if (known.has(system)) return formed;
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
  return { ...run, entry, split, original, crafting };
}
