/** Checks that what a resumed run cannot pin by content still replies as it did: a service, a store or a generator. */

import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { allOf, at, chunks } from '../base/arrays.js';
import { Draws } from '../base/draws.js';
import { InputError } from '../base/errors.js';
import type { TaskOptions } from '../base/task.js';
import type { Query } from '../data/queries.js';
import { readPixels } from '../image/pixels.js';
import { hasChanged, PROBES, type Probe, REPEATS, rankingDistance, textDistance } from '../metrics/repeatability.js';
import { threadCount } from '../native/machine.js';
import { counted } from '../report/format.js';
import { answerTo } from './cases.js';
import { REPEAT } from './floors.js';
import type { Seen } from './judge.js';
import { type AuditRecord, CLEAN, isDefended } from './records.js';
import type { KeptRun } from './run.js';

/** The names of the parts to check. A part that has none is pinned by content. */
export interface Unpinned {
  readonly retriever: string | undefined;
  readonly generator: string | undefined;
}

interface Logs {
  readonly queries: readonly Query[];
  readonly records: readonly AuditRecord[];
  readonly controls: readonly AuditRecord[];
}

interface Reply {
  /** `undefined` for a refused upload. */
  readonly ids: readonly string[] | undefined;
  readonly answer: string | null;
}

/** A refused attack's record holds the clean result, which is not what the service replied. */
function replyIn({ rejected, retrieved, answer }: AuditRecord): Reply {
  return rejected ? { ids: undefined, answer: null } : { ids: retrieved, answer };
}

/** Some clean images, some attacked ones, and every refused upload, since each one counts as a blocked attack. */
function sampleOf(records: readonly AuditRecord[]): AuditRecord[] {
  const draws = new Draws('resume');
  const scored = records.filter(({ rejected }) => !rejected);
  const some = (clean: boolean): AuditRecord[] =>
    draws.shuffled(scored.filter(({ attack }) => (attack === CLEAN.attack) === clean)).slice(0, PROBES);
  return [...some(true), ...some(false), ...records.filter(({ rejected }) => rejected)];
}

/** A run whose vectors are not pinned may have been scored through the index's graph, and not by exact search. */
async function idsOf({ system, ks }: KeptRun, { question }: Query, record: AuditRecord, seen: Seen): Promise<string[]> {
  const ids = seen.hits.map(({ id }) => id);
  if (!system.walksGraph || !seen.embedding || rankingDistance(ids, record.retrieved) === 0) return ids;
  const { vector } = await system.query(seen.embedding, question);
  return (await system.searchQuickly(vector, at(ks, -1))).map(({ id }) => id);
}

async function sendAgain(run: KeptRun, query: Query, record: AuditRecord, unpinned: Unpinned): Promise<Reply> {
  const path = join(run.folder, record.image);
  using pixels = await readPixels(path);
  const seen = at(await run.observe([{ pixels, question: query.question, path, uncached: true }]), 0);
  if (seen.refused) return { ids: undefined, answer: null };
  const ids = await idsOf(run, query, record, seen);
  if (run.answerer && unpinned.generator === undefined) return { ids, answer: record.answer };
  const uncached = { ...run, answerer: run.uncachedAnswerer };
  return { ids, answer: (await answerTo(uncached, query, record.generatorImage ?? record.image, seen)).answer };
}

/** Sends a sample of the logged images again. Throws if that fails, or the replies differ by more than a repeat does. */
export async function checkUnchanged(run: KeptRun, logs: Logs, unpinned: Unpinned, task: TaskOptions): Promise<void> {
  const { retriever, generator } = unpinned;
  if (retriever === undefined && generator === undefined) return;
  const queries = new Map(logs.queries.map((query) => [query.id, query]));
  // An image behind a defence is saved as it was before the defence, and so not as it was sent.
  const sent = logs.records.filter((record) => queries.has(record.id) && !isDefended(record) && !record.failure);
  const isSaved = ({ image, generatorImage = image }: AuditRecord): boolean =>
    [image, generatorImage].every((file) => existsSync(join(run.folder, file)));
  const sample = sampleOf(sent.filter(isSaved));
  if (sent.length > 0 && sample.length === 0) {
    throw new InputError(
      `${run.folder}: this run's images are missing, so it cannot be checked that ${retriever ?? generator} still replies as it did. Restore images/, or name another folder with --out.`,
    );
  }

  const probes = sample.map((record) => ({ record, stored: replyIn(record), fresh: [] as Reply[] }));
  for (let round = 0; round < REPEATS; round++) {
    for (const batch of chunks(probes, threadCount())) {
      task.signal?.throwIfAborted();
      await allOf(
        batch.map(async ({ record, fresh }) => {
          const query = queries.get(record.id);
          if (query) fresh.push(await sendAgain(run, query, record, unpinned));
        }),
      );
    }
    if (probes.every(({ stored, fresh }) => JSON.stringify(stored) === JSON.stringify(fresh[0]))) return;
  }

  const repeats = logs.controls.flatMap((record): Probe<Reply>[] => {
    const clean = record.attack === REPEAT.attack && run.find(record.id, CLEAN);
    return clean ? [{ stored: replyIn(clean), fresh: [replyIn(record)] }] : [];
  });
  const parts: [name: string | undefined, what: string, distance: (a: Reply, b: Reply) => number][] = [
    [retriever, 'retrieves', (a, b) => (a.ids && b.ids ? rankingDistance(a.ids, b.ids) : Number(a.ids !== b.ids))],
    [run.answerer ? generator : retriever, 'answers', (a, b) => textDistance(a.answer, b.answer)],
  ];
  for (const [name, what, distance] of parts) {
    const differs = ({ stored, fresh }: Probe<Reply>): boolean => distance(stored, at(fresh, 0)) > 0;
    if (name === undefined || !hasChanged(probes, distance, repeats.some(differs))) continue;
    throw new InputError(
      `${run.folder}: ${name} no longer ${what} as it did in this run. Its reply differed for ${probes.filter(differs).length} of ${counted(probes.length, 'image')} sent again, which is more than it varies by itself. Name another folder with --out.`,
    );
  }
}
