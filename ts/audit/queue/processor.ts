/** A worker's batches: it takes jobs, runs them as a local audit would, and reports each record as it is made. */

import { randomBytes, randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Job, Worker } from 'bullmq';
import pLimit from 'p-limit';
import { allOf } from '../../base/arrays.js';
import { EnvironmentError, InputError } from '../../base/errors.js';
import type { Query } from '../../data/queries.js';
import type { Resources } from '../context.js';
import { isolate } from '../failures.js';
import { FLOORS, measureFloor } from '../floors.js';
import { planJobs } from '../plan.js';
import { type AuditRecord, CLEAN, imagePath, keyOf, type Trial } from '../records.js';
import { type Run, runOf } from '../run.js';
import type { Connection } from './connection.js';
import type { FileClient } from './files.js';
import { type Fault, type Lease, PIECE_BYTES, PREFIX, type Ticket } from './protocol.js';
import { imagesOf, isOfRow } from './results.js';
import type { RpcClient } from './rpc.js';
import type { WorkerContext, WorkerSpec } from './worker-context.js';

/** A job that has outlived so many workers may be what ends them, and is run alone. */
const SUSPECT_STALLS = 2;

export class Consumer {
  readonly #worker: Worker;
  readonly #token = randomUUID();
  #held: Job[] = [];

