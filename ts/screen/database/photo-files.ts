/** The photos that a database is built from. */

import { Draws } from '../../base/draws.js';
import { InputError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import { decodeImage, listImages } from '../../image/decode.js';
import { sharpOf } from '../../image/encode.js';
import { framed, photoDigest } from '../photos.js';

export interface PhotoFile {
  readonly file: string;
  readonly digest: string;
}

/** In an order that the seed shuffles, since neighbours by name are often alike. */
export async function listPhotos(folders: readonly string[], seed: number): Promise<string[]> {
  const lists = [];
  for (const folder of folders) {
    const files = await listImages(folder);
    if (files.length === 0) throw new InputError(`${folder}: this folder holds no images. Name a folder of photos.`);
    lists.push(files);
  }
  return new Draws(seed, 'photos').shuffled(lists.flat());
}

/** The first `most` different photos. Each is decoded, so that a damaged one is found before any slow work. */
export async function readPhotos(files: readonly string[], most: number, task: TaskOptions): Promise<PhotoFile[]> {
  const photos = new Map<string, PhotoFile>();
  const total = Math.min(most, files.length);
  for (const file of files) {
    if (photos.size === total) break;
    task.signal?.throwIfAborted();
    const digest = photoDigest(await decodeImage(file));
    if (!photos.has(digest)) photos.set(digest, { file, digest });
    task.onProgress?.({ label: 'Reading photos', done: photos.size, total, unit: 'photos' });
  }
  return [...photos.values()];
}

/** The photo as a database stores it. */
export async function smallJpeg(file: string): Promise<Uint8Array> {
  return sharpOf(await framed(await decodeImage(file)))
    .jpeg({ quality: 90 })
    .toBuffer();
}
