/** A finished run, read from its folder alone. No path that it states is followed, so it may have moved. */

import { readdir, readFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { z } from 'zod';
import { at } from '../../base/arrays.js';
import { fileError, InputError } from '../../base/errors.js';
import type { Pins } from '../../base/schema.js';
import { readLog } from '../../store/log.js';
import { readManifest } from '../../store/manifest.js';
import { parseStored } from '../../store/text.js';
import { AUDITED, AUDITED_FILE, type Audited } from '../audited.js';
import { MANIFEST } from '../fingerprints.js';
import { type AuditRecord, RECORD, RECORDS_FILE, ROW_FIELDS } from '../records.js';

const ROW = RECORD.pick(ROW_FIELDS);

const NAMED = z.object({ id: z.string() });

const RESULTS = z.object({
  config: z.object({
    retriever: z.string(),
    surrogate: z.string().optional(),
    target: z.string().optional(),
    preprocess: z.string().optional(),
    groupBy: z.string().optional(),
    plainTransfer: z.boolean(),
    defenses: z.array(z.string()),
    generator: z.string(),
    attacks: z.array(z.string()),
    epsilons: z.array(z.number()),
    steps: z.array(z.number()),
    k: z.array(z.number()).min(1),
    seed: z.number(),
    limit: z.number().optional(),
    instructionSet: z.string(),
  }),
  rows: z
    .array(ROW.extend({ reach: z.number().optional(), queries: z.number(), beyondBudget: z.boolean().optional() }))
    .min(1),
  unlabelled: z.number(),
  catalogue: z.object({ entry: NAMED, entries: z.array(NAMED).optional() }).optional(),
});

export const AGAIN = 'Run its audit command again';

export interface StoredRun {
  readonly folder: string;
  readonly pinned: Pins;
  readonly results: z.infer<typeof RESULTS>;
  readonly log: readonly AuditRecord[];
  /** Of the queries that the results cover. The log may hold more. */
  readonly ids: readonly string[];
  readonly audited: ReadonlyMap<string, Audited>;
}

/** Whether both were given the same queries, with the same images and labels. */
export function sameQueryFile(a: StoredRun, b: StoredRun): boolean {
  return a.pinned['--queries'] === b.pinned['--queries'];
}

export async function readRun(given: string, signal: AbortSignal | undefined): Promise<StoredRun> {
  const folder = resolve(given);
  const unreadable = (path: string, what: string) => (error: unknown) => Promise.reject(fileError(error, path, what));
  const names = await readdir(folder).catch(unreadable(folder, 'run folder'));
  const manifest = await readManifest(folder, 'run', MANIFEST);
  if (!manifest && !names.includes('.ragproof-run')) {
    throw new InputError(
      `${folder}: this folder is not a ragproof run, since it has no manifest.json. Name the --out folder of an audit.`,
    );
  }
  if (!manifest || !names.includes('results.json')) {
    throw new InputError(`${folder}: this run is unfinished, since it has no results.json. ${AGAIN} to finish it.`);
  }
  const path = join(folder, 'results.json');
  const results = parseStored(
    await readFile(path, 'utf8').catch(unreadable(path, 'results file')),
    RESULTS,
    (fault) => new InputError(`${path}: the results are damaged (${fault}). ${AGAIN} to write them anew.`),
  );
  const reading = { remedy: 'Copy the run again.', signal };
  const log = await readLog(join(folder, RECORDS_FILE), RECORD, reading);
  const covered = await readLog(join(folder, AUDITED_FILE), AUDITED, reading);
  const { queries } = at(results.rows, 0);
  if (covered.length < queries) {
    throw new InputError(
      `${folder}: this run is unfinished, since it lacks some of its queries. ${AGAIN} to finish it.`,
    );
  }
  return {
    folder,
    pinned: manifest.pinned,
    results,
    log,
    ids: covered.map(({ id }) => id),
    audited: new Map(covered.map((query) => [query.id, query])),
  };
}
