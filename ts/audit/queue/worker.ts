/** A worker: it finds the runs that are announced, and serves each until it ends. */

import { randomBytes } from 'node:crypto';
import { mkdtemp, rm } from 'node:fs/promises';
import { hostname, tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Redis } from 'ioredis';
import { EnvironmentError, fileError } from '../../base/errors.js';
import { checkObject } from '../../base/options.js';
import { packageFacts } from '../../base/package.js';
import { quoted } from '../../data/problems.js';
import { instructionSets } from '../../native/machine.js';
import { folderOf } from '../../rag/stores/registry.js';
import { System } from '../../rag/system.js';
import { counted } from '../../report/format.js';
import { withResources } from '../context.js';
import { Connection, pause } from './connection.js';
import { FileClient } from './files.js';
import { Processor } from './processor.js';
import { beatMs, type Heartbeat, KEYS, NOTICE, type Notice, parsed, Refusal, TOKEN } from './protocol.js';
import { RpcClient } from './rpc.js';
import { openWorkerContext } from './worker-context.js';
import { type WorkerOptions, type WorkerSpec, workerSpecOf } from './worker-options.js';

const OVER = new Error('The run is over.');

interface Worker {
  readonly name: string;
  readonly connection: Connection;
  /** The connection on which it waits for replies. */
  readonly listener: Redis;
  readonly options: WorkerSpec;
}

class WorkerSession {
  readonly #id = randomBytes(8).toString('hex');
  readonly #end = new AbortController();
  readonly #signal: AbortSignal;
  #processor: Processor | undefined;
  #beats = 0;
  /** Why this worker cannot serve the run, in the form that the coordinator reads. */
  refusal: string | undefined;

  constructor(
    private readonly worker: Worker,
    private readonly run: string,
    private notice: Notice,
  ) {
    const { signal } = worker.options;
    this.#signal = signal ? AbortSignal.any([signal, this.#end.signal]) : this.#end.signal;
  }

  get records(): number {
    return this.#processor?.records ?? 0;
  }

