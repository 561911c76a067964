import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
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
 * For a program from node_modules/.bin or the PATH.
 * @param {Record<string, string>} env
 * @returns {import('node:child_process').CommonSpawnOptions}
 */
function spawnOptions(env) {
  const PATH = [join(root, 'node_modules', '.bin'), process.env.PATH].join(delimiter);
  return { cwd: root, shell: process.platform === 'win32', env: { ...process.env, ...env, PATH } };
}

/**
 * Runs a program, and stops if it fails.
 * @param {string} program
 * @param {string[]} args
 * @returns {void}
 */
export function run(program, args) {
  const { status } = spawnSync(program, args, { ...spawnOptions({}), stdio: 'inherit' });
  if (status !== 0) stop(`${program} failed. Its own messages are above.`);
}

/**
 * The same behind one line, which a terminal updates with the progress of Make or Ninja. Its output shows only if it fails.
 * @param {string} label
 * @param {string} program
 * @param {string[]} args
 * @param {Record<string, string>} env
 * @returns {Promise<void>}
 */
export async function runQuietly(label, program, args, env) {
  const child = spawn(program, args, { ...spawnOptions(env), stdio: ['ignore', 'pipe', 'pipe'] });
  let output = '';
  process.stderr.write(label);
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding('utf8').on('data', (text) => {
      output += text;
      const progress = text.match(/^\[ *(\d+%|\d+\/\d+)\]/gm)?.at(-1);
      if (progress && process.stderr.isTTY) process.stderr.write(`\r${label} ${progress}`);
    });
  }
  const [status] = await once(child, 'close').catch((error) => [error]);
  // A pipe may take a long write late, and stop() would not wait for it.
  await new Promise((done) => process.stderr.write(status === 0 ? '\n' : `\n${output}`, done));
  if (status !== 0)
    stop(`${program} failed${status instanceof Error ? ` (${status.message})` : ''}. Its own messages are above.`);
}
