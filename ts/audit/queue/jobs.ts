/** A worker's hold on one run's BullMQ jobs. It takes them itself, since it attacks several as one batch. */

import { randomUUID } from 'node:crypto';
import type { Job, Worker } from 'bullmq';
import type { Link } from './link.js';
import { PREFIX } from './protocol.js';

/** A job that has outlived so many workers may be what ends them, and is run alone. */
const SUSPECT_STALLS = 2;

export class Jobs {
  readonly #worker: Worker;
  readonly #token = randomUUID();
  #held: Job[] = [];

  constructor(
    private readonly link: Link,
    run: string,
    private readonly lockMs: number,
    private readonly signal: AbortSignal,
  ) {
    this.#worker = new link.bullmq.Worker(run, null, {
      connection: link.redis,
      prefix: PREFIX,
      lockDuration: lockMs,
      stalledInterval: Math.ceil(lockMs / 4),
      // It is the coordinator that counts a query as failed.
      maxStalledCount: Number.MAX_SAFE_INTEGER,
    }).on('error', () => {});
  }

  /** From now on, the jobs of a worker that has died go back to the queue. */
  watchForStalls(): Promise<void> {
    return this.link.wait(this.#worker.startStalledCheckTimer(), this.signal);
  }

  async take(most: number): Promise<readonly Job[]> {
    while (this.#held.length < most) {
      const job = await this.link.wait(this.#worker.getNextJob(this.#token, { block: false }), this.signal);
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
    return this.link.wait(
      command.catch(() => {}),
      this.signal,
    );
  }

  /** Hands back the jobs that are unfinished. */
  async close(): Promise<void> {
    await this.link.parting(this.#held.splice(0).map((job) => job.moveToWait(this.#token)));
    await this.link.parting([this.#worker.close(true)]);
  }
}
