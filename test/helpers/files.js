import { mkdtempSync, rmSync } from 'node:fs';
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
