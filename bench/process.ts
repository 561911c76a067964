import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

export const node = (...args: string[]): Promise<{ stdout: string }> => promisify(execFile)(process.execPath, args);

/** Runs a script of this folder in a process of its own, so that its memory is one job's alone. Both ways are JSON. */
export async function inProcess<T>(script: string, input: object): Promise<T> {
  const { stdout } = await node(fileURLToPath(new URL(script, import.meta.url)), JSON.stringify(input));
  return JSON.parse(stdout) as T;
}
