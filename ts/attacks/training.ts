/** What crafting a patch and training a universal perturbation share: options, progress, and their files. */

import { constants } from 'node:fs';
import { access, mkdir, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { chunks } from '../base/arrays.js';
import type { Draws } from '../base/draws.js';
import { fileError, InputError } from '../base/errors.js';
import { progressReporter } from '../base/progress.js';
import { kind, option } from '../base/schema.js';
import type { TaskOptions } from '../base/task.js';
import { checkImage } from '../image/decode.js';
import { listImages } from '../image/list.js';
import { ATTACKER_OPTIONS } from './settings.js';

export const TRAINING_OPTIONS = {
  seed: option(kind.whole(0), { argument: '<n>', help: 'for every random choice', default: 0 }),
  device: ATTACKER_OPTIONS.device,
  precision: ATTACKER_OPTIONS.precision,
};

/** Call the result after each step. The first `warm` steps load the models, and are not timed. */
export function stepReporter(label: string, total: number, warm: number, task: TaskOptions): () => void {
  const report = progressReporter({ label, total, unit: 'steps', warm, timed: 2 * warm }, task);
  let done = 0;
  return () => report(++done);
}

/** So that hours of training do not end in a path that cannot be written. */
export async function checkWritable(out: string): Promise<void> {
  if ((await stat(out).catch(() => undefined))?.isDirectory()) {
    throw new InputError(`${out}: this is a folder, but the output must be a file. Name a file.`);
  }
  await mkdir(dirname(out), { recursive: true })
    .then(() => access(dirname(out), constants.W_OK))
    .catch((error: unknown) => {
      throw fileError(error, out, 'output');
    });
}

const MOST_HELD_OUT = 100;
const CHECKED_AT_ONCE = 16;

export async function listTrainingImages(folder: string): Promise<string[]> {
  const files = await listImages(folder);
  if (files.length === 0) throw new InputError(`${folder}: the folder holds no images. Name a folder of photos.`);
  return files;
}

/** A bad file should stop the run now, and not when its turn comes. */
export async function checkImages(files: readonly string[], { signal, onProgress }: TaskOptions): Promise<void> {
  for (const [index, batch] of chunks(files, CHECKED_AT_ONCE).entries()) {
    signal?.throwIfAborted();
    await Promise.all(batch.map(checkImage));
    const done = index * CHECKED_AT_ONCE + batch.length;
    onProgress?.({ label: 'Checking images', done, total: files.length, unit: 'images' });
  }
}

/** Divides a folder's images into those to train on and those to measure on. */
export async function splitImages(
  folder: string,
  holdOut: number | undefined,
  draws: Draws,
  task: TaskOptions,
  usual = (images: number): number => Math.ceil(images / 10),
): Promise<{ training: string[]; heldOut: string[] }> {
  const files = await listTrainingImages(folder);
  const count = holdOut ?? Math.min(usual(files.length), MOST_HELD_OUT);
  if (count >= files.length) {
    throw new InputError(
      `${folder}: holding out ${count} of its ${files.length} images leaves none to train on. Add images, or lower --hold-out.`,
    );
  }
  await checkImages(files, task);
  const order = draws.shuffled(files);
  return { training: order.slice(count), heldOut: order.slice(0, count) };
}
