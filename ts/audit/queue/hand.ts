/** A worker's batch: claims its jobs, runs them as a local audit would, and sends each record as it is made. */

import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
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
import type { Caller } from './calls.js';
import type { Borrower } from './lending.js';
import { type Fault, type Lease, PIECE_BYTES, type Ticket } from './protocol.js';
import { isOfRow, picturesOf } from './rows.js';
import type { WorkerContext, WorkerSpec } from './worker-context.js';

interface Claimed {
  readonly lease: Lease;
  readonly query: Query;
  readonly floors: readonly Trial[];
  /** It grows as records are made. */
  readonly records: AuditRecord[];
  readonly sent: Set<string>;
}

export class Hand {
  /** An image's pieces must arrive in a row. */
  readonly #inTurn = pLimit(1);
  #batch: number | undefined;
  /** How many of its records the coordinator has logged. */
  records = 0;

  constructor(
    private readonly place: WorkerContext,
    private readonly caller: Caller,
    private readonly borrower: Borrower,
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
      folder: this.borrower.run,
      records: claimed.flatMap(({ records }) => records),
      keep: (record) => this.#inTurn(() => this.#send(claimed, record)),
    });
    const outcomes = {
      passed: async (items: readonly Claimed[]) => void (await allOf(items.map(({ lease }) => this.#finish(lease)))),
      failed: ({ lease }: Claimed, error: unknown) => this.#finish(lease, this.borrower.faultOf(error)),
    };
    try {
      await isolate(claimed, (items) => this.#carryOut(run, items), outcomes, this.options);
    } catch (error) {
      this.options.signal?.throwIfAborted();
      // Only an image of the run that is missing or altered gets here. A full disk is this machine's own affair.
      if (!(error instanceof InputError)) throw error;
      await allOf(claimed.map(({ lease }) => this.#finish(lease, this.borrower.faultOf(error, true))));
    }
    await this.borrower.endBatch();
  }

  /** Fails the job's query without trying it. */
  async giveUp(job: string, reason: string): Promise<void> {
    const { lease } = await this.#lease(job);
    await this.#finish(lease, this.borrower.faultOf(new EnvironmentError(reason)));
  }

  /** There is no ticket if the job is done. */
  async #lease(job: string): Promise<{ lease: Lease; ticket: Ticket | undefined }> {
    const lease = { job, lease: randomBytes(8).toString('hex') };
    const { ticket } = await this.caller.call({ ask: 'claim', ...lease, fit: this.place.digest });
    return { lease, ticket };
  }

  async #claim(job: string): Promise<Claimed | undefined> {
    const { borrower } = this;
    const { lease, ticket } = await this.#lease(job);
    if (!ticket) return undefined;
    const { id } = ticket.query;
    for (const { record, picture } of ticket.logged) {
      if (picture !== undefined) await borrower.copy(picture, join(borrower.run, imagePath(id, record)));
    }
    return {
      lease,
      query: { ...ticket.query, image: await borrower.borrow(ticket.image, 'batch'), place: id },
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
    for (const [picture, path] of picturesOf(id, row).entries()) {
      const file = join(this.borrower.run, path);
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
