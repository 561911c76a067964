// Compiles the TypeScript into dist/, and adds what the compiler does not.
import { chmodSync, existsSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { root, run } from './packages.js';

const DIST = join(root, 'dist');
const COMPILED = /\.(js|d\.ts)$/;

/**
 * The compiler leaves the output of a deleted source, which would be packed.
 * @returns {void}
 */
function removeOrphans() {
  for (const name of readdirSync(DIST, { recursive: true, encoding: 'utf8' })) {
    if (COMPILED.test(name) && !existsSync(join(root, 'ts', name.replace(COMPILED, '.ts')))) rmSync(join(DIST, name));
  }
}

/**
 * `require` loads the same ES module as `import`, so that each class exists once. Under `"module": "node16"`,
 * TypeScript lets a CommonJS file take only types from such a module, so its values are declared again.
 * @returns {Promise<void>}
 */
async function writeRequireTypes() {
  const api = await import(pathToFileURL(join(DIST, 'index.js')).href);
  const from = "from './index.js' with { 'resolution-mode': 'import' };";
  const values = Object.entries(api).flatMap(([name, value]) => [
    `export declare const ${name}: typeof api.${name};`,
    ...(/^class\b/.test(String(value)) ? [`export type ${name} = api.${name};`] : []),
  ]);
  const lines = [`import type * as api ${from}`, `export type * ${from}`, ...values];
  writeFileSync(join(DIST, 'index.d.cts'), `${lines.join('\n')}\n`);
}

/** @returns {Promise<void>} */
export async function buildDist() {
  run('tsc', []);
  removeOrphans();
  chmodSync(join(DIST, 'cli', 'main.js'), 0o755);
  await writeRequireTypes();
  await (await import(pathToFileURL(join(DIST, 'audit', 'config-file.js')).href)).writeSchema();
}
