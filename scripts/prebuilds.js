// Each folder of prebuilds/ records what it was built from, so that a build can be skipped, and a stale one not packed.
import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { packageFolder, root } from './packages.js';

export const PREBUILDS = join(root, 'prebuilds');

const RECORD = 'build.json';
const SOURCE_FOLDERS = ['binding', 'cpp'];
const SOURCE_FILES = ['CMakeLists.txt', 'scripts/build.js'];
const COMPILED_IN = ['node-addon-api', 'onnxruntime-node', 'usearch'];

/** @returns {string[]} from the root, with forward slashes */
function sourceFiles() {
  const found = SOURCE_FOLDERS.flatMap((folder) =>
    readdirSync(join(root, folder), { recursive: true, encoding: 'utf8' }).map(
      (name) => `${folder}/${name.replaceAll('\\', '/')}`,
    ),
  );
  const sources = found.filter((path) => !path.includes('/.') && statSync(join(root, path)).isFile());
  return [...SOURCE_FILES, ...sources].sort();
}

/** @returns {string} the record of today's sources. It is the same on every platform. */
export function currentRecord() {
  const hash = createHash('sha256');
  // Git on Windows may have changed the line ends.
  for (const path of sourceFiles())
    hash.update(`${path}\0${readFileSync(join(root, path), 'utf8').replaceAll('\r', '')}\0`);
  const versions = COMPILED_IN.map((name) => [
    name,
    JSON.parse(readFileSync(join(packageFolder(name), 'package.json'), 'utf8')).version,
  ]);
  return `${JSON.stringify({ sources: hash.digest('hex'), ...Object.fromEntries(versions) }, null, 2)}\n`;
}

/**
 * @param {string} platform
 * @param {string} record
 * @returns {void}
 */
export function writeRecord(platform, record) {
  writeFileSync(join(PREBUILDS, platform, RECORD), record);
}

/**
 * @param {string} platform
 * @param {string} record
 * @returns {boolean}
 */
function hasRecord(platform, record) {
  const path = join(PREBUILDS, platform, RECORD);
  return existsSync(path) && readFileSync(path, 'utf8') === record;
}

/**
 * It must load too, since a checkout may be shared with a container whose C library is older.
 * @param {string} platform this machine's
 * @param {string} library ONNX Runtime's file there
 * @param {string} record
 * @returns {boolean}
 */
export function isFresh(platform, library, record) {
  if (!hasRecord(platform, record) || !existsSync(join(PREBUILDS, platform, library))) return false;
  const addon = join(PREBUILDS, platform, 'ragproof.node');
  return spawnSync(process.execPath, ['-e', 'require(process.argv[1])', addon]).status === 0;
}

/**
 * @param {string} record
 * @returns {string[]} the platforms whose binaries come from other sources
 */
export function stalePlatforms(record) {
  const entries = existsSync(PREBUILDS) ? readdirSync(PREBUILDS, { withFileTypes: true }) : [];
  return entries.filter((entry) => entry.isDirectory() && !hasRecord(entry.name, record)).map(({ name }) => name);
}
