import { chunks } from '../../base/arrays.js';
import type { Draws } from '../../base/draws.js';
import { InputError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import { checkImage, decodeImage, listImages } from '../../image/decode.js';
import { sharpOf } from '../../image/encode.js';
import { toPixels } from '../../image/pixels.js';
import type { Tensor } from '../../native/tensor.js';

const MOST_HELD_OUT = 100;
const CHECKED_AT_ONCE = 16;
/** A longer side costs time and memory, and shows a surrogate nothing more. */
const LONGEST_SIDE = 1024;

export async function listPhotos(folder: string): Promise<string[]> {
  const files = await listImages(folder);
  if (files.length === 0) throw new InputError(`${folder}: the folder holds no images. Name a folder of photos.`);
  return files;
}

/** A bad file should stop the run now, and not when its turn comes. */
export async function checkPhotos(files: readonly string[], { signal, onProgress }: TaskOptions): Promise<void> {
  for (const [index, batch] of chunks(files, CHECKED_AT_ONCE).entries()) {
    signal?.throwIfAborted();
    await Promise.all(batch.map(checkImage));
    const done = index * CHECKED_AT_ONCE + batch.length;
    onProgress?.({ label: 'Checking images', done, total: files.length, unit: 'images' });
  }
}

/** Divides a folder's photos into those to train on and those to measure on. */
export async function splitPhotos(
  folder: string,
  holdOut: number | undefined,
  draws: Draws,
  task: TaskOptions,
  usual = (photos: number): number => Math.ceil(photos / 10),
): Promise<{ training: string[]; heldOut: string[] }> {
  const files = await listPhotos(folder);
  const count = holdOut ?? Math.min(usual(files.length), MOST_HELD_OUT);
  if (count >= files.length) {
    throw new InputError(
      `${folder}: holding out ${count} of its ${files.length} images leaves none to train on. Add images, or lower --hold-out.`,
    );
  }
  await checkPhotos(files, task);
  const order = draws.shuffled(files);
  return { training: order.slice(count), heldOut: order.slice(0, count) };
}

export async function readTrainingPhoto(file: string): Promise<Tensor> {
  const picture = await decodeImage(file);
  const { width, height } = picture;
  if (Math.max(width, height) <= LONGEST_SIDE) return toPixels(picture);
  const { data, info } = await sharpOf(picture)
    .resize(LONGEST_SIDE, LONGEST_SIDE, { fit: 'inside' })
    .raw()
    .toBuffer({ resolveWithObject: true });
  return toPixels({ data, width: info.width, height: info.height });
}
