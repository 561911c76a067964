/** Hands an audit's jobs to workers, and logs what they send. No other process writes in the run's folder. */

import { sum } from '../../base/arrays.js';
import { lazy } from '../../base/lazy.js';
import type { Query } from '../../data/queries.js';
import type { Log } from '../../store/log.js';
import type { Fingerprints } from '../fingerprints.js';
import { FLOORS_LABEL } from '../floors.js';
import type { AttackTrial, Job } from '../plan.js';
import { type AuditRecord, CLEAN, recordFinder, type Trial } from '../records.js';
import type { Run } from '../run.js';
import { Connection } from './connection.js';
import { FileServer } from './files.js';
import { WorkerPool } from './pool.js';
import { Producer, type Update } from './producer.js';
import { type Attempt, beatMs, type Call, KEYS, REPORT, Refusal, type Reply } from './protocol.js';
import { QueryJob, type Received } from './results.js';
import { RpcServer } from './rpc.js';
import { toWire } from './wire.js';

/** Redis holds this many jobs for each that the workers can do at once, and a few for one that joins. */
const JOBS_A_PLACE = 2;
const SPARE_JOBS = 2;

interface CoordinatorOptions {
  readonly queue: string;
  readonly run: Run;
  readonly fingerprints: Fingerprints;
  /** Those that workers can do. */
  readonly trials: readonly AttackTrial[];
}

const SENDER = REPORT.pick({ worker: true });

/** The run's time on the queue. It does one thing at a time, so no two reports can both log a record. */
class Session {
  readonly #server: RpcServer;
  readonly #pool: WorkerPool;
  /** The jobs that are in Redis, by id. */
  readonly #posted = new Map<string, QueryJob>();
  #nextId = 0;

  constructor(
    private readonly options: CoordinatorOptions,
    private readonly connection: Connection,
    private readonly producer: Producer,
    private readonly files: FileServer,
  ) {
    const { spec } = options.run;
    this.#server = new RpcServer(connection, producer.notice, spec.signal);
    this.#pool = new WorkerPool(connection.name, producer.notice.lockMs, files, spec);
    producer.onUpdate = () => this.#server.wake();
  }

  /** Resolves when each job has finished or failed. */
  async complete(label: string, jobs: readonly QueryJob[]): Promise<void> {
    const posted = this.#posted;
    const rowsOf = (some: Iterable<QueryJob>): number => sum([...some].map(({ rows }) => rows.length));
    const [waiting, total] = [jobs.toReversed(), rowsOf(jobs)];
    let [lastBeat, postedRows, shown] = [Number.NEGATIVE_INFINITY, 0, 0];
    while (waiting.length + posted.size > 0) {
      if (performance.now() - lastBeat >= beatMs(this.producer.notice.lockMs)) {
        await this.#beat(waiting.length + posted.size, lastBeat);
        lastBeat = performance.now();
      }
      const room = JOBS_A_PLACE * sum(this.#pool.batches) + SPARE_JOBS - posted.size;
      const fresh = waiting.splice(Math.max(0, waiting.length - room)).reverse();
      postedRows += rowsOf(fresh);
      await this.#post(fresh.map((job) => [`query-${this.#nextId++}`, job]));
      await this.#server.answerOne(async (worker, call, bytes) => {
        const reply = await this.#from(worker, () => this.#answer(call, bytes));
        return reply ?? { refusal: this.#pool.refusalOf(worker) };
      });
      for await (const update of this.producer.updates()) await this.#receive(update);
      const done = postedRows - rowsOf(posted.values());
      // The wait for a first worker, when none is done, would spoil the rate.
      if (done !== shown) this.options.run.spec.onProgress?.({ label, done, total, unit: 'records' });
      shown = done;
    }
  }

