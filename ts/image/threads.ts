/** Threads for the decoders that would block the event loop. An idle one never keeps the process alive. */
import { once } from 'node:events';
import { availableParallelism } from 'node:os';
import { Worker } from 'node:worker_threads';
import pLimit from 'p-limit';
import { EnvironmentError, messageOf } from '../base/errors.js';
import type { Job, Results } from './worker.js';

/** WebAssembly's memory never shrinks, so a thread that has no work is ended. */
const IDLE_MS = 5000;

const threadLimit = pLimit(Math.min(availableParallelism(), 3));
const idle = new Map<Worker, NodeJS.Timeout>();

function takeThread(): Worker {
  const [worker] = idle.keys();
  // The host's flags, such as --input-type, need not suit a thread.
  if (!worker) return new Worker(new URL('./worker.js', import.meta.url), { execArgv: [] });
  clearTimeout(idle.get(worker));
  idle.delete(worker);
  worker.ref();
  return worker;
}

function parkThread(worker: Worker): void {
  worker.unref();
  idle.set(worker, setTimeout(() => idle.delete(worker) && worker.terminate(), IDLE_MS).unref());
}

/** A text is the cause of a failure. */
async function runJob<Result>(job: Job, seconds: number | undefined): Promise<Result | string> {
  const worker = takeThread();
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<[string]>((resolve) => {
    if (seconds !== undefined) timer = setTimeout(resolve, 1000 * seconds, [`it takes over ${seconds} seconds`]);
  });
  const answer = once(worker, 'message') as Promise<[Result | string]>;
  worker.postMessage(job, 'bytes' in job ? [job.bytes.buffer as ArrayBuffer] : []);
  const [reply] = await Promise.race([answer, late]).finally(() => clearTimeout(timer));
  // WebAssembly may still be running, or have stopped half way, in a state that the next image must not meet.
  if (typeof reply === 'string' && job.format !== 'bmp') void worker.terminate();
  else parkThread(worker);
  return reply;
}

/** `job` is called when a thread is free. Throws a plain error if the file is at fault, or takes over `seconds`. */
export function inThread<Given extends Job>(
  name: string,
  job: () => Given,
  seconds?: number,
): Promise<Results[Given['format']]> {
  return threadLimit(async () => {
    const reply = await runJob<Results[Given['format']]>(job(), seconds).catch((error: unknown) => {
      throw new EnvironmentError(`${name}: the thread that decodes it failed (${messageOf(error)}).`, { cause: error });
    });
    if (typeof reply === 'string') throw new Error(reply);
    return reply;
  });
}
