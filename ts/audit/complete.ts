/** Does every job that the log lacks. */
import { chunks, sum } from '../base/arrays.js';
import { roughly } from '../base/duration.js';
import type { Query } from '../data/queries.js';
import type { System } from '../rag/system.js';
import type { Run } from './cases.js';
import { Meter } from './meter.js';
import type { Mishaps } from './mishaps.js';
import type { AuditOptions } from './options.js';
import { measurePace } from './pace.js';
import { type AttackTrial, attackOf, type Catalogue, crafts, planJobs } from './plan.js';
import { type AuditRecord, isDefended } from './records.js';
import { runBatch } from './runner.js';

export function questionsOf(system: System, queries: readonly Query[]): string[] {
  return [...new Set(queries.map(({ question }) => question))].filter((question) => system.reads(question));
}

interface Work {
  readonly queries: readonly Query[];
  readonly trials: readonly AttackTrial[];
  /** It grows as records are appended. */
  readonly log: readonly AuditRecord[];
  readonly mishaps: Mishaps;
  /** The most calls a second that the system under test takes, if it is a service. */
  readonly rate: number | undefined;
}

export async function complete(
  run: Run,
  attacks: Catalogue,
  { queries, trials, log, mishaps, rate = Number.POSITIVE_INFINITY }: Work,
  options: AuditOptions,
): Promise<void> {
  const { attacker } = run;
  const jobs = planJobs(queries, trials, log);
  if (log.length > 0) {
    options.onNotice?.(`Resuming: ${queries.length - jobs.length} of ${queries.length} queries are done already.`);
  }
  if (jobs.length === 0) return;

  // The float32 text tower is a third of the memory, and the questions are all that still need it.
  const crew = attacker.crew.map(({ system }) => system);
  const asked = jobs.map(({ query }) => query);
  for (const system of new Set([run.system, ...crew])) {
    await system.questions.embedAll(questionsOf(system, asked), 'questions', options);
    if (!crew.includes(system) || attacker.settings.precision !== 'float32') system.encoder.releaseText('float32');
  }
  const pending = trials.filter((trial) => jobs.some((job) => job.trials.includes(trial)));
  const crafting = pending.filter(crafts);
  for (const trial of crafting) {
    for (const member of trial.steps > 0 ? attacker.crew : [attacker]) await attackOf(attacks, trial).prepare(member);
  }

  const pace = await measurePace(run, asked, {
    gradients: crafting.some(({ steps }) => steps > 0),
    captions: crafting.some((trial) => attackOf(attacks, trial).captions),
    defended: pending.filter(isDefended),
  });
  const meter = new Meter(jobs, attacks, attacker.settings, pace, options.onProgress);
  const calls = sum(jobs.map((job) => 1 + job.trials.length));
  options.onNotice?.(
    `Attacking ${jobs.length} ${jobs.length === 1 ? 'query' : 'queries'} will take about ${roughly(meter.seconds + calls / rate)}.`,
  );
  for (const batch of chunks(jobs, options.batch ?? pace.batch)) {
    options.signal?.throwIfAborted();
    await mishaps.attempt(
      batch.map(({ query }) => query),
      // After a fault, part of a query's work may be in the log already.
      (some, again) => runBatch(run, attacks, again ? planJobs(some, pending, log) : batch, pending, meter),
    );
  }
}
