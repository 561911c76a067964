/** The patches that are pasted to set a threshold, or to test one. */
import type { TaskOptions } from '../base/task.js';
import { readDatabase } from './database/format.js';
import { readNewPatches, storedPatches } from './database/patch-files.js';
import type { Detector } from './detector.js';
import { decodePatch, type Patch } from './patch.js';

export interface TestPatch {
  readonly name: string;
  readonly family: string;
  readonly patch: Patch;
}

/** Files and folders, read as `patches add` reads them. Without any, the database's own patches. */
export async function testPatches(
  paths: string | readonly string[] | undefined,
  { folder }: Detector,
  { signal, onProgress }: TaskOptions,
): Promise<TestPatch[]> {
  const task = { signal, onProgress };
  const found = await (paths === undefined
    ? storedPatches(await readDatabase(folder), task)
    : readNewPatches(paths, task));
  const patches = new Map<string, TestPatch>();
  for (const { name, family, digest, png } of found) {
    if (!patches.has(digest)) patches.set(digest, { name, family, patch: await decodePatch(png) });
  }
  return [...patches.values()];
}
