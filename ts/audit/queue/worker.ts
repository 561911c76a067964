import { hostname } from 'node:os';
import { checkObject } from '../../base/options.js';
import { quoted } from '../../data/problems.js';
import { folderOf } from '../../rag/stores/registry.js';
import { System } from '../../rag/system.js';
import { counted } from '../../report/format.js';
import { Link, pause } from './link.js';
import { KEYS, NOTICE, type Notice, parsed, TOKEN } from './protocol.js';
import { type Employee, Shift } from './shift.js';
import { type WorkerOptions, workerSpecOf } from './worker-context.js';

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
async function postedRuns(link: Link, signal: AbortSignal | undefined): Promise<Posted[]> {
  const posted: Posted[] = [];
  for (const run of await link.wait(link.redis.smembers(KEYS.runs), signal)) {
    const notice = parsed(NOTICE, await link.wait(link.redis.get(KEYS.notice(run)), signal));
    if (notice && !notice.over && TOKEN.safeParse(run).success) posted.push({ run, notice });
  }
  return posted.sort((a, b) => a.notice.started - b.notice.started);
}

/** Nothing, once the worker has been idle for long enough. `refused` is by session. */
async function nextRun({ link, options }: Employee, refused: ReadonlyMap<string, Shift>): Promise<Posted | undefined> {
  const idleMs = 1000 * (options.idleExit ?? Number.POSITIVE_INFINITY);
  const until = performance.now() + idleMs;
  const unanswered = new AbortController();
  const signal = options.signal ? AbortSignal.any([options.signal, unanswered.signal]) : unanswered.signal;
  const patience = idleMs + LAST_LOOK_MS;
  const timer = patience < LONGEST_TIMER_MS ? setTimeout(() => unanswered.abort(), patience) : undefined;
  try {
    for (;;) {
      const posted = await postedRuns(link, signal);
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
  using link = await Link.open(options.queue, options);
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
  const worker: Employee = { name, link, listener: link.another(), options };
  onNotice?.(`Worker ${name} waits for audits on ${link.name}.`);

  const refused = new Map<string, Shift>();
  const result = { runs: 0, records: 0, refusals: [] as string[] };
  for (;;) {
    const next = await nextRun(worker, refused);
    if (!next) return result;
    const [session, title] = [next.notice.session, quoted(next.notice.title)];
    const shift = new Shift(worker, next.run, next.notice);
    await shift.serve();
    result.records += shift.records;
    if (shift.refusal === undefined) {
      result.runs++;
      onNotice?.(`The run ${title} has ended. This worker made ${counted(shift.records, 'record')} for it.`);
    } else {
      refused.set(session, shift);
      result.refusals.push(shift.refusal);
      onNotice?.(`Worker ${name} is refused by the run ${title}: ${shift.refusal}`);
    }
  }
}
