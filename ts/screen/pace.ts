/** Progress through a run of images, and one early estimate of its length. */
import { roughly } from '../base/duration.js';
import type { TaskOptions } from '../base/task.js';
import { threadCount } from '../native/machine.js';

/** An estimate waits for this many seconds of work. */
const SAMPLE = 2;
/** A first batch is slow for loading, unless it is as long as this. */
const LONG_BATCH = 10;

/** A batch runs one image a thread. */
export function batchSize(): number {
  return Math.max(4, threadCount());
}

export async function* inBatches<T>(items: AsyncIterable<T>, size = batchSize()): AsyncIterable<T[]> {
  let batch: T[] = [];
  for await (const item of items) {
    if (batch.push(item) < size) continue;
    yield batch;
    batch = [];
  }
  if (batch.length > 0) yield batch;
}

/**
 * Call the result with how many are done. `later` images of the same cost follow these `total`, and count in the
 * estimate. With `null` there is no estimate.
 */
export function pictureReporter(
  label: string,
  total: number,
  task: TaskOptions,
  later: number | null = 0,
): (done: number) => void {
  let from = { time: performance.now(), done: 0 };
  let told = later === null;
  task.onProgress?.({ label, done: 0, total, unit: 'pictures' });
  return (done) => {
    const seconds = (performance.now() - from.time) / 1000;
    const left = total + (later ?? 0) - done;
    if (from.done === 0 && seconds < LONG_BATCH) from = { time: performance.now(), done };
    else if (!told && seconds >= SAMPLE && left > 0) {
      told = true;
      task.onNotice?.(`The other ${left} images will take about ${roughly((seconds * left) / (done - from.done))}.`);
    }
    task.onProgress?.({ label, done, total, unit: 'pictures' });
    task.signal?.throwIfAborted();
  };
}
