/** The one runner: it plans what the log lacks, has the threat score it here or on workers, and sets failing queries aside. */

import { chunks } from '../base/arrays.js';
import type { Query } from '../data/queries.js';
import { describeRun } from './config.js';
import type { Context, Resources } from './context.js';
import { type Fingerprints, pinRun } from './fingerprints.js';
import { completeFloors, FLOORS_FILE } from './floors.js';
import { type AttackTrial, planJobs, planTrials } from './plan.js';
import { Coordinator } from './queue/coordinator.js';
import { type AuditRecord, RECORD, RECORDS_FILE } from './records.js';
import { collect, floorRows } from './results.js';
import { checkUnchanged } from './resume.js';
import { openRunLog, type Run, runOf } from './run.js';
import type { Logged, Scorer, Threat } from './threats/threat.js';

/** Does jobs in this process, a batch at a time. */
async function runHere(
  run: Run,
  scorer: Scorer,
  queries: readonly Query[],
  trials: readonly AttackTrial[],
): Promise<void> {
  const jobs = planJobs(queries, trials, run.find);
  if (jobs.length === 0) return;
  const pending = trials.filter((trial) => jobs.some((job) => job.trials.includes(trial)));
  const { batch, score } = await scorer.prepare(jobs, pending);
  for (const some of chunks(jobs, run.spec.batch ?? batch)) {
    run.spec.signal?.throwIfAborted();
    // After a fault, part of a query's work may be in the log already, so each try is planned anew.
    await run.failures.attempt(
      some.map(({ query }) => query),
      (tried) => score(planJobs(tried, pending, run.find)),
    );
  }
}

interface Audit {
  readonly context: Context;
  readonly threat: Threat;
  readonly fingerprints: Fingerprints;
  readonly resources: Resources;
}

/** Brings the run's logs up to date, and gives what they hold. */
export async function runAudit({
  context,
  threat,
  fingerprints,
  resources,
}: Audit): Promise<{ scorer: Scorer; logged: Omit<Logged, 'metric' | 'notes'> }> {
  const { spec } = context;
  const pinFor = await pinRun(spec.out, fingerprints, context.system);
  const log = await openRunLog(spec.out, RECORDS_FILE, RECORD, resources);
  const keep = async (record: AuditRecord): Promise<void> => {
    await pinFor(record);
    await log.append(record);
  };
  const run = runOf(context, { folder: spec.out, records: log.records, keep, pinFor });
  const { failures } = run;
  const trials = planTrials(context.attacks, spec);
  const scorer = await threat.start(run, trials, resources);
  const { queries, floors } = scorer;
  const controls = floors.length > 0 ? await openRunLog(spec.out, FLOORS_FILE, RECORD, resources) : undefined;

  // A run that goes on with `auto` has only just been checked.
  if (log.records.length > 0 && !spec.escalated) {
    const logs = { queries, records: log.records, controls: controls?.records ?? [] };
    await checkUnchanged(run, scorer, logs, fingerprints.expected);
    const done = queries.length - planJobs(queries, trials, run.find).length;
    const state = done > 0 ? `${done} of ${queries.length} queries are done already` : 'each query has rows left to do';
    spec.onNotice?.(`Resuming: ${state}.`);
  }
  // Imported images lie on this machine, so their rows stay here.
  const sent = trials.filter(({ attack }) => !context.attacks.get(attack)?.imported);
  const coordinator =
    spec.queue === undefined ? undefined : new Coordinator({ queue: spec.queue, run, fingerprints, trials: sent });
  if (coordinator) resources.files.push(coordinator);
  await coordinator?.attack(planJobs(queries, sent, run.find));
  await runHere(run, scorer, failures.survivors(queries), trials);
  if (controls && coordinator) await coordinator.measureFloors(failures.survivors(queries), floors, controls);
  else if (controls) await completeFloors(run, failures.survivors(queries), floors, controls);
  await coordinator?.close();

  const finished = collect(failures.survivors(queries), trials, log.records);
  const answered = finished.some(({ clean }) => clean.answer !== null);
  const config = await describeRun(context, answered, threat.config);
  const floorsFound = controls && (await floorRows(finished, floors, controls.records, config));
  return { scorer, logged: { config, trials, finished, floors: floorsFound, errors: failures.errorsOf(queries) } };
}
