/** Brings a run's logs up to date. */

import { join } from 'node:path';
import type { IsPositive } from '../rag/relevance.js';
import type { Row } from '../report/types.js';
import { openLog } from '../store/log.js';
import { truthOf } from './cases.js';
import { complete } from './complete.js';
import { type AuditConfig, describeRun } from './config.js';
import { FailedQueries, type QueryError } from './failures.js';
import { completeFloors, FLOORS_FILE, floorsFor } from './floors.js';
import type { Inputs } from './inputs.js';
import type { Finished } from './measures.js';
import type { AuditOptions, Choices } from './options.js';
import { type AttackTrial, planJobs, planTrials } from './plan.js';
import { Coordinator } from './queue/coordinator.js';
import { type AuditRecord, RECORD } from './records.js';
import { collect, floorRows } from './results.js';
import { checkUnchanged } from './resume.js';
import { runOf } from './run.js';
import type { Files, Stand } from './stand.js';

/** A run whose logs are complete. */
export interface Logged {
  readonly config: AuditConfig;
  readonly trials: readonly AttackTrial[];
  readonly finished: readonly Finished[];
  readonly floors: readonly Row[] | undefined;
  /** Which entries are right for a query, at a K. */
  truthOf(item: Finished, k: number): IsPositive;
  /** The queries that are not among the finished. */
  readonly errors: readonly QueryError[];
}

export async function fillLog(
  options: AuditOptions,
  choices: Choices,
  inputs: Inputs,
  stand: Stand,
  files: Files,
): Promise<Logged> {
  const { out, queue } = options;
  const { settings } = choices;
  const { queries, attacks } = inputs;
  const { target } = stand;
  const log = await openLog(join(out, 'records.jsonl'), RECORD);
  files.push(log);
  async function keep(record: AuditRecord): Promise<void> {
    await stand.pinFor(record);
    await log.append(record);
  }
  const run = runOf(stand, settings, inputs, { folder: out, records: log.records, keep }, options);

  const floors = floorsFor(queries, target !== undefined || stand.unpinned.generator !== undefined);
  const controls = floors.length > 0 ? await openLog(join(out, FLOORS_FILE), RECORD) : undefined;
  if (controls) files.push(controls);
  await checkUnchanged(
    run,
    { queries, records: log.records, controls: controls?.records ?? [] },
    stand.unpinned,
    options,
  );

  const trials = planTrials(attacks, settings);
  const jobs = planJobs(queries, trials, log.records);
  const pending = trials.filter((trial) => jobs.some((job) => job.trials.includes(trial)));
  if (log.records.length > 0) {
    options.onNotice?.(`Resuming: ${queries.length - jobs.length} of ${queries.length} queries are done already.`);
  }
  const failures = new FailedQueries(options);
  const coordinator =
    queue === undefined
      ? undefined
      : new Coordinator({ queue, options, choices, inputs, stand, run, trials, pending, failures });
  if (coordinator) {
    files.push(coordinator);
    await coordinator.attack(jobs);
  } else await complete(run, attacks, { jobs, pending, log: log.records, failures, rate: target?.rate }, options);

  if (controls) {
    const left = failures.survivors(queries);
    if (coordinator) await coordinator.measureFloors(left, floors, controls);
    else await completeFloors(run, { queries: left, floors, log: controls, failures }, options);
  }
  await coordinator?.close();
  const finished = collect(failures.survivors(queries), trials, log.records);
  const answered = finished.some(({ clean }) => clean.answer !== null);
  const config = await describeRun(options, settings, inputs, stand, answered);
  const floorsFound = controls && (await floorRows(finished, floors, controls.records, config));
  return {
    config,
    trials,
    finished,
    floors: floorsFound,
    errors: failures.errorsOf(queries),
    truthOf: ({ query, clean }, k) => truthOf(run, query, clean.retrieved)(k),
  };
}
