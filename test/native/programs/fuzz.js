/** Tries each function that its parent names. Before every call it notes it in a file, which outlives a crash. */
import assert from 'node:assert/strict';
import { openSync, writeSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import { attempt, attemptsAt } from '../fuzz/attempt.js';
import { native } from '../fuzz/recipes.js';

const notes = openSync(process.argv[2], 'w');

async function check(name, call, counts) {
  writeSync(notes, `${JSON.stringify(call)}\n`, 0);
  const before = native.usage();
  const outcome = await attempt(name, call);
  if (outcome && 'error' in outcome) {
    counts.refused++;
    // The peaks take more memory than this process is allowed.
    if (name === 'measurePeaks') assert.match(outcome.error.message, /^Not enough memory/);
    else if (call.changes.length === 0 && call.meanwhile !== 'overwrite') {
      // No GPU is at hand, so its sound call names kernels that do not exist.
      if (!(name === 'openGpu' && /no such kernels/.test(outcome.error.message))) throw outcome.error;
    }
  } else if (outcome) {
    counts.accepted++;
  }
  // A thread of the pool may still be freeing its working memory.
  if (!isDeepStrictEqual(native.usage(), before)) await setTimeout(1000);
  assert.deepEqual(native.usage(), before);
}

process.on('message', async ({ name, seed, numRuns }) => {
  const counts = { accepted: 0, refused: 0 };
  const property = fc.asyncProperty(attemptsAt(name), (call) => check(name, call, counts));
  const { failed, errorInstance } = await fc.check(property, { seed, numRuns, endOnFailure: true });
  const failure = failed ? String(errorInstance?.stack) : undefined;
  process.send({ ...counts, failure, mostBytes: 1024 * process.resourceUsage().maxRSS });
});
