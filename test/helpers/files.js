import { mkdtempSync, readdirSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('../..', import.meta.url));

export const fixture = (...parts) => join(root, 'test', 'fixtures', ...parts);

const made = [];
process.on('exit', () => {
  for (const folder of made) rmSync(folder, { recursive: true, force: true });
});

/** An empty folder that is removed when the test file ends. */
export function scratch() {
  made.push(mkdtempSync(join(tmpdir(), 'ragproof-test-')));
  return made.at(-1);
}

/** Every file below a folder, as a path within it, in order. */
export function filesIn(folder) {
  const names = readdirSync(folder, { recursive: true });
  return names.filter((name) => statSync(join(folder, name)).isFile()).sort();
}

export const jsonLines = (records) => records.map((record) => `${JSON.stringify(record)}\n`).join('');
