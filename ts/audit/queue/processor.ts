/** A worker's batches: it takes jobs, runs them as a local audit would, and reports each record as it is made. */

import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Job, Worker } from 'bullmq';
import pLimit from 'p-limit';
import { allOf } from '../../base/arrays.js';
import { EnvironmentError, InputError } from '../../base/errors.js';
import type { Resources } from '../context.js';
import { isolate } from '../failures.js';
import { FLOORS, measureFloor } from '../floors.js';
import { planJobs } from '../plan.js';
import { type AuditRecord, CLEAN, imagePath, keyOf } from '../records.js';
import { type Run, runOf } from '../run.js';
import type { Connection } from './connection.js';
import type { FileClient } from './files.js';
import {
  type Attempt,
  type Fault,
  type Notice,
  PREFIX,
  Refusal,
  type Report,
  TICKET,
  type Ticket,
} from './protocol.js';
import { imagesOf, isOfRow } from './results.js';
import type { WorkerContext } from './worker-context.js';

/** A job that has outlived so many workers may be what ends them, and is run alone. */
const SUSPECT_STALLS = 2;
/** One that has outlived so many has failed. */
const FATAL_STALLS = 4;

/** A job whose lock this worker has taken. */
interface Taken {
  readonly job: Job;
  readonly ticket: Ticket;
  readonly attempt: Attempt;
  /** Those that it has made. */
  readonly records: AuditRecord[];
  readonly uploaded: Set<string>;
}

interface Assignment {
  /** The name of the run's queue. */
  readonly run: string;
  readonly notice: Notice;
  /** This worker's id within the run. */
  readonly worker: string;
}

/** It takes BullMQ's jobs itself, since it attacks several as one batch. */
export class Processor {
  readonly #worker: Worker;
  readonly #taken = new Set<Taken>();
  /** An image's pieces must arrive in a row. */
  readonly #inTurn = pLimit(1);
  #batch: number | undefined;
  /** How many it has reported. */
  records = 0;

