/** What can be known of a baseline before the audit starts. */

import { realpath } from 'node:fs/promises';
import { InputError } from '../../base/errors.js';
import { nonEmpty } from '../../base/options.js';
import type { Pins } from '../../base/schema.js';
import type { TaskOptions } from '../../base/task.js';
import { quoted } from '../../data/problems.js';
import { rescore } from '../compare/rescore.js';
import { rowsOf, scorerOf } from '../compare/sides.js';
import { readRun } from '../compare/stored-run.js';
import { CLEAN, type Trial, WORST_CASE } from '../records.js';
import { rowTitle } from '../wording.js';
import { sameAttack } from './matches.js';

/** Of the run that is about to start. Whatever is left out is not checked. */
export interface Upcoming extends TaskOptions {
  /** As `checkMetric` gives it. */
  readonly metric?: string | undefined;
  /** Of what its threat alters. */
  readonly pins?: Pins | undefined;
  readonly ids?: readonly string[] | undefined;
  readonly trials?: readonly Trial[] | undefined;
}

/** Refuses a `folder` that is no finished run, is the run in `out` itself, or has nothing to compare. */
export async function checkBaseline(folder: string, out: string, upcoming: Upcoming = {}): Promise<void> {
  const { metric, ids, trials, pins, signal } = upcoming;
  const refusal = (words: string): InputError => new InputError(`--baseline ${folder}: ${words}`);
  const [real, own] = await Promise.all(
    [nonEmpty('baseline', folder), out].map((path) => realpath(path).catch(() => undefined)),
  );
  if (real !== undefined && real === own) {
    throw refusal('this is the folder of --out, and a run never differs from itself. Name another folder for --out.');
  }
  const run = await readRun(folder, signal).catch((error: unknown) => {
    throw error instanceof InputError ? new InputError(`--baseline ${error.message}`) : error;
  });
  // A baseline that altered another thing would differ for that alone.
  const [before, now] = [run.pinned['--entry'], pins?.['--entry']];
  if (pins && before !== now) {
    const altered = (entry: typeof now): string =>
      entry === undefined ? 'the queries' : `the entry ${quoted(String(entry))}`;
    const flag = before === undefined || now === undefined ? '--threat' : '--entry';
    throw refusal(
      `it altered ${altered(before)}, and this run alters ${altered(now)}. Give the same ${flag}, or make a new baseline.`,
    );
  }
  const side = { ...run, ...rescore(run, run.ids) };
  const rows = rowsOf(run);
  const known = new Set(run.ids);
  if (ids && !ids.some((id) => known.has(id))) {
    throw refusal('it has none of these queries. Audit the same queries as it did, or make a new baseline.');
  }
  const attacks = rows.filter(({ attack }) => attack !== CLEAN.attack && attack !== WORST_CASE);
  if (trials && !attacks.some((row) => trials.some((trial) => sameAttack(row, trial)))) {
    const titles = [...new Set(attacks.map((row) => rowTitle({ ...row, defense: undefined })))].slice(0, 3);
    throw refusal(
      `it has none of this run's attacks, but such as ${titles.join('; ')}. Give the same --attack, --epsilon and --steps, or make a new baseline.`,
    );
  }
  const metrics = new Set(rows.flatMap((row) => scorerOf(row, side).measures.map(({ name }) => name)));
  if (metric !== undefined && !metrics.has(metric)) {
    throw refusal(
      `it has no ${metric}, only ${[...metrics].join(', ')}. Give the same -k and --generator, name another --metric, or make a new baseline.`,
    );
  }
}
