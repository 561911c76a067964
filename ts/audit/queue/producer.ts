/** A run's notice and jobs in Redis. Each is put there again and again, so none has to survive a restart. */

import { randomBytes } from 'node:crypto';
import { stat } from 'node:fs/promises';
import { hostname } from 'node:os';
import { basename, resolve } from 'node:path';
import type { Job, Queue, QueueEvents } from 'bullmq';
import { packageFacts } from '../../base/package.js';
import { sha256 } from '../../store/checksum.js';
import type { Connection } from './connection.js';
import { KEYS, type Notice, PREFIX, type Ticket, TOKEN } from './protocol.js';

/** An event that is dropped unread costs nothing: the next report repeats it, and each beat looks for results. */
const KEPT_EVENTS = 100;

function queueOf(connection: Connection, run: string): Queue {
  const streams = { events: { maxLen: KEPT_EVENTS } };
  return new connection.bullmq.Queue(run, { connection: connection.redis, prefix: PREFIX, streams }).on(
    'error',
    () => {},
  );
}

/** The same when a run is resumed, so that its workers turn to the new session at once. */
async function idOf(folder: string): Promise<string> {
  const { ino } = await stat(folder);
  return sha256(JSON.stringify([hostname(), resolve(folder), ino])).slice(0, 16);
}

/** A job's progress, or its return value if it is `completed`. Nothing in it has been checked. */
export interface Update {
  readonly job: string;
  readonly report: unknown;
  readonly completed: boolean;
}

export class Producer {
  readonly #queue: Queue;
  readonly #events: QueueEvents;
  readonly #jobs = new Map<string, Job>();
  readonly #progress: Update[] = [];
  #mayHaveResults = false;
  /** Called when `updates` has more to give. */
  onUpdate = (): void => {};

  private constructor(
    private readonly connection: Connection,
    private readonly run: string,
    readonly notice: Notice,
    private readonly signal: AbortSignal | undefined,
  ) {
    this.#queue = queueOf(connection, run);
    const options = { connection: connection.redis, prefix: PREFIX, lastEventId: '0' };
    this.#events = new connection.bullmq.QueueEvents(run, options)
      .on('error', () => {})
      .on('progress', ({ jobId, data }) => {
        this.#progress.push({ job: jobId, report: data, completed: false });
        this.onUpdate();
      })
      .on('completed', () => {
        this.#mayHaveResults = true;
        this.onUpdate();
      });
  }

  static async open(
    connection: Connection,
    folder: string,
    lockMs: number,
    signal: AbortSignal | undefined,
  ): Promise<Producer> {
    const run = await idOf(folder);
    // A coordinator that was killed has left its jobs behind. One that was only slow posts them again.
    for (const other of await connection.wait(connection.redis.smembers(KEYS.runs), signal)) {
      if (!TOKEN.safeParse(other).success) continue;
      if (other !== run && (await connection.wait(connection.redis.exists(KEYS.notice(other)), signal))) continue;
      const left = queueOf(connection, other);
      await connection.wait(left.obliterate({ force: true }), signal);
      await connection.wait(Promise.all([left.close(), connection.redis.srem(KEYS.runs, other)]), signal);
    }
    const notice = {
      version: packageFacts().version,
      session: randomBytes(8).toString('hex'),
      started: Date.now(),
      title: basename(resolve(folder)),
      lockMs,
      share: 1,
      over: false,
    };
    return new Producer(connection, run, notice, signal);
  }

  announce(share: number): Promise<void> {
    const { run, notice } = this;
    return this.connection.transaction(
      [
        ['set', KEYS.notice(run), JSON.stringify({ ...notice, share }), 'PX', notice.lockMs],
        ['sadd', KEYS.runs, run],
      ],
      this.signal,
    );
  }

  /** By the job's id. */
  async add(tickets: readonly (readonly [string, Ticket])[]): Promise<void> {
    if (tickets.length === 0) return;
    const bulk = tickets.map(([jobId, data]) => ({ name: 'query', data, opts: { jobId } }));
    for (const job of await this.connection.wait(this.#queue.addBulk(bulk), this.signal))
      this.#jobs.set(job.id ?? '', job);
  }

  async renew(id: string, ticket: Ticket): Promise<void> {
    const job = this.#jobs.get(id);
    if (job) await this.connection.ifPossible(job.updateData(ticket), this.signal);
  }

  /** BullMQ extends a lock only for the token that holds it. */
  async isLockedBy(id: string, token: string): Promise<boolean> {
    const job = this.#jobs.get(id);
    return (
      job !== undefined && (await this.connection.wait(job.extendLock(token, this.notice.lockMs), this.signal)) === 1
    );
  }

  /** The ids of the jobs that Redis holds. It is called at each beat. */
  async held(): Promise<Set<string>> {
    const { connection, signal } = this;
    // A Redis that was emptied has forgotten the stream's limit.
    await connection.wait(this.#queue.trimEvents(KEPT_EVENTS), signal);
    // The event of a result may have been dropped.
    this.#mayHaveResults = true;
    return new Set(await connection.wait(this.#queue.getRanges(['waiting', 'active', 'completed'], 0, -1), signal));
  }

  /** What workers have reported since the last call. A completed job is taken out of Redis. */
  async *updates(): AsyncIterable<Update> {
    yield* this.#progress.splice(0);
    if (!this.#mayHaveResults) return;
    this.#mayHaveResults = false;
    for (const job of await this.connection.wait(this.#queue.getJobs(['completed'], 0, -1, true), this.signal)) {
      const { id = '', returnvalue } = job;
      await this.connection.wait(this.#queue.remove(id), this.signal);
      this.#jobs.delete(id);
      yield { job: id, report: returnvalue, completed: true };
    }
  }

  async close(): Promise<void> {
    const { connection, run, notice } = this;
    this.onUpdate = () => {};
    await connection.tidy([
      this.#events.close(),
      connection.redis.set(KEYS.notice(run), JSON.stringify({ ...notice, over: true }), 'PX', notice.lockMs),
      connection.redis.del(KEYS.heartbeats(notice.session), KEYS.callers(notice.session)),
      this.#queue.obliterate({ force: true }).then(() => connection.redis.srem(KEYS.runs, run)),
    ]);
    await connection.tidy([this.#queue.close()]);
  }
}
