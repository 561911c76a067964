import type { Worker } from 'node:worker_threads';

/**
 * Fails a worker that posts nothing for `seconds`, as the decoder can loop for ever on a damaged page. Both the clock
 * and the CPU must have run for that long, so that neither a busy machine nor a sleeping one passes for it.
 */
export function failIfStuck(worker: Worker, seconds: number, failure: () => Error): void {
  let [ticks, since] = [0, process.cpuUsage()];
  const timer = setInterval(() => {
    if (++ticks >= seconds && process.cpuUsage(since).user >= seconds * 1e6) worker.emit('error', failure());
  }, 1000);
  worker.on('message', () => {
    [ticks, since] = [0, process.cpuUsage()];
  });
  worker.on('exit', () => clearInterval(timer));
}
