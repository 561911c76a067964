/** Does an audit's jobs in this process. */
import type { Attacker } from '../attacks/attacker.js';
import { chunks, sum } from '../base/arrays.js';
import { roughly } from '../base/duration.js';
import type { Query } from '../data/queries.js';
import type { System } from '../rag/system.js';
import type { Run } from './cases.js';
import type { FailedQueries } from './failures.js';
import { Meter } from './meter.js';
import type { AuditOptions } from './options.js';
import { measurePace, type Pace } from './pace.js';
import { type AttackTrial, attackOf, type Catalogue, crafts, type Job, planJobs } from './plan.js';
import { type AuditRecord, isDefended } from './records.js';
import { runBatch } from './runner.js';

export function questionsOf(system: System, queries: readonly Query[]): string[] {
  return [...new Set(queries.map(({ question }) => question))].filter((question) => system.reads(question));
}

/** Does the work that all queries share, so that no query's time includes it. */
export async function prepareAttacks(
  attacker: Attacker,
  attacks: Catalogue,
  trials: readonly AttackTrial[],
): Promise<void> {
  for (const trial of trials.filter(crafts)) {
    for (const member of trial.steps > 0 ? attacker.ensemble : [attacker])
      await attackOf(attacks, trial).prepare(member);
  }
}

export function paceOf(
  run: Run,
  attacks: Catalogue,
  trials: readonly AttackTrial[],
  queries: readonly Query[],
): Promise<Pace> {
  const crafting = trials.filter(crafts);
  return measurePace(run, queries, {
    gradients: crafting.some(({ steps }) => steps > 0),
    captions: crafting.some((trial) => attackOf(attacks, trial).captions),
    defended: trials.filter(isDefended),
  });
}

interface Work {
  readonly jobs: readonly Job[];
  /** Those that any job has. */
  readonly pending: readonly AttackTrial[];
  /** It grows as records are appended. */
  readonly log: readonly AuditRecord[];
  readonly failures: FailedQueries;
  /** The most calls a second that the system under test takes, if it is a service. */
  readonly rate: number | undefined;
}

export async function complete(
  run: Run,
  attacks: Catalogue,
  { jobs, pending, log, failures, rate = Number.POSITIVE_INFINITY }: Work,
  options: AuditOptions,
): Promise<void> {
  if (jobs.length === 0) return;
  const { attacker } = run;
  // The float32 text tower is a third of the memory, and the questions are all that still need it.
  const crew = attacker.ensemble.map(({ system }) => system);
  const asked = jobs.map(({ query }) => query);
  for (const system of new Set([run.system, ...crew])) {
    await system.questions.embedAll(questionsOf(system, asked), 'questions', options);
    if (!crew.includes(system) || attacker.settings.precision !== 'float32') system.encoder.releaseText('float32');
  }
  await prepareAttacks(attacker, attacks, pending);

  const pace = await paceOf(run, attacks, pending, asked);
  const meter = new Meter(jobs, attacks, attacker.settings, pace, options.onProgress);
  const calls = sum(jobs.map((job) => 1 + job.trials.length));
  options.onNotice?.(
    `Attacking ${jobs.length} ${jobs.length === 1 ? 'query' : 'queries'} will take about ${roughly(meter.seconds + calls / rate)}.`,
  );
  for (const batch of chunks(jobs, options.batch ?? pace.batch)) {
    options.signal?.throwIfAborted();
    await failures.attempt(
      batch.map(({ query }) => query),
      // After a fault, part of a query's work may be in the log already.
      (some, again) => runBatch(run, attacks, again ? planJobs(some, pending, log) : batch, pending, meter),
    );
  }
}
