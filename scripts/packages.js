import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('..', import.meta.url));

/**
 * @param {string} message
 * @returns {never}
 */
export function stop(message) {
  console.error(`ragproof: ${message}`);
  process.exit(1);
}

/**
 * @param {string} name
 * @returns {string}
 */
export function packageFolder(name) {
  const folders = createRequire(import.meta.url).resolve.paths(name) ?? [];
  return (
    folders.map((folder) => join(folder, name)).find((folder) => existsSync(folder)) ??
    stop(`a source build needs the package ${name}. Run "npm install --include=dev".`)
  );
}

/**
 * Runs a program from node_modules/.bin or the PATH, and stops if it fails.
 * @param {string} program
 * @param {string[]} args
 * @param {Record<string, string>} [env]
 * @returns {void}
 */
export function run(program, args, env = {}) {
  const PATH = [join(root, 'node_modules', '.bin'), process.env.PATH].join(delimiter);
  const shell = process.platform === 'win32';
  const { status } = spawnSync(program, args, {
    cwd: root,
    stdio: 'inherit',
    shell,
    env: { ...process.env, ...env, PATH },
  });
  if (status !== 0) stop(`${program} failed. Its own messages are above.`);
}