  constructor(
    private readonly connection: Connection,
    private readonly assignment: Assignment,
    private readonly context: WorkerContext,
    private readonly remote: FileClient,
    private readonly resources: Resources,
  ) {
    const { lockMs } = assignment.notice;
    this.#worker = new connection.bullmq.Worker(assignment.run, null, {
      connection: connection.redis,
      prefix: PREFIX,
      lockDuration: lockMs,
      stalledInterval: Math.ceil(lockMs / 4),
      // It is the coordinator that counts a query as failed.
      maxStalledCount: Number.MAX_SAFE_INTEGER,
    }).on('error', () => {});
  }

  /** The first query shows how many fit in memory. */
  get batch(): number {
    return this.context.spec.batch ?? this.#batch ?? 1;
  }

  /** From now on, the jobs of a worker that has died go back to the queue. */
  watchForStalls(): Promise<void> {
    return this.connection.wait(this.#worker.startStalledCheckTimer(), this.context.spec.signal);
  }

  async extendLocks(): Promise<void> {
    const { lockMs } = this.assignment.notice;
    await Promise.all([...this.#taken].map(({ job, attempt }) => this.#try(job.extendLock(attempt.token, lockMs))));
  }

  /** Does a batch of at most `share` jobs. False, if none was waiting. */
  async runBatch(share: number): Promise<boolean> {
    await this.#take(Math.min(this.batch, share));
    const [first] = this.#taken;
    if (!first) return false;
    if (first.job.stalledCounter >= FATAL_STALLS) {
      const reason = `${first.job.stalledCounter} workers died or fell silent while they held it. Check their memory, or raise --lock-time.`;
      await this.#complete(first, this.remote.faultOf(new EnvironmentError(reason)));
    } else await this.#work([...this.#taken]);
    return true;
  }

  async #take(most: number): Promise<void> {
    const { digest, spec } = this.context;
    while (this.#taken.size < most) {
      const token = randomUUID();
      const job = await this.connection.wait(this.#worker.getNextJob(token, { block: false }), spec.signal);
      if (!job) return;
      const suspect = job.stalledCounter >= SUSPECT_STALLS;
      const ticket = TICKET.safeParse(job.data).data;
      if (!ticket || (suspect && this.#taken.size > 0)) await this.#try(job.moveToWait(token));
      else
        this.#taken.add({
          job,
          ticket,
          attempt: { token, left: ticket.left, digest },
          records: [],
          uploaded: new Set(),
        });
      if (!ticket) throw new Refusal("it cannot read the audit's jobs. Install the same build of ragproof on both.");
      if (suspect) return;
    }
  }

  async #work(batch: readonly Taken[]): Promise<void> {
    const { context, remote } = this;
    for (const { ticket } of batch) await this.#fetch(ticket);
    const run = runOf(context, {
      folder: remote.run,
      records: batch.flatMap(({ ticket }) => ticket.logged.map(({ record }) => record)),
      keep: (record) => this.#inTurn(() => this.#report(batch, record)),
    });
    const outcomes = {
      passed: async (some: readonly Taken[]) => void (await allOf(some.map((taken) => this.#complete(taken)))),
      failed: (taken: Taken, error: unknown) => this.#complete(taken, remote.faultOf(error)),
    };
    try {
      await isolate(batch, (some) => this.#carryOut(run, some), outcomes, context.spec);
    } catch (error) {
      context.spec.signal?.throwIfAborted();
      // Only an image of the run that is missing or altered gets here. A full disk is this machine's own affair.
      if (!(error instanceof InputError)) throw error;
      await allOf([...this.#taken].map((taken) => this.#complete(taken, remote.faultOf(error, true))));
    }
    await remote.endBatch();
  }

  async #fetch({ query, image, logged, shown }: Ticket): Promise<void> {
    const { remote } = this;
    await remote.fetch(image, 'batch');
    for (const each of shown) await remote.copy(each.image, join(remote.run, each.path));
    for (const each of logged) {
      if (each.image !== undefined) await remote.copy(each.image, join(remote.run, imagePath(query.id, each.record)));
    }
  }

  async #carryOut(run: Run, batch: readonly Taken[]): Promise<void> {
    const items = batch.map(({ ticket: { query, image, floors } }) => ({
      query: { ...query, image: this.remote.pathOf(image, 'batch'), place: query.id },
      floors: FLOORS.filter(({ attack }) => floors.includes(attack)),
    }));
    const { threat, trials } = this.context;
    const jobs = items.flatMap(({ query, floors }) => (floors.length > 0 ? [] : planJobs([query], trials, run.find)));
    if (jobs.length > 0) {
      const { batch, score } = await (await threat.start(run, trials, this.resources)).prepare(jobs, trials);
      this.#batch ??= batch;
      await score(jobs);
    }
    await allOf(
      items.map(async ({ query, floors }) => {
        for (const floor of floors)
          if (!run.find(query.id, floor)) await run.append(await measureFloor(run, query, floor));
      }),
    );
  }

  /** The images go first, so that the log never names one that the run lacks. */
  async #report(batch: readonly Taken[], record: AuditRecord): Promise<void> {
    const { id } = record;
    const taken = batch.find(({ ticket }) => ticket.query.id === id);
    const row = [CLEAN, ...this.context.trials, ...FLOORS].find((each) => isOfRow(record, each));
    if (!taken || !row) throw new Error(`No job asked for this record of "${id}".`);
    const { job, attempt, records, uploaded } = taken;
    for (const [image, path] of imagesOf(id, row).entries()) {
      const file = join(this.remote.run, path);
      if (uploaded.has(path) || !existsSync(file)) continue;
      await this.remote.upload(file, { job: job.id ?? '', attempt, row: keyOf(id, row), image });
      uploaded.add(path);
    }
    records.push(record);
    this.records++;
    await this.#try(job.updateProgress({ worker: this.assignment.worker, attempt, records } satisfies Report));
  }

  async #complete(taken: Taken, fault?: Fault): Promise<void> {
    const { job, attempt, records } = taken;
    const report: Report = { worker: this.assignment.worker, attempt, records, fault };
    await this.#try(job.moveToCompleted(report, attempt.token, false));
    this.#taken.delete(taken);
  }

  /** If the lock has lapsed or Redis has lost the job, the job is done again from what the log holds. */
  #try(command: Promise<unknown>): Promise<unknown> {
    return this.connection.ifPossible(command, this.context.spec.signal);
  }

  /** Hands back the jobs that are unfinished. */
  async close(): Promise<void> {
    await this.connection.tidy([...this.#taken].map(({ job, attempt }) => job.moveToWait(attempt.token)));
    await this.connection.tidy([this.#worker.close(true)]);
  }
}
