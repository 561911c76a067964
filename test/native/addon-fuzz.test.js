// RAGPROOF_FUZZ_RUNS is the number of calls of each function, and RAGPROOF_FUZZ_SEED chooses them.
import { execFile, fork } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import test from 'ava';
import { scratch } from '../helpers/files.js';
import { CALLS } from './fuzz/calls.js';
import { native } from './fuzz/recipes.js';

const RUNS = Number(process.env.RAGPROOF_FUZZ_RUNS ?? 100);
const SEED = Number(process.env.RAGPROOF_FUZZ_SEED ?? 1);
/** `run` stands for every operator. */
const WEIGHTS = { run: 10, loadGraph: 2 };
/** Calls can ask for terabytes. If one got past the limit, the process would grow far beyond it. */
const LIMIT_MB = 400;
const MOST_BYTES = 2 * LIMIT_MB * 1e6;
/** A sanitizer keeps freed memory for a while. */
const SANITIZED = 'ASAN_OPTIONS' in process.env;

const env = { ...process.env, RAGPROOF_MEMORY_MB: String(LIMIT_MB) };
const program = (name) => fileURLToPath(new URL(`programs/${name}`, import.meta.url));
const notes = join(scratch(), 'last-call.json');

let child;

/** One process serves every function, and is replaced if it dies. */
async function ask(request) {
  if (!child) {
    const started = fork(program('fuzz.js'), [notes], { env, execArgv: [] });
    child = { started, ended: once(started, 'exit') };
  }
  child.started.send(request);
  const crash = child.ended.then(([code, signal]) => {
    child = undefined;
    return [{ failure: `The process ended with ${signal ?? code}.` }];
  });
  return (await Promise.race([once(child.started, 'message'), crash]))[0];
}

test.after.always(() => child?.started.kill());

test('every function of the addon has a generator', (t) => {
  t.deepEqual(Object.keys(CALLS).sort(), Object.keys(native).sort());
});

for (const [place, name] of Object.keys(CALLS).entries()) {
  test.serial(`${name} neither crashes nor leaks, whatever it is given`, async (t) => {
    const request = { name, seed: 1000 * SEED + place, numRuns: RUNS * (WEIGHTS[name] ?? 1) };
    const { failure, accepted, refused, mostBytes } = await ask(request);
    if (failure) t.fail(`${failure}\nSeed ${SEED}, call: ${readFileSync(notes, 'utf8').split('\n')[0]}`);
    t.true(SANITIZED || mostBytes < MOST_BYTES, `${mostBytes} bytes were resident`);
    // Otherwise the changes are too coarse to reach the code behind the checks.
    t.true(
      ['measurePeaks', 'openGpu'].includes(name) || accepted >= refused / 4,
      `${accepted} accepted, and ${refused} refused`,
    );
  });
}

test.serial(
  'workers that are terminated in mid-call leave nothing, and the process can exit in mid-call',
  async (t) => {
    const words = [program('terminate.js'), SEED, Math.min(Math.ceil(RUNS / 30), 60)].map(String);
    const { stdout } = await promisify(execFile)(process.execPath, words, { env });
    t.deepEqual(JSON.parse(stdout), { handles: 0, bytes: 0 });
  },
);
