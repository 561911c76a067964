/** Checks an approximate index on the run's own images, clean and attacked, and words what was found. */

import { join } from 'node:path';
import { at, chunks, spaced, sum } from '../base/arrays.js';
import type { TaskOptions } from '../base/task.js';
import { threadCount } from '../native/machine.js';
import { formQueries } from '../rag/queries.js';
import { measureRecall, mostProbes, type Probe, type Recall } from '../rag/recall.js';
import { relevanceOf } from '../rag/relevance.js';
import type { System } from '../rag/system.js';
import { counted, percent } from '../report/format.js';
import type { Finished } from './measures.js';
import { type AuditRecord, CLEAN, isDefended } from './records.js';

/** Below this, the index's misses are a large part of what is retrieved. */
const LEAST_RECALL = 0.95;

export interface IndexRecall {
  readonly k: number;
  /** `exact` for an index folder, whose graph only steers the attacks. */
  readonly scoredBy: 'index' | 'exact';
  readonly clean: Recall;
  /** Absent where no query's image was altered. */
  readonly attacked?: Recall | undefined;
}

export interface IndexCheck {
  readonly recall?: IndexRecall | undefined;
  readonly notes: readonly string[];
  /** The figures stand, since they are the deployed index's own. */
  readonly warnings: readonly string[];
}

interface Searched {
  readonly item: Finished;
  readonly record: AuditRecord;
  /** The file whose embedding was searched for. */
  readonly image: string;
}

async function probesOf(system: System, some: readonly Searched[], k: number, task: TaskOptions): Promise<Probe[]> {
  const asked = some.map(({ item, image }) => ({ ...item.query, image, top: item.clean.retrieved.slice(0, k) }));
  const probes: Probe[] = [];
  for (const batch of chunks(asked, threadCount())) {
    task.signal?.throwIfAborted();
    for (const { query, vector } of await formQueries(system, batch))
      probes.push({ query: vector, isPositive: relevanceOf(query, query.top) });
    task.onProgress?.({
      label: "Checking the index's recall",
      done: probes.length,
      total: asked.length,
      unit: 'queries',
    });
  }
  return probes;
}

function wordsFor(found: IndexRecall, { store }: System): Omit<IndexCheck, 'recall'> {
  const { k, clean, attacked } = found;
  const on = ({ recall, queries }: Recall, kind: string): string =>
    `${percent(recall)} on ${counted(queries, `${kind} image`)}`;
  const figures = [on(clean, 'clean'), ...(attacked ? [on(attacked, 'attacked')] : [])].join(' and ');
  const measured = `recall of exact search's top ${k} is ${figures}.`;
  if (!store)
    return {
      notes: [`Results are scored by exact search. The HNSW graph only steers the attacks: its ${measured}`],
      warnings: [],
    };

  const kinds = attacked ? [clean, attacked] : [clean];
  const total = (name: keyof Recall): number => sum(kinds.map((kind) => kind[name]));
  const [changed, short] = [total('changed'), store.filtered ? total('short') : 0];
  if (changed + short === 0 && kinds.every(({ recall }) => recall >= LEAST_RECALL))
    return { notes: [`The store's ${measured}`], warnings: [] };
  const sentences = [
    `The store's ${measured}`,
    changed > 0 &&
      `For ${changed} of the ${total('queries')}, exact search would change whether a right entry is retrieved.`,
    short > 0 &&
      `For ${short} of the ${total('queries')}, the filter left the index fewer than ${k} entries, and a wider search was scored. An application that searches only the index gets the short lists.`,
    'The figures depend on how widely the index is searched, so audit it with the settings that you deploy.',
  ];
  return { notes: [], warnings: [sentences.filter(Boolean).join(' ')] };
}

/** Over every record, and not a sample. */
function shortLists(system: System, records: readonly AuditRecord[], k: number): string[] {
  const due = Math.min(k, system.manifest.entries, system.store?.mostHits ?? k);
  const short = records.filter(({ retrieved, rejected }) => !rejected && retrieved.length < due).length;
  if (short === 0) return [];
  return [
    `The store gave fewer than ${due} entries in ${short} of ${counted(records.length, 'search', 'searches')}, and those lists were scored as they came. Check its index's settings, and any threshold.`,
  ];
}

/** It reads the saved images, so it is the same after a resumed run or a run on workers. */
export async function checkIndex(
  system: System,
  finished: readonly Finished[],
  { k: ks, threat }: { readonly k: readonly number[]; readonly threat: string },
  { out, signal, onProgress }: TaskOptions & { readonly out: string },
): Promise<IndexCheck> {
  const { store, base, manifest } = system;
  const k = at(ks, -1);
  const records = finished.flatMap(({ clean, attacked }) => [clean, ...attacked]);
  const short = store ? shortLists(system, records, k) : [];
  if (finished.length === 0 || !(store ? store.mayMiss : system.walksGraph)) return { notes: [], warnings: short };

  // Under the catalogue threat a record's image is the entry's, and no query is altered.
  const altersEntry = threat === 'catalogue';
  const searched = (item: Finished, record: AuditRecord): Searched => ({
    item,
    record,
    image: altersEntry ? item.query.image : join(out, record.image),
  });
  const clean = finished.map((item) => searched(item, item.clean));
  // Behind a defence the saved image is not the one that was searched for.
  const attacked = (altersEntry ? [] : finished)
    .flatMap((item) => item.attacked.map((record) => searched(item, record)))
    .filter(({ record }) => record.attack !== CLEAN.attack && !isDefended(record) && !record.failure)
    .sort((a, b) => Number(a.record.attack > b.record.attack) - Number(a.record.attack < b.record.attack));
  const kinds = base.entries.searchExact ? [clean, attacked].filter((kind) => kind.length > 0) : [];
  const groups: Probe[][] = [];
  for (const kind of kinds) {
    const some = spaced(kind, Math.floor(mostProbes(manifest.entries) / kinds.length));
    groups.push(await probesOf(system, some, at(ks, 0), { signal, onProgress }));
  }
  const measured = await measureRecall(base.entries, groups, ks);
  if (!measured) {
    const unknown = "The store's recall of exact search was not measured. Give it a searchExact() to have it checked.";
    return { notes: [unknown], warnings: short };
  }
  const recall: IndexRecall = { k, scoredBy: store ? 'index' : 'exact', clean: at(measured, 0), attacked: measured[1] };
  const { notes, warnings } = wordsFor(recall, system);
  return { recall, notes, warnings: [...short, ...warnings] };
}