  #post(jobs: readonly (readonly [string, QueryJob])[]): Promise<void> {
    for (const [id, job] of jobs) this.#posted.set(id, job);
    return this.producer.add(jobs.map(([id, job]) => [id, job.ticket(this.options.trials, this.files)]));
  }

  async #beat(left: number, lastBeat: number): Promise<void> {
    const { connection, producer } = this;
    const { signal } = this.options.run.spec;
    const key = KEYS.heartbeats(producer.notice.session);
    const pool = this.#pool;
    await producer.announce(Math.ceil(left / Math.max(1, pool.batches.length)));
    const held = await producer.held();
    await this.#post([...this.#posted].filter(([id]) => !held.has(id)));
    const heartbeats = await connection.wait(connection.redis.hgetall(key), signal);
    if (performance.now() - lastBeat > producer.notice.lockMs) pool.forgive();
    const silent = pool.update(heartbeats);
    if (silent.length > 0) await connection.wait(connection.redis.hdel(key, ...silent), signal);
  }

  /**
   * Handles what a worker has sent. Nothing, if the worker is refused for it, or was refused before. It learns that at
   * its next call, and every job makes one.
   */
  async #from<T>(worker: string, handle: () => Promise<T>): Promise<T | undefined> {
    try {
      if (this.#pool.refusalOf(worker) === undefined) return await handle();
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.#pool.refuse(worker, error.message);
    }
    return undefined;
  }

  /** BullMQ lets only the holder of a job's lock complete it, so that of a `completed` job needs no check. */
  async #admit(id: string, attempt: Attempt, completed: boolean): Promise<Received | undefined> {
    const job = this.#posted.get(id);
    const received = await job?.admit(attempt, async () => completed || this.producer.isLockedBy(id, attempt.token));
    if (received && attempt.digest !== this.files.digest)
      throw new Refusal("its models or its index are not the audit's.");
    return received;
  }

  /** Of a store, only its sample: a worker may ask for no other file. */
  readonly #entryImages = lazy(
    async () => new Map((await this.options.run.system.base.list()).map(({ id, image }) => [id, image])),
  );

  async #answer(call: Call | undefined, bytes: Buffer): Promise<Reply> {
    if (!call) throw new Refusal('it sent a message of an unknown form.');
    if (call.ask === 'file') return this.files.piece(call.file, call.offset);
    if (call.ask === 'entry') {
      const image = (await this.#entryImages()).get(call.id);
      return image === undefined ? {} : { file: this.files.offer(image) };
    }
    const received = await this.#admit(call.job, call.attempt, false);
    if (!received) return { stale: true };
    await this.#posted.get(call.job)?.storePiece(received, call, bytes);
    return {};
  }

  async #receive(update: Update): Promise<void> {
    const { job: id, completed } = update;
    const [job, sender] = [this.#posted.get(id), SENDER.safeParse(update.report).data];
    if (!job) return;
    if (sender) await this.#from(sender.worker, () => this.#accept(job, update));
    if (!this.#posted.has(id)) return;
    // A job that was completed by a stale or refused attempt goes back to the queue.
    if (completed) await this.#post([[id, job]]);
    else await this.producer.renew(id, job.ticket(this.options.trials, this.files));
  }

  async #accept(job: QueryJob, { job: id, report, completed }: Update): Promise<void> {
    const { data } = REPORT.safeParse(report);
    if (!data) throw new Refusal('it sent a message of an unknown form.');
    const { attempt, records, fault } = data;
    const received = await this.#admit(id, attempt, completed);
    if (!received) return;
    await job.logRecords(received, records);
    if (!completed) return;
    const { failures } = this.options.run;
    if (fault?.ending) throw this.files.errorOf(fault);
    if (job.rows.length === 0) failures.passed();
    else if (fault) await failures.failed(job.query, this.files.errorOf(fault));
    else throw new Refusal('it ended a job with records missing.');
    this.#posted.delete(id);
  }

  async close(): Promise<void> {
    using _ = this.connection;
    await this.producer.close();
  }
}

export class Coordinator {
  #session: Session | undefined;
  /** The trials that some query lacks. */
  #pending: readonly AttackTrial[] = [];

  constructor(private readonly options: CoordinatorOptions) {}

  attack(jobs: readonly Job[]): Promise<void> {
    const { run, trials: all } = this.options;
    this.#pending = all.filter((trial) => jobs.some((job) => job.trials.includes(trial)));
    const jobOf = ({ query, cleanRecord, trials }: Job): QueryJob =>
      new QueryJob(run, query, [...(cleanRecord ? [] : [CLEAN]), ...trials], run.append);
    return this.#complete('Attacking', jobs.map(jobOf));
  }

  measureFloors(queries: readonly Query[], floors: readonly Trial[], log: Log<AuditRecord>): Promise<void> {
    const find = recordFinder(log.records);
    const jobs = queries.flatMap((query) => {
      const rows = floors.filter((floor) => !find(query.id, floor));
      return rows.length > 0 ? new QueryJob(this.options.run, query, rows, log.append) : [];
    });
    return this.#complete(FLOORS_LABEL, jobs);
  }

  async #complete(label: string, jobs: readonly QueryJob[]): Promise<void> {
    if (jobs.length === 0) return;
    this.#session ??= await this.#open();
    await this.#session.complete(label, jobs);
  }

  async #open(): Promise<Session> {
    const { queue, run, fingerprints } = this.options;
    const { out, lockTime, signal } = run.spec;
    const files = new FileServer(run.folder);
    files.offerSpec(JSON.stringify(toWire(run, fingerprints.of(), this.#pending, files)));
    const connection = await Connection.open(queue, run.spec);
    try {
      const producer = await Producer.open(connection, out, Math.round(1000 * lockTime), signal);
      return new Session(this.options, connection, producer, files);
    } catch (error) {
      connection[Symbol.dispose]();
      throw error;
    }
  }

  /** Tells the workers, and clears the run from Redis. */
  async close(): Promise<void> {
    const session = this.#session;
    this.#session = undefined;
    await session?.close();
  }
}
