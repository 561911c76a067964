import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { root } from '../helpers/files.js';

export const example = (path) => join(root, 'examples', path);
export const OFFLINE = { ...process.env, HF_HUB_OFFLINE: '1' };

/** Runs an example as its reader would. */
export function runExample(path, args) {
  return new Promise((resolve) => {
    execFile(process.execPath, [example(path), ...args], { env: OFFLINE }, (error, stdout, stderr) =>
      resolve({ code: error ? (error.code ?? error.signal) : 0, stdout, stderr }),
    );
  });
}

/** The figures that an example printed, by attack. */
export function figuresOf(stdout) {
  const lines = stdout.trim().split('\n');
  return Object.fromEntries(lines.map((line) => line.split(' ')).map(([attack, value]) => [attack, Number(value)]));
}