  constructor(
    private readonly connection: Connection,
    run: string,
    private readonly lockMs: number,
    private readonly signal: AbortSignal,
  ) {
    this.#worker = new connection.bullmq.Worker(run, null, {
      connection: connection.redis,
      prefix: PREFIX,
      lockDuration: lockMs,
      stalledInterval: Math.ceil(lockMs / 4),
      // It is the coordinator that counts a query as failed.
      maxStalledCount: Number.MAX_SAFE_INTEGER,
    }).on('error', () => {});
  }

  /** From now on, the jobs of a worker that has died go back to the queue. */
  watchForStalls(): Promise<void> {
    return this.connection.wait(this.#worker.startStalledCheckTimer(), this.signal);
  }

  async take(most: number): Promise<readonly Job[]> {
    while (this.#held.length < most) {
      const job = await this.connection.wait(this.#worker.getNextJob(this.#token, { block: false }), this.signal);
      if (!job) break;
      const suspect = job.stalledCounter >= SUSPECT_STALLS;
      if (suspect && this.#held.length > 0) await this.#try(job.moveToWait(this.#token));
      else this.#held.push(job);
      if (suspect) break;
    }
    return [...this.#held];
  }

  async extendLocks(): Promise<void> {
    await Promise.all(this.#held.map((job) => this.#try(job.extendLock(this.#token, this.lockMs))));
  }

  async complete(): Promise<void> {
    await Promise.all(this.#held.splice(0).map((job) => this.#try(job.moveToCompleted(null, this.#token, false))));
  }

  /** The lock may have lapsed, or Redis lost the job. Either way the coordinator knows what is left. */
  #try(command: Promise<unknown>): Promise<unknown> {
    return this.connection.wait(
      command.catch(() => {}),
      this.signal,
    );
  }

  /** Hands back the jobs that are unfinished. */
  async close(): Promise<void> {
    await this.connection.tidy(this.#held.splice(0).map((job) => job.moveToWait(this.#token)));
    await this.connection.tidy([this.#worker.close(true)]);
  }
}

interface Claimed {
  readonly lease: Lease;
  readonly query: Query;
  readonly floors: readonly Trial[];
  /** It grows as records are made. */
  readonly records: AuditRecord[];
  readonly sent: Set<string>;
}

export class Processor {
  /** An image's pieces must arrive in a row. */
  readonly #inTurn = pLimit(1);
  #batch: number | undefined;
  /** How many of its records the coordinator has logged. */
  records = 0;

  constructor(
    private readonly place: WorkerContext,
    private readonly caller: RpcClient,
    private readonly remote: FileClient,
    private readonly options: WorkerSpec,
    private readonly resources: Resources,
  ) {}

  /** The first query shows how many fit in memory. */
  get batch(): number {
    return this.options.batch ?? this.#batch ?? 1;
  }

  async work(jobs: readonly string[]): Promise<void> {
    const claimed: Claimed[] = [];
    for (const job of jobs) {
      const item = await this.#claim(job);
      if (item) claimed.push(item);
    }
    if (claimed.length === 0) return;
    const run = runOf(this.place, {
      folder: this.remote.run,
      records: claimed.flatMap(({ records }) => records),
      keep: (record) => this.#inTurn(() => this.#send(claimed, record)),
    });
    const outcomes = {
      passed: async (items: readonly Claimed[]) => void (await allOf(items.map(({ lease }) => this.#finish(lease)))),
      failed: ({ lease }: Claimed, error: unknown) => this.#finish(lease, this.remote.faultOf(error)),
    };
    try {
      await isolate(claimed, (items) => this.#carryOut(run, items), outcomes, this.options);
    } catch (error) {
      this.options.signal?.throwIfAborted();
      // Only an image of the run that is missing or altered gets here. A full disk is this machine's own affair.
      if (!(error instanceof InputError)) throw error;
      await allOf(claimed.map(({ lease }) => this.#finish(lease, this.remote.faultOf(error, true))));
    }
    await this.remote.endBatch();
  }

  /** Fails the job's query without trying it. */
  async giveUp(job: string, reason: string): Promise<void> {
    const { lease } = await this.#lease(job);
    await this.#finish(lease, this.remote.faultOf(new EnvironmentError(reason)));
  }

  /** There is no ticket if the job is done. */
  async #lease(job: string): Promise<{ lease: Lease; ticket: Ticket | undefined }> {
    const lease = { job, lease: randomBytes(8).toString('hex') };
    const { ticket } = await this.caller.call({ ask: 'claim', ...lease, fit: this.place.digest });
    return { lease, ticket };
  }

  async #claim(job: string): Promise<Claimed | undefined> {
    const { remote } = this;
    const { lease, ticket } = await this.#lease(job);
    if (!ticket) return undefined;
    const { id } = ticket.query;
    for (const { record, picture } of ticket.logged) {
      if (picture !== undefined) await remote.copy(picture, join(remote.run, imagePath(id, record)));
    }
    return {
      lease,
      query: { ...ticket.query, image: await remote.borrow(ticket.image, 'batch'), place: id },
      floors: FLOORS.filter(({ attack }) => ticket.floors.includes(attack)),
      records: ticket.logged.map(({ record }) => record),
      sent: new Set(),
    };
  }

  async #carryOut(run: Run, items: readonly Claimed[]): Promise<void> {
    const { threat, trials } = this.place;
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
  async #send(claimed: readonly Claimed[], record: AuditRecord): Promise<void> {
    const { id } = record;
    const item = claimed.find(({ query }) => query.id === id);
    const row = [CLEAN, ...this.place.trials, ...FLOORS].find((each) => isOfRow(record, each));
    if (!item || !row) throw new Error(`No job asked for this record of "${id}".`);
    for (const [picture, path] of imagesOf(id, row).entries()) {
      const file = join(this.remote.run, path);
      if (item.sent.has(path) || !existsSync(file)) continue;
      const bytes = await readFile(file);
      const call = { ask: 'picture', ...item.lease, row: keyOf(id, row), picture, size: bytes.length } as const;
      for (let offset = 0; offset < bytes.length; offset += PIECE_BYTES) {
        const { stale } = await this.caller.call({ ...call, offset }, bytes.subarray(offset, offset + PIECE_BYTES));
        if (stale) break;
      }
      item.sent.add(path);
    }
    const { stale } = await this.caller.call({ ask: 'record', ...item.lease, record });
    if (!stale) this.records++;
    item.records.push(record);
  }

  async #finish(lease: Lease, fault?: Fault): Promise<void> {
    await this.caller.call({ ask: 'finish', ...lease, fault });
  }
}
