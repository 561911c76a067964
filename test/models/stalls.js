import { existsSync, readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';

const SCHEDSTAT = '/proc/thread-self/schedstat';
const threadTime = () => Number.parseInt(readFileSync(SCHEDSTAT, 'latin1'), 10) / 1e6;

/** Milliseconds of this thread's own CPU time, which other work on the machine does not add to; else of wall time. */
export const clock = existsSync(SCHEDSTAT) && threadTime() > 0 ? threadTime : () => performance.now();

/** The most milliseconds by `clock` between two turns of the event loop, while `work` runs. */
export async function longestStall(work) {
  let [last, longest] = [clock(), 0];
  const timer = setInterval(() => {
    const now = clock();
    [last, longest] = [now, Math.max(longest, now - last)];
  }, 1);
  try {
    await work();
    await setTimeout(2);
  } finally {
    clearInterval(timer);
  }
  return longest;
}
