// index, audit and patches build, each broken off again and again until it finishes. Run it with `.ci/slow kills`.
// RAGPROOF_ROUNDS (default: 10) says how many times each is taken from start to end.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import test from 'node:test';
import { range } from '../../dist/base/arrays.js';
import { Draws } from '../../dist/base/draws.js';
import { MAIN } from '../helpers/cli.js';
import { scratch } from '../helpers/files.js';
import { SMOLVLM } from '../helpers/world.js';
import { attempt, contentsOf, DISK_FULL, ENDINGS, JOBS, unbroken } from '../store/faults/jobs.js';

const ROUNDS = Number(process.env.RAGPROOF_ROUNDS ?? 10);
const MORE = { audit: ['--generator', SMOLVLM, '--max-tokens', '3', '--defense', 'jpeg'] };

/** The moments come later as the faults add up, so that every round ends. */
function nextFault(draws, { changes, ms }, faults) {
  const fault = draws.pick(Object.keys(ENDINGS));
  const share = draws.fraction() * (0.3 + faults / 30);
  const timed = fault !== 'ENOSPC' && draws.pick([true, false]);
  return timed ? { fault, ms: ms * (0.2 + share) } : { fault, at: Math.ceil(changes * share) };
}

for (const [name, job] of Object.entries(JOBS)) {
  test(`${name}, broken off at random moments`, async (t) => {
    const args = [...(await job(2)), ...(MORE[name] ?? [])];
    const whole = await unbroken(args);
    let total = 0;
    for (const round of range(ROUNDS)) {
      const [draws, faults] = [new Draws('kills', name, round), []];
      while (true) {
        const next = nextFault(draws, whole, faults.length);
        const { code, stderr } = await attempt(args, whole.out, next);
        if (code === 0) break;
        faults.push(next);
        // Ctrl-C before the command has begun, or after it has ended, finds no handler.
        assert.ok([ENDINGS[next.fault], next.fault].includes(code), `${JSON.stringify(faults)}: ${code} ${stderr}`);
        if (next.fault === 'ENOSPC') assert.match(stderr, DISK_FULL);
        assert.doesNotMatch(stderr, /damaged|afresh/);
      }
      assert.deepEqual(contentsOf(whole.out), whole.contents);
      rmSync(whole.out, { recursive: true });
      total += faults.length;
    }
    t.diagnostic(`${total} faults in ${ROUNDS} rounds`);
  });
}

/** In a mount namespace of its own: a small tmpfs that is enlarged after each failure. The result is copied to $1. */
const ON_SMALL_DISK = `
  copy=$1 disk=$2; shift 2
  mount -t tmpfs -o size=16k tmpfs "$disk" || exit 99
  for size in 48 96 192 384 768 65536; do
    "$@" >/dev/null && exec cp -a "$disk/out" "$copy"
    echo $?
    mount -o remount,size=$size"k" "$disk"
  done
  "$@" >/dev/null && cp -a "$disk/out" "$copy"`;

const mayMount = spawnSync('unshare', ['-Urm', 'mount', '-t', 'tmpfs', 'tmpfs', scratch()]).status === 0;

for (const [name, job] of Object.entries(JOBS)) {
  test(`${name}, on a disk that really fills`, { skip: !mayMount && 'no tmpfs can be mounted here' }, async (t) => {
    const [args, disk, copy] = [await job(1), join(scratch(), 'disk'), join(scratch(), 'copy')];
    mkdirSync(disk);
    const { out, contents } = await unbroken(args, join(disk, 'out'));
    const command = [process.execPath, MAIN, ...args, '--out', out];
    const { status, stdout, stderr } = spawnSync(
      'unshare',
      ['-Urm', 'sh', '-c', ON_SMALL_DISK, 'sh', copy, disk, ...command],
      { encoding: 'utf8' },
    );
    assert.equal(status, 0, stderr);
    assert.match(stdout, /^(3\n)+$/, stderr);
    assert.equal(stderr.match(/the disk is full/g).length, stdout.length / 2);
    assert.deepEqual(contentsOf(copy), contents);
    t.diagnostic(`full ${stdout.length / 2} times`);
  });
}
