import test from 'ava';
import { Draws } from '../../../dist/base/draws.js';
import { attempt, contentsOf, DISK_FULL, ENDINGS, JOBS, unbroken } from './jobs.js';

for (const [name, job] of Object.entries(JOBS)) {
  test.serial(`${name} outlives Ctrl-C, kill -9 and a full disk, and ends as an unbroken run does`, async (t) => {
    const args = await job(1);
    const { out, contents, changes } = await unbroken(args);
    const draws = new Draws('kills', name);
    for (const [fault, ending] of Object.entries(ENDINGS)) {
      const { code, stderr } = await attempt(args, out, { fault, at: Math.round(changes * draws.between(0.2, 0.3)) });
      t.is(code, ending, stderr);
      if (fault === 'ENOSPC') t.regex(stderr, DISK_FULL);
      if (fault === 'SIGINT') t.regex(stderr, /Run the same command again to resume/);
    }
    const { code, stderr } = await attempt(args, out);
    t.is(code, 0, stderr);
    t.regex(stderr, /^Resuming/m);
    t.deepEqual(contentsOf(out), contents);
  });
}
