// Compiles the TypeScript, runs ava with this command's arguments, and ends with one line of counts.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { packageFolder, root, run } from './packages.js';

const FAILURES = [
  '(?:test|hook)s? failed',
  'uncaught exceptions?',
  'unhandled rejections?',
  'tests? remained pending after a timeout',
].join('|');

/**
 * @param {string} output what ava printed
 * @param {boolean} succeeded
 * @returns {string}
 */
function closingLine(output, succeeded) {
  const text = stripVTControlCharacters(output);
  /** @param {string} what */
  const total = (what) =>
    [...text.matchAll(new RegExp(`^ {2}(\\d+) (?:${what})`, 'gm'))].reduce((sum, [, count]) => sum + Number(count), 0);
  // ava leaves the passes out of its summary once a test has failed, so their ticks are counted.
  const passed = total('tests? passed') || (text.match(/^ {2}[✔√] (?!\[expected fail\])/gm)?.length ?? 0);
  // A file that crashes or holds no tests fails the run without a count.
  const failed = Math.max(total(FAILURES), succeeded ? 0 : 1);
  const skipped = total('tests? skipped');
  return `${passed} passed, ${failed} failed${skipped > 0 ? `, ${skipped} skipped` : ''}`;
}

run('tsc', []);

const ava = spawn(process.execPath, [join(packageFolder('ava'), 'entrypoints', 'cli.mjs'), ...process.argv.slice(2)], {
  cwd: root,
  // Tests expect the CPU's results. Those of test/gpu emulate a GPU, unless they are told to use the real one.
  env: { ...process.env, ...(!process.env.RAGPROOF_TEST_GPU && { CUDA_VISIBLE_DEVICES: '' }) },
  stdio: ['inherit', 'pipe', 'inherit'],
});
let output = '';
ava.stdout.setEncoding('utf8').on('data', (text) => {
  output += text;
  process.stdout.write(text);
});
const [status] = await once(ava, 'close');
console.log(closingLine(output, status === 0));
process.exitCode = status ?? 1;
