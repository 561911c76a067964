/** A worker's time with one run: from the coordinator's notice until that ends. */

import { randomBytes } from 'node:crypto';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Redis } from 'ioredis';
import { EnvironmentError, fileError } from '../../base/errors.js';
import { packageFacts } from '../../base/package.js';
import { Scope } from '../../base/scope.js';
import { quoted } from '../../data/problems.js';
import { instructionSets } from '../../native/machine.js';
import type { Resources } from '../context.js';
import { Caller } from './calls.js';
import { Hand } from './hand.js';
import { Jobs } from './jobs.js';
import { Borrower } from './lending.js';
import { type Link, pause } from './link.js';
import { beatMs, KEYS, NOTICE, type Notice, type Presence, parsed, Refusal } from './protocol.js';
import { openWorkerContext, type WorkerSpec } from './worker-context.js';

/** A query that has been with so many workers when they died has failed. */
const FATAL_STALLS = 4;

const OVER = new Error('The run is over.');

export interface Employee {
  readonly name: string;
  readonly link: Link;
  /** The connection on which it waits for replies. */
  readonly listener: Redis;
  readonly options: WorkerSpec;
}

export class Shift {
  readonly #id = randomBytes(8).toString('hex');
  readonly #end = new AbortController();
  readonly #signal: AbortSignal;
  #jobs: Jobs | undefined;
  #hand: Hand | undefined;
  #beats = 0;
  /** Why this worker cannot serve the run, in the form that the coordinator reads. */
  refusal: string | undefined;

  constructor(
    private readonly worker: Employee,
    private readonly run: string,
    private notice: Notice,
  ) {
    const { signal } = worker.options;
    this.#signal = signal ? AbortSignal.any([signal, this.#end.signal]) : this.#end.signal;
  }

  get records(): number {
    return this.#hand?.records ?? 0;
  }

  /** Resolves when the run is over, or this worker has been refused. */
  async serve(): Promise<void> {
    const { signal } = this.worker.options;
    const beating = this.#beat().catch((error: unknown) => this.#end.abort(error));
    const folder = await mkdtemp(join(tmpdir(), 'ragproof-worker-')).catch((error: unknown) => {
      this.#end.abort(OVER);
      throw fileError(error, tmpdir(), 'temporary folder');
    });
    const caller = new Caller(this.worker.link, this.worker.listener, this.#id, this.notice, this.#signal);
    const borrower = new Borrower(caller, folder);
    try {
      await this.#work(caller, borrower);
    } catch (error) {
      signal?.throwIfAborted();
      const cause: unknown = this.#end.signal.aborted ? this.#end.signal.reason : error;
      if (cause === OVER) return;
      // A fault of this machine ends the worker, so that whatever watches over it can act.
      if (cause instanceof EnvironmentError || (this.#hand && !(cause instanceof Refusal))) throw cause;
      this.refusal = borrower.faultOf(cause).message;
    } finally {
      this.#end.abort(OVER);
      await beating;
      await rm(folder, { recursive: true, force: true });
    }
  }

  async #work(caller: Caller, borrower: Borrower): Promise<void> {
    const { link } = this.worker;
    const options = { ...this.worker.options, signal: this.#signal };
    const { version } = packageFacts();
    if (this.notice.version !== version) {
      throw new Refusal(`it runs ragproof ${version}, and the audit ${this.notice.version}. Install the same on both.`);
    }
    using scope = new Scope();
    const files: Resources['files'] = [];
    try {
      const hand = new Hand(await openWorkerContext(options, borrower, { scope, files }), caller, borrower, options, {
        scope,
        files,
      });
      const jobs = new Jobs(link, this.run, this.notice.lockMs, this.#signal);
      files.unshift(jobs);
      [this.#hand, this.#jobs] = [hand, jobs];
      options.onNotice?.(`Serving the run ${quoted(this.notice.title)}.`);
      await this.post(this.#signal);
      await jobs.watchForStalls();
      for (;;) await this.#batch(hand, jobs);
    } finally {
      for (const file of files) await file.close();
    }
  }

  async #batch(hand: Hand, jobs: Jobs): Promise<void> {
    const taken = await jobs.take(Math.min(hand.batch, this.notice.share));
    const [first] = taken;
    if (!first) return pause(beatMs(this.notice.lockMs) / 2, this.#signal);
    if (first.stalledCounter >= FATAL_STALLS) {
      const reason = `${first.stalledCounter} workers died or fell silent while they held it. Check their memory, or raise --lock-time.`;
      await hand.giveUp(first.id ?? '', reason);
    } else await hand.work(taken.map(({ id = '' }) => id));
    await jobs.complete();
  }

  /** Shows the coordinator that this worker is there, or why it is not. */
  post(signal: AbortSignal | undefined): Promise<void> {
    const { name, link } = this.worker;
    const { session, lockMs } = this.notice;
    const presence: Presence = {
      name,
      beat: this.#beats++,
      instructionSet: instructionSets().active,
      batch: this.#hand?.batch ?? 0,
      refusal: this.refusal,
    };
    return link.together(
      [
        ['hset', KEYS.roster(session), this.#id, JSON.stringify(presence)],
        ['pexpire', KEYS.roster(session), lockMs],
      ],
      signal,
    );
  }

  async #beat(): Promise<void> {
    const { link } = this.worker;
    const { session, lockMs } = this.notice;
    // Redis may have lost the notice, which a coordinator that lives posts again. Beats are counted, not time,
    // since none passes while Redis is away.
    for (let missed = 0; missed * beatMs(lockMs) < lockMs; ) {
      const notice = parsed(NOTICE, await link.wait(link.redis.get(KEYS.notice(this.run)), this.#signal));
      if (notice && (notice.over || notice.session !== session)) break;
      missed = notice ? 0 : missed + 1;
      this.notice = notice ?? this.notice;
      await this.#jobs?.extendLocks();
      await this.post(this.#signal);
      await pause(beatMs(lockMs), this.#signal);
    }
    throw OVER;
  }
}
