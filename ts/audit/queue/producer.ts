/** A run's notice and jobs in Redis. Each is put there again and again, so none has to survive a restart. */

import { randomBytes } from 'node:crypto';
import { stat } from 'node:fs/promises';
import { hostname } from 'node:os';
import { basename, resolve } from 'node:path';
import type { Queue } from 'bullmq';
import { packageFacts } from '../../base/package.js';
import { sha256 } from '../../store/checksum.js';
import type { Connection } from './connection.js';
import { KEYS, type Notice, PREFIX, TOKEN } from './protocol.js';

/** Nothing reads BullMQ's events. */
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

export class Producer {
  private constructor(
    private readonly connection: Connection,
    private readonly run: string,
    private readonly queue: Queue,
    readonly notice: Notice,
    private readonly signal: AbortSignal | undefined,
  ) {}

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
    const session = { version: packageFacts().version, session: randomBytes(8).toString('hex'), started: Date.now() };
    const notice = { ...session, title: basename(resolve(folder)), lockMs, share: 1, over: false };
    return new Producer(connection, run, queueOf(connection, run), notice, signal);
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

  async add(jobs: readonly string[]): Promise<void> {
    if (jobs.length === 0) return;
    const bulk = jobs.map((jobId) => ({ name: 'query', data: {}, opts: { jobId, removeOnComplete: true } }));
    await this.connection.wait(this.queue.addBulk(bulk), this.signal);
  }

  /** Adds those that Redis has lost. */
  async restore(jobs: readonly string[]): Promise<void> {
    const there = new Set(await this.connection.wait(this.queue.getRanges(['waiting', 'active'], 0, -1), this.signal));
    await this.add(jobs.filter((job) => !there.has(job)));
  }

  async close(): Promise<void> {
    const { connection, run, queue, notice } = this;
    await connection.tidy([
      connection.redis.set(KEYS.notice(run), JSON.stringify({ ...notice, over: true }), 'PX', notice.lockMs),
      connection.redis.del(KEYS.heartbeats(notice.session), KEYS.callers(notice.session)),
      queue.obliterate({ force: true }).then(() => connection.redis.srem(KEYS.runs, run)),
    ]);
    await connection.tidy([queue.close()]);
  }
}
