/** The built-in patches under another encoder, for the `paper` method. They are embedded once, into the user's cache. */
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { at } from '../../base/arrays.js';
import { roughly } from '../../base/duration.js';
import { InputError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import { UncroppedEncoder } from '../../models/surrogate.js';
import type { ImageEncoder } from '../../models/tower.js';
import { threadCount } from '../../native/machine.js';
import { Tensor } from '../../native/tensor.js';
import { sha256 } from '../../store/checksum.js';
import { discardManifest, isUnfinished } from '../../store/manifest.js';
import { cacheFolder } from '../../store/write.js';
import { FRAME } from '../placement.js';
import { type Database, findDatabase, partsOf, readPart, rebuild } from './format.js';
import { AS_THEY_ARE, DEMO_PHOTOS, listPhotos, readPhotos, storedPatches } from './inputs.js';
import { heldOutCount, type Plan, patchedCount, recipeOf, writeDatabase } from './write.js';

/** A small, a middling and a large example of each patch keep the wait to minutes. */
const RECIPE = recipeOf({ photosPerPatch: 3 });

async function estimateSeconds({ encoder, recipe, patches, heldOut }: Plan): Promise<number> {
  using uncropped = new UncroppedEncoder(encoder);
  using cell = await Tensor.of(new Uint8Array(3), [1, 1, 3]);
  await uncropped.embedPixels([cell]);
  const started = performance.now();
  const timed = (await uncropped.embedPixels(new Array<Tensor>(threadCount()).fill(cell))).length;
  const each = (performance.now() - started) / 1000 / timed;
  const { sizes, grid, photosPerPatch } = recipe;
  const cellsTouched = (1 + (((at(sizes, 0) + at(sizes, 1)) / 2) * grid) / FRAME) ** 2;
  const scanned = heldOut.length + patchedCount(heldOut.length);
  return each * (patches.length * (1 + photosPerPatch * cellsTouched) + scanned * grid ** 2);
}

function hasLostManifest(folder: string): boolean {
  const has = (name: string): boolean => existsSync(join(folder, name));
  // In this order, since a job that finishes writes its manifest and then unmarks the folder.
  return (has('photos') || has('vectors')) && !isUnfinished(folder, 'database') && !has('manifest.json');
}

/** The cached database, if it is whole. A damaged one is marked as unmade. */
async function findSound(folder: string, task: TaskOptions): Promise<Database | undefined> {
  try {
    const database = await findDatabase(folder);
    for (const part of database ? partsOf(database.manifest) : []) await readPart(folder, part);
    if (database || !hasLostManifest(folder)) return database;
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
  }
  task.onNotice?.(`${folder}: this cache is damaged, so it is made again.`);
  await discardManifest(folder, 'database');
  return undefined;
}

export async function derivedDatabase(builtIn: Database, encoder: ImageEncoder, task: TaskOptions): Promise<Database> {
  const key = sha256(JSON.stringify([await encoder.fingerprint(), builtIn.manifest.patches, RECIPE]));
  const folder = join(cacheFolder(), `patches-${key.slice(0, 16)}`);

  async function make(): Promise<Database['manifest']> {
    // Another process may have made it while this one waited for the lock.
    const made = await findDatabase(folder);
    if (made) return made.manifest;
    const photos = await readPhotos(await listPhotos([DEMO_PHOTOS], RECIPE.seed), Infinity, task);
    const heldOut = photos.splice(0, heldOutCount(photos.length));
    const patches = await storedPatches(builtIn, AS_THEY_ARE);
    const plan: Plan = { encoder, methods: ['paper'], recipe: RECIPE, patches, stored: photos, heldOut };
    const time = roughly(await estimateSeconds(plan));
    task.onNotice?.(
      `Embedding the ${patches.length} built-in patches with ${encoder.name}, into ${folder}. This is done once, and takes about ${time}.`,
    );
    return writeDatabase(folder, plan, task);
  }

  return (await findSound(folder, task)) ?? rebuild(folder, make, task);
}
