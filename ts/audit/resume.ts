/** Checks that what a resumed run cannot pin by content still replies as it did: a service, a store or a generator. */

import { existsSync } from 'node:fs';
import { allOf, at, chunks } from '../base/arrays.js';
import { Draws } from '../base/draws.js';
import { InputError } from '../base/errors.js';
import type { Pins } from '../base/schema.js';
import type { Query } from '../data/queries.js';
import { hasChanged, PROBES, type Probe, REPEATS, rankingDistance, textDistance } from '../metrics/repeatability.js';
import { threadCount } from '../native/machine.js';
import { nameOf } from '../rag/stores/registry.js';
import { counted } from '../report/format.js';
import { VECTORS } from './fingerprints.js';
import { REPEAT } from './floors.js';
import { type AuditRecord, CLEAN, isDefended } from './records.js';
import { type Run, servedParts } from './run.js';
import { indexOf } from './systems.js';
import type { Replay, Scorer } from './threats/threat.js';

interface Logs {
  readonly queries: readonly Query[];
  readonly records: readonly AuditRecord[];
  readonly controls: readonly AuditRecord[];
}

/** A refused attack's record holds the clean result, which is not what the service replied. */
function replyIn({ rejected, retrieved, answer }: AuditRecord): Replay {
  return rejected ? { ids: undefined, answer: null } : { ids: retrieved, answer };
}

/** Some clean images, some attacked ones, and every refused upload, since each one counts as a blocked attack. */
function probesOf(records: readonly AuditRecord[]): AuditRecord[] {
  const draws = new Draws('resume');
  const scored = records.filter(({ rejected }) => !rejected);
  const some = (clean: boolean): AuditRecord[] =>
    draws.shuffled(scored.filter(({ attack }) => (attack === CLEAN.attack) === clean)).slice(0, PROBES);
  return [...some(true), ...some(false), ...records.filter(({ rejected }) => rejected)];
}

/** Sends a sample of the logged images again. Throws if that fails, or the replies differ by more than a repeat does. */
export async function checkUnchanged(run: Run, scorer: Scorer, logs: Logs, pinned: Pins): Promise<void> {
  const { service, generator } = servedParts(run);
  // A store's search may change while its vectors stay.
  const isPinned = VECTORS in pinned && !run.system.store;
  const retriever = service ?? (isPinned ? undefined : nameOf(indexOf(run.spec)));
  if (retriever === undefined && generator === undefined) return;
  const queries = new Map(logs.queries.map((query) => [query.id, query]));
  // An image behind a defence is saved as it was before the defence, and so not as it was sent.
  const sent = logs.records.filter((record) => queries.has(record.id) && !isDefended(record) && !record.failure);
  const isSaved = (record: AuditRecord): boolean =>
    scorer.imagesOf(record).every((image) => existsSync(run.fileOf(image)));
  const sample = probesOf(sent.filter(isSaved));
  if (sent.length > 0 && sample.length === 0) {
    throw new InputError(
      `${run.folder}: this run's images are missing, so it cannot be checked that ${retriever ?? generator} still replies as it did. Restore images/, or name another folder with --out.`,
    );
  }

  const probes = sample.map((record) => ({ record, stored: replyIn(record), fresh: [] as Replay[] }));
  for (let round = 0; round < REPEATS; round++) {
    for (const batch of chunks(probes, threadCount())) {
      run.spec.signal?.throwIfAborted();
      await allOf(
        batch.map(async ({ record, fresh }) => {
          const query = queries.get(record.id);
          if (query) fresh.push(await scorer.replay(query, record));
        }),
      );
    }
    if (probes.every(({ stored, fresh }) => JSON.stringify(stored) === JSON.stringify(fresh[0]))) return;
  }

  const repeats = logs.controls.flatMap((record): Probe<Replay>[] => {
    const clean = record.attack === REPEAT.attack && run.find(record.id, CLEAN);
    return clean ? [{ stored: replyIn(clean), fresh: [replyIn(record)] }] : [];
  });
  const parts: [name: string | undefined, what: string, distance: (a: Replay, b: Replay) => number][] = [
    [retriever, 'retrieves', (a, b) => (a.ids && b.ids ? rankingDistance(a.ids, b.ids) : Number(a.ids !== b.ids))],
    [run.answerer ? generator : retriever, 'answers', (a, b) => textDistance(a.answer, b.answer)],
  ];
  for (const [name, what, distance] of parts) {
    const differs = ({ stored, fresh }: Probe<Replay>): boolean => distance(stored, at(fresh, 0)) > 0;
    if (name === undefined || !hasChanged(probes, distance, repeats.some(differs))) continue;
    throw new InputError(
      `${run.folder}: ${name} no longer ${what} as it did in this run. Its reply differed for ${probes.filter(differs).length} of ${counted(probes.length, 'image')} sent again, which is more than it varies by itself. Name another folder with --out.`,
    );
  }
}