  /** Resolves when the run is over, or this worker has been refused. */
  async serve(): Promise<void> {
    const { signal } = this.worker.options;
    const beating = this.#beat().catch((error: unknown) => this.#end.abort(error));
    const folder = await mkdtemp(join(tmpdir(), 'ragproof-worker-')).catch((error: unknown) => {
      this.#end.abort(OVER);
      throw fileError(error, tmpdir(), 'temporary folder');
    });
    const rpc = new RpcClient(this.worker.connection, this.worker.listener, this.#id, this.notice, this.#signal);
    const remote = new FileClient(rpc, folder);
    try {
      await this.#work(remote);
    } catch (error) {
      signal?.throwIfAborted();
      const cause: unknown = this.#end.signal.aborted ? this.#end.signal.reason : error;
      if (cause === OVER) return;
      // A fault of this machine ends the worker, so that whatever watches over it can act.
      if (cause instanceof EnvironmentError || (this.#processor && !(cause instanceof Refusal))) throw cause;
      this.refusal = remote.faultOf(cause).message;
    } finally {
      this.#end.abort(OVER);
      await beating;
      await rm(folder, { recursive: true, force: true });
    }
  }

  async #work(remote: FileClient): Promise<void> {
    const { connection } = this.worker;
    const options = { ...this.worker.options, signal: this.#signal };
    const { version } = packageFacts();
    if (this.notice.version !== version) {
      throw new Refusal(`it runs ragproof ${version}, and the audit ${this.notice.version}. Install the same on both.`);
    }
    await withResources(async (resources) => {
      const context = await openWorkerContext(options, remote, resources);
      const assignment = { run: this.run, notice: this.notice, worker: this.#id };
      const processor = new Processor(connection, assignment, context, remote, resources);
      resources.files.unshift(processor);
      this.#processor = processor;
      options.onNotice?.(`Serving the run ${quoted(this.notice.title)}.`);
      await this.post(this.#signal);
      await processor.watchForStalls();
      for (;;) {
        if (!(await processor.runBatch(this.notice.share))) await pause(beatMs(this.notice.lockMs) / 2, this.#signal);
      }
    });
  }

  /** Shows the coordinator that this worker is there, or why it is not. */
  post(signal: AbortSignal | undefined): Promise<void> {
    const { name, connection } = this.worker;
    const { session, lockMs } = this.notice;
    const heartbeat: Heartbeat = {
      name,
      beat: this.#beats++,
      instructionSet: instructionSets().active,
      batch: this.#processor?.batch ?? 0,
      refusal: this.refusal,
    };
    return connection.transaction(
      [
        ['hset', KEYS.heartbeats(session), this.#id, JSON.stringify(heartbeat)],
        ['pexpire', KEYS.heartbeats(session), lockMs],
      ],
      signal,
    );
  }

  async #beat(): Promise<void> {
    const { connection } = this.worker;
    const { session, lockMs } = this.notice;
    // Redis may have lost the notice, which a coordinator that lives posts again. Beats are counted, not time,
    // since none passes while Redis is away.
    for (let missed = 0; missed * beatMs(lockMs) < lockMs; ) {
      const notice = parsed(NOTICE, await connection.wait(connection.redis.get(KEYS.notice(this.run)), this.#signal));
      if (notice && (notice.over || notice.session !== session)) break;
      missed = notice ? 0 : missed + 1;
      this.notice = notice ?? this.notice;
      await this.#processor?.extendLocks();
      await this.post(this.#signal);
      await pause(beatMs(lockMs), this.#signal);
    }
    throw OVER;
  }
}

const LOOK_EVERY_MS = 250;
/** A worker that is to exit when idle gives Redis this much longer to answer. */
const LAST_LOOK_MS = 5000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export interface WorkerResult {
  /** The runs that it served. One that was resumed counts again. */
  readonly runs: number;
  readonly records: number;
  /** Why it could not serve each of the others. */
  readonly refusals: readonly string[];
}

interface Posted {
  readonly run: string;
  readonly notice: Notice;
}

/** The oldest first. */
async function postedRuns(connection: Connection, signal: AbortSignal | undefined): Promise<Posted[]> {
  const posted: Posted[] = [];
  for (const run of await connection.wait(connection.redis.smembers(KEYS.runs), signal)) {
    const notice = parsed(NOTICE, await connection.wait(connection.redis.get(KEYS.notice(run)), signal));
    if (notice && !notice.over && TOKEN.safeParse(run).success) posted.push({ run, notice });
  }
  return posted.sort((a, b) => a.notice.started - b.notice.started);
}

/** Nothing, once the worker has been idle for long enough. `refused` is by session. */
async function nextRun(
  { connection, options }: Worker,
  refused: ReadonlyMap<string, WorkerSession>,
): Promise<Posted | undefined> {
  const idleMs = 1000 * (options.idleExit ?? Number.POSITIVE_INFINITY);
  const until = performance.now() + idleMs;
  const unanswered = new AbortController();
  const signal = options.signal ? AbortSignal.any([options.signal, unanswered.signal]) : unanswered.signal;
  const patience = idleMs + LAST_LOOK_MS;
  const timer = patience < LONGEST_TIMER_MS ? setTimeout(() => unanswered.abort(), patience) : undefined;
  try {
    for (;;) {
      const posted = await postedRuns(connection, signal);
      for (const { notice } of posted) await refused.get(notice.session)?.post(signal);
      const next = posted.find(({ notice }) => !refused.has(notice.session));
      if (next || performance.now() >= until) return next;
      await pause(LOOK_EVERY_MS, signal);
    }
  } catch (error) {
    if (unanswered.signal.aborted) return undefined;
    throw error;
  } finally {
    clearTimeout(timer);
  }
}

/**
 * Attacks the queries that audits hand out through the queue, one run after another, until it is aborted or has been
 * idle for `idleExit` seconds. An abort hands its queries back.
 */
export async function runWorker(given: WorkerOptions): Promise<WorkerResult> {
  checkObject('the options', given);
  const options = await workerSpecOf(given);
  const { name = `${hostname()}-${process.pid}`, onNotice, index } = options;
  using connection = await Connection.open(options.queue, options);
  // A wrong index or model is found now, and not when the first run comes.
  // How a store's entries were fused is for the run to say, so its vectors cannot be judged yet.
  // So is which of its collections is searched.
  const unjudged = index !== undefined &&
    folderOf(index) === undefined && {
      allowMismatch: true,
      anyCollection: true,
      onNotice: undefined,
    };
  if (index !== undefined) (await System.open(index, { ...options, ...unjudged }))[Symbol.dispose]();
  const worker: Worker = { name, connection, listener: connection.another(), options };
  onNotice?.(`Worker ${name} waits for audits on ${connection.name}.`);

  const refused = new Map<string, WorkerSession>();
  const result = { runs: 0, records: 0, refusals: [] as string[] };
  for (;;) {
    const next = await nextRun(worker, refused);
    if (!next) return result;
    const [session, title] = [next.notice.session, quoted(next.notice.title)];
    const serving = new WorkerSession(worker, next.run, next.notice);
    await serving.serve();
    result.records += serving.records;
    if (serving.refusal === undefined) {
      result.runs++;
      onNotice?.(`The run ${title} has ended. This worker made ${counted(serving.records, 'record')} for it.`);
    } else {
      refused.set(session, serving);
      result.refusals.push(serving.refusal);
      onNotice?.(`Worker ${name} is refused by the run ${title}: ${serving.refusal}`);
    }
  }
}
