import { spawnSync } from 'node:child_process';
import test from 'ava';

function build(status) {
  const compiler = JSON.stringify([
    '-e',
    `console.log('[1/2] a.cc'); console.error('a.cc: note'); process.exitCode = ${status}`,
  ]);
  const script = `import { runQuietly } from '${import.meta.resolve('../../scripts/packages.js')}'; await runQuietly('Compiling', process.execPath, ${compiler}, {});`;
  return spawnSync(process.execPath, ['--input-type=module', '-e', script], { encoding: 'utf8' });
}

test("the compiler's output is behind one line, unless it fails", (t) => {
  t.like(build(0), { status: 0, stdout: '', stderr: 'Compiling\n' });
  const { status, stderr } = build(2);
  t.is(status, 1);
  t.regex(stderr, /a\.cc: note.*failed/s);
});
