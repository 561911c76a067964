/** Hands an audit's jobs to workers, and logs what they send. No other process writes in the run's folder. */

import { sum } from '../../base/arrays.js';
import { lazy } from '../../base/lazy.js';
import type { Query } from '../../data/queries.js';
import { sha256 } from '../../store/checksum.js';
import type { Log } from '../../store/log.js';
import type { Fingerprints } from '../fingerprints.js';
import { FLOORS_LABEL } from '../floors.js';
import type { AttackTrial, Job } from '../plan.js';
import { type AuditRecord, CLEAN, recordFinder, type Trial } from '../records.js';
import type { Run } from '../run.js';
import { Connection } from './connection.js';
import { FileServer } from './files.js';
import { WorkerPool } from './pool.js';
import { Producer } from './producer.js';
import { beatMs, type Call, KEYS, Refusal, type Reply } from './protocol.js';
import { OpenJobs, type QueryJob } from './results.js';
import { type Handler, RpcServer } from './rpc.js';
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

interface Session {
  readonly connection: Connection;
  readonly producer: Producer;
  readonly server: RpcServer;
  readonly pool: WorkerPool;
}

export class Coordinator {
  readonly #files: FileServer;
  readonly #jobs: OpenJobs;
  #session: Session | undefined;
  #fit = '';
  #posted = 0;
  #pending: readonly AttackTrial[] = [];

  constructor(private readonly given: CoordinatorOptions) {
    const { run, trials } = given;
    this.#files = new FileServer(run.folder);
    this.#jobs = new OpenJobs(run, trials, this.#files, run.failures);
  }

  attack(jobs: readonly Job[]): Promise<void> {
    const { append: log } = this.given.run;
    this.#pending = this.given.trials.filter((trial) => jobs.some((job) => job.trials.includes(trial)));
    return this.#see(
      'Attacking',
      jobs.map(({ query, cleanRecord, trials }) => ({
        query,
        rows: [...(cleanRecord ? [] : [CLEAN]), ...trials],
        log,
      })),
    );
  }

  measureFloors(
    queries: readonly Query[],
    floors: readonly Trial[],
    { records, append }: Log<AuditRecord>,
  ): Promise<void> {
    const find = recordFinder(records);
    const tasks = queries.map((query) => ({
      query,
      rows: floors.filter((floor) => !find(query.id, floor)),
      log: append,
    }));
    return this.#see(
      FLOORS_LABEL,
      tasks.filter(({ rows }) => rows.length > 0),
    );
  }

  async #open(): Promise<Session> {
    const { queue, run, fingerprints } = this.given;
    const options = run.spec;
    const text = JSON.stringify(toWire(run, fingerprints.of(), this.#pending, this.#files));
    this.#files.spec = Buffer.from(text);
    this.#fit = sha256(text);
    const lockMs = Math.round(1000 * options.lockTime);
    const connection = await Connection.open(queue, options);
    try {
      const producer = await Producer.open(connection, options.out, lockMs, options.signal);
      const server = new RpcServer(connection, producer.notice, options.signal);
      return { connection, producer, server, pool: new WorkerPool(connection.name, lockMs, this.#files, options) };
    } catch (error) {
      connection[Symbol.dispose]();
      throw error;
    }
  }

  /** Sees the tasks through. One call is answered at a time, so no two can both log a record. */
  async #see(label: string, tasks: readonly QueryJob[]): Promise<void> {
    if (tasks.length === 0) return;
    this.#session ??= await this.#open();
    const { producer, server, pool } = this.#session;
    const { out, settled: before } = this.#jobs;
    const total = sum(tasks.map(({ rows }) => rows.length));
    const waiting = tasks.toReversed();
    let [lastBeat, shown] = [Number.NEGATIVE_INFINITY, -1];
    while (waiting.length + out.size > 0) {
      if (performance.now() - lastBeat >= beatMs(producer.notice.lockMs)) {
        await this.#beat(this.#session, waiting.length + out.size, lastBeat);
        lastBeat = performance.now();
      }
      const fresh: string[] = [];
      while (out.size < JOBS_A_PLACE * pool.capacity + SPARE_JOBS) {
        const [task, job] = [waiting.pop(), `query-${this.#posted}`];
        if (!task) break;
        this.#posted++;
        out.set(job, task);
        fresh.push(job);
      }
      await producer.add(fresh);
      await server.answerOne(this.#answer);
      const done = this.#jobs.settled - before;
      // The wait for a first worker would spoil the rate.
      if (done > 0 && done !== shown) this.given.run.spec.onProgress?.({ label, done, total, unit: 'records' });
      shown = done;
    }
  }

  async #beat({ connection, producer, pool }: Session, left: number, lastBeat: number): Promise<void> {
    const { signal } = this.given.run.spec;
    const { session, lockMs } = producer.notice;
    await producer.announce(Math.ceil(left / Math.max(1, pool.batches.length)));
    await producer.restore([...this.#jobs.out.keys()]);
    const posted = await connection.wait(connection.redis.hgetall(KEYS.heartbeats(session)), signal);
    if (performance.now() - lastBeat > lockMs) pool.forgive();
    const silent = pool.update(posted);
    if (silent.length > 0) await connection.wait(connection.redis.hdel(KEYS.heartbeats(session), ...silent), signal);
  }

  readonly #pictures = lazy(
    async () => new Map((await this.given.run.system.base.list()).map(({ id, image }) => [id, image])),
  );

  readonly #answer: Handler = async (caller, call, bytes) => {
    try {
      return await this.#reply(call, bytes);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.#session?.pool.refuse(caller, error.message);
      return { refusal: error.message };
    }
  };

  async #reply(call: Call | undefined, bytes: Buffer): Promise<Reply> {
    if (!call) throw new Refusal('it sent a message of an unknown form.');
    if (call.ask === 'file') return this.#files.piece(call.file, call.offset);
    if (call.ask === 'entry') {
      const image = (await this.#pictures()).get(call.id);
      return image === undefined ? {} : { file: this.#files.offer(image) };
    }
    if (call.ask !== 'claim') return this.#jobs.accept(call, bytes);
    if (call.fit !== this.#fit) throw new Refusal("its models or its index are not the audit's.");
    return this.#jobs.claim(call);
  }

  /** Tells the workers, and clears the run from Redis. */
  async close(): Promise<void> {
    const session = this.#session;
    this.#session = undefined;
    using _ = session?.connection;
    await session?.producer.close();
  }
}
