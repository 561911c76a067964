import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { root, scratch } from './files.js';

export const MAIN = join(root, 'dist', 'cli', 'main.js');

/** Runs the command line with an empty model cache, and offline unless `env` says otherwise. */
export function ragproof(args, env = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !/^(HF_|HUGGINGFACE_|RAGPROOF_DEBUG)/.test(name));
  const options = { env: { ...Object.fromEntries(inherited), HF_HOME: scratch(), HF_HUB_OFFLINE: '1', ...env } };
  return new Promise((resolve) => {
    execFile(process.execPath, [MAIN, ...args], options, (error, stdout, stderr) =>
      resolve({ code: error ? (error.code ?? error.signal) : 0, stdout, stderr }),
    );
  });
}
