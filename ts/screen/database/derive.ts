/** The built-in patches under another encoder, for the `paper` method. They are embedded once, into the user's cache. */
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { at } from '../../base/arrays.js';
import { roughly } from '../../base/duration.js';
import type { TaskOptions } from '../../base/task.js';
import { type ImageEncoder, UncroppedEncoder } from '../../models/surrogate.js';
import { threadCount } from '../../native/machine.js';
import { Tensor } from '../../native/tensor.js';
import { sha256 } from '../../store/checksum.js';
import { FRAME } from '../placement.js';
import { DEMO_PHOTOS } from './build.js';
import { type Database, findDatabase, rewrite } from './format.js';
import { storedPatches } from './patch-files.js';
import { listPhotos, readPhotos } from './photo-files.js';
import { heldOutCount, patchedCount } from './provisional.js';
import { recipeOf } from './recipe.js';
import { type Plan, writeDatabase } from './write.js';

/** A small, a middling and a large example of each patch keep the wait to minutes. */
const RECIPE = recipeOf({ photosPerPatch: 3 });

function cacheFolder(): string {
  return resolve(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'ragproof');
}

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

export async function derivedDatabase(builtIn: Database, encoder: ImageEncoder, task: TaskOptions): Promise<Database> {
  const key = sha256(JSON.stringify([await encoder.fingerprint(), builtIn.manifest.patches, RECIPE]));
  const folder = join(cacheFolder(), `patches-${key.slice(0, 16)}`);

  async function make(): Promise<Database['manifest']> {
    // Another process may have made it while this one waited for the lock.
    const made = await findDatabase(folder);
    if (made) return made.manifest;
    const photos = await readPhotos(await listPhotos([DEMO_PHOTOS], RECIPE.seed), Infinity, task);
    const heldOut = photos.splice(0, heldOutCount(photos.length));
    const patches = await storedPatches(builtIn, {});
    const plan: Plan = { encoder, methods: ['paper'], recipe: RECIPE, patches, stored: photos, heldOut };
    const time = roughly(await estimateSeconds(plan));
    task.onNotice?.(
      `Embedding the ${patches.length} built-in patches with ${encoder.name}, into ${folder}. This is done once, and takes about ${time}.`,
    );
    return writeDatabase(folder, plan, task);
  }

  return (await findDatabase(folder)) ?? rewrite(folder, make, task);
}
