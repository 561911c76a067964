/** Threads for the decoders that would block the event loop. An idle one never keeps the process alive. */
import { once } from 'node:events';
import { availableParallelism } from 'node:os';
import { Worker } from 'node:worker_threads';
import pLimit from 'p-limit';
import { EnvironmentError, messageOf } from '../../base/errors.js';
import { limits } from '../../base/limits.js';
import type { Raster } from '../picture.js';
import type { Job, Reply } from './main.js';

/** WebAssembly's memory never shrinks, so a thread that has no work is ended. */
const IDLE_MS = 5000;

const turns = pLimit(Math.min(availableParallelism(), 3));
const idle = new Map<Worker, NodeJS.Timeout>();

function take(): Worker {
  const [worker] = idle.keys();
  // The host's flags, such as --input-type, need not suit a thread.
  if (!worker) return new Worker(new URL('./main.js', import.meta.url), { execArgv: [] });
  clearTimeout(idle.get(worker));
  idle.delete(worker);
  worker.ref();
  return worker;
}

function rest(worker: Worker): void {
  worker.unref();
  idle.set(worker, setTimeout(() => idle.delete(worker) && worker.terminate(), IDLE_MS).unref());
}

async function ask(job: Job): Promise<Reply> {
  const worker = take();
  const answer = once(worker, 'message') as Promise<[Reply]>;
  worker.postMessage(job, [job.bytes.buffer as ArrayBuffer]);
  const [reply] = await answer;
  // libheif may have stopped half way, in a state that the next image must not meet.
  if (typeof reply === 'string' && job.format === 'heic') void worker.terminate();
  else rest(worker);
  return reply;
}

/** Throws a plain error if the file is at fault. */
export function decodeInThread(format: Job['format'], bytes: Buffer, name: string, page?: number): Promise<Raster> {
  return turns(async () => {
    const reply = await ask({ format, bytes: new Uint8Array(bytes), page, maxPixels: limits().maxPixels }).catch(
      (error: unknown) => {
        throw new EnvironmentError(`${name}: the thread that decodes it failed (${messageOf(error)}).`, {
          cause: error,
        });
      },
    );
    if (typeof reply === 'string') throw new Error(reply);
    return reply;
  });
}
