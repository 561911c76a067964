/** Ends workers in the middle of random calls, prints what they left, and then exits in the middle of its own. */
import { once } from 'node:events';
import { writeSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import fc from 'fast-check';
import { attempt, attemptsAt } from '../fuzz/attempt.js';
import { CALLS } from '../fuzz/calls.js';
import { native } from '../fuzz/recipes.js';

// Another thread would start as many threads as a spoilt call asks for.
const NAMES = Object.keys(CALLS).filter((name) => name !== 'setThreads');

function callForever(seed) {
  for (const name of [...NAMES, 'createSession']) {
    const calls = fc.sample(attemptsAt(name), { seed, numRuns: 4 });
    (async () => {
      for (let next = 0; ; next++) {
        await attempt(name, calls[next % calls.length]);
        await setTimeout(0);
      }
    })();
  }
}

function hangInGetter() {
  const get = () => {
    parentPort.postMessage('busy');
    for (;;);
  };
  native.clone(Object.defineProperty([native.allocate(1, [4])], 1, { get }));
}

if (isMainThread) {
  const [seed, count] = process.argv.slice(2).map(Number);
  for (const [place, delay] of fc.sample(fc.noBias(fc.nat(60)), { seed, numRuns: count }).entries()) {
    const worker = new Worker(new URL(import.meta.url), { workerData: { seed: seed + place, hang: place % 3 === 0 } });
    await once(worker, 'message');
    await setTimeout(delay);
    await worker.terminate();
  }
  const { handles, bytes } = native.usage();
  writeSync(1, JSON.stringify({ handles, bytes }));
  callForever(seed);
  await setTimeout(30);
  process.exit(0);
} else {
  callForever(workerData.seed);
  if (workerData.hang) hangInGetter();
  parentPort.postMessage('busy');
}
