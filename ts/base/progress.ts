/** Progress through a run of like items, and one early estimate of its length. */
import { roughly } from './duration.js';
import type { Progress, TaskOptions } from './task.js';

interface Phase extends Omit<Progress, 'done'> {
  /** The first items load the models, and are not timed. Default: 1. */
  readonly warm?: number;
  /** How many items to time. Default: as many as take two seconds. */
  readonly timed?: number;
  /** Items of the same cost that follow these, and count in the estimate. With `null` there is no estimate. */
  readonly later?: number | null;
}

const TIMED_SECONDS = 2;
/** Beside work as long as this, loading counts for little. */
const SLOW_SECONDS = 10;

/** Call the result with how many are done. It throws if the task has been aborted. */
export function progressReporter(phase: Phase, task: TaskOptions): (done: number) => void {
  const { label, total, unit, warm = 1, timed, later = 0 } = phase;
  let from = { time: performance.now(), done: 0 };
  let told = later === null;
  task.onProgress?.({ label, done: 0, total, unit });
  return (done) => {
    const seconds = (performance.now() - from.time) / 1000;
    const [measured, left] = [done - from.done, total + (later ?? 0) - done];
    const enough = timed === undefined ? seconds >= TIMED_SECONDS : measured >= timed;
    if (from.done < warm && seconds < SLOW_SECONDS) from = { time: performance.now(), done };
    else if (!told && enough && left > 0) {
      told = true;
      task.onNotice?.(`The other ${left} ${unit} will take about ${roughly((seconds * left) / measured)}.`);
    }
    task.onProgress?.({ label, done, total, unit });
    task.signal?.throwIfAborted();
  };
}
