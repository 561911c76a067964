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
import { type Answer, Desk } from './calls.js';
import { type Errand, Ledger } from './ledger.js';
import { Lender } from './lending.js';
import { Link } from './link.js';
import { Posting } from './posting.js';
import { beatMs, type Call, KEYS, Refusal, type Reply } from './protocol.js';
import { Roster } from './roster.js';
import { toWire } from './wire.js';

/** Redis holds this many jobs for each that the workers can do at once, and a few for one that joins. */
const JOBS_A_PLACE = 2;
const SPARE_JOBS = 2;

interface Commission {
  readonly queue: string;
  readonly run: Run;
  readonly fingerprints: Fingerprints;
  /** Those that workers can do. */
  readonly trials: readonly AttackTrial[];
}

interface Office {
  readonly link: Link;
  readonly posting: Posting;
  readonly desk: Desk;
  readonly roster: Roster;
}

export class Coordinator {
  readonly #lender: Lender;
  readonly #ledger: Ledger;
  #office: Office | undefined;
  #fit = '';
  #posted = 0;
  #pending: readonly AttackTrial[] = [];

  constructor(private readonly commission: Commission) {
    const { run, trials } = commission;
    this.#lender = new Lender(run.folder);
    this.#ledger = new Ledger(run, trials, this.#lender, run.failures);
  }

  attack(jobs: readonly Job[]): Promise<void> {
    const { append: log } = this.commission.run;
    this.#pending = this.commission.trials.filter((trial) => jobs.some((job) => job.trials.includes(trial)));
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
    const errands = queries.map((query) => ({
      query,
      rows: floors.filter((floor) => !find(query.id, floor)),
      log: append,
    }));
    return this.#see(
      FLOORS_LABEL,
      errands.filter(({ rows }) => rows.length > 0),
    );
  }

  async #open(): Promise<Office> {
    const { queue, run, fingerprints } = this.commission;
    const options = run.spec;
    const text = JSON.stringify(toWire(run, fingerprints.of(), this.#pending, this.#lender));
    this.#lender.spec = Buffer.from(text);
    this.#fit = sha256(text);
    const lockMs = Math.round(1000 * options.lockTime);
    const link = await Link.open(queue, options);
    try {
      const posting = await Posting.open(link, options.out, lockMs, options.signal);
      const desk = new Desk(link, posting.notice, options.signal);
      return { link, posting, desk, roster: new Roster(link.name, lockMs, this.#lender, options) };
    } catch (error) {
      link[Symbol.dispose]();
      throw error;
    }
  }

  /** Sees the errands through. One call is answered at a time, so no two can both log a record. */
  async #see(label: string, errands: readonly Errand[]): Promise<void> {
    if (errands.length === 0) return;
    this.#office ??= await this.#open();
    const { posting, desk, roster } = this.#office;
    const { out, settled: before } = this.#ledger;
    const total = sum(errands.map(({ rows }) => rows.length));
    const waiting = errands.toReversed();
    let [lastBeat, shown] = [Number.NEGATIVE_INFINITY, -1];
    while (waiting.length + out.size > 0) {
      if (performance.now() - lastBeat >= beatMs(posting.notice.lockMs)) {
        await this.#beat(this.#office, waiting.length + out.size, lastBeat);
        lastBeat = performance.now();
      }
      const fresh: string[] = [];
      while (out.size < JOBS_A_PLACE * roster.capacity + SPARE_JOBS) {
        const [errand, job] = [waiting.pop(), `query-${this.#posted}`];
        if (!errand) break;
        this.#posted++;
        out.set(job, errand);
        fresh.push(job);
      }
      await posting.add(fresh);
      await desk.answerOne(this.#answer);
      const done = this.#ledger.settled - before;
      // The wait for a first worker would spoil the rate.
      if (done > 0 && done !== shown) this.commission.run.spec.onProgress?.({ label, done, total, unit: 'records' });
      shown = done;
    }
  }

  async #beat({ link, posting, roster }: Office, left: number, lastBeat: number): Promise<void> {
    const { signal } = this.commission.run.spec;
    const { session, lockMs } = posting.notice;
    await posting.announce(Math.ceil(left / Math.max(1, roster.batches.length)));
    await posting.restore([...this.#ledger.out.keys()]);
    const posted = await link.wait(link.redis.hgetall(KEYS.roster(session)), signal);
    if (performance.now() - lastBeat > lockMs) roster.forgive();
    const silent = roster.update(posted);
    if (silent.length > 0) await link.wait(link.redis.hdel(KEYS.roster(session), ...silent), signal);
  }

  readonly #pictures = lazy(
    async () => new Map((await this.commission.run.system.base.list()).map(({ id, image }) => [id, image])),
  );

  readonly #answer: Answer = async (caller, call, bytes) => {
    try {
      return await this.#reply(call, bytes);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.#office?.roster.refuse(caller, error.message);
      return { refusal: error.message };
    }
  };

  async #reply(call: Call | undefined, bytes: Buffer): Promise<Reply> {
    if (!call) throw new Refusal('it sent a message of an unknown form.');
    if (call.ask === 'file') return this.#lender.piece(call.file, call.offset);
    if (call.ask === 'entry') {
      const image = (await this.#pictures()).get(call.id);
      return image === undefined ? {} : { file: this.#lender.offer(image) };
    }
    if (call.ask !== 'claim') return this.#ledger.accept(call, bytes);
    if (call.fit !== this.#fit) throw new Refusal("its models or its index are not the audit's.");
    return this.#ledger.claim(call);
  }

  /** Tells the workers, and clears the run from Redis. */
  async close(): Promise<void> {
    const office = this.#office;
    this.#office = undefined;
    using _ = office?.link;
    await office?.posting.close();
  }
}
