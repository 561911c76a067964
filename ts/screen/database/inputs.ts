/** The patches and photos that a database is built from, or tested with. */

import { stat } from 'node:fs/promises';
import { basename, dirname, parse, resolve } from 'node:path';
import { Draws } from '../../base/draws.js';
import { fileError, InputError } from '../../base/errors.js';
import { packagePath } from '../../base/package.js';
import type { TaskOptions } from '../../base/task.js';
import { decodeImage } from '../../image/decode.js';
import { sharpOf } from '../../image/encode.js';
import { listImages } from '../../image/list.js';
import type { Detector } from '../method.js';
import type { PATCH_OPTIONS, Settings } from '../options.js';
import { decodePatch, encodePatch, type Patch, patchDigest, readPatch, withMask } from '../patch.js';
import { framed, photoDigest } from '../placement.js';
import { type Database, readDatabase, readPart } from './format.js';

type PatchSettings = Settings<typeof PATCH_OPTIONS>;

/** Each patch keeps its own outline and family. */
export const AS_THEY_ARE = { mask: 'alpha', family: undefined } as const;

export interface NewPatch {
  readonly name: string;
  readonly family: string;
  readonly digest: string;
  /** What to call it in a message. */
  readonly source: string;
  /** Thousands of patches fit in memory this way, and might not as pixels. */
  readonly png: Uint8Array;
}

async function encoded(patch: Patch): Promise<Pick<NewPatch, 'digest' | 'png'>> {
  return { digest: patchDigest(patch), png: await encodePatch(patch) };
}

async function filesAt(path: string): Promise<string[]> {
  const found = await stat(path).catch((error: unknown) => {
    throw fileError(error, path, 'patch');
  });
  const files = found.isDirectory() ? await listImages(path) : [path];
  if (files.length > 0) return files;
  throw new InputError(`${path}: this folder holds no images. Name patch files, or a folder of them.`);
}

/** Reads files, and the images in and below folders. */
export async function readNewPatches(paths: readonly string[], options: PatchSettings): Promise<NewPatch[]> {
  const { mask, family } = options;
  const files: string[] = [];
  for (const path of paths) files.push(...(await filesAt(path)));
  const patches: NewPatch[] = [];
  for (const source of files) {
    options.signal?.throwIfAborted();
    const names = { source, name: parse(source).name, family: family ?? basename(dirname(resolve(source))) };
    patches.push({ ...names, ...(await encoded(await readPatch(source, mask))) });
    options.onProgress?.({ label: 'Reading patches', done: patches.length, total: files.length, unit: 'patches' });
  }
  return patches;
}

/** Another database's patches, under the names they have there. */
export async function storedPatches({ folder, manifest }: Database, options: PatchSettings): Promise<NewPatch[]> {
  const { mask, family } = options;
  const patches: NewPatch[] = [];
  for (const stored of manifest.patches) {
    const patch = withMask(await decodePatch(await readPart(folder, stored.file)), mask);
    patches.push({
      source: stored.name,
      name: stored.name,
      family: family ?? stored.family,
      ...(await encoded(patch)),
    });
  }
  return patches;
}

type Named = Pick<NewPatch, 'name' | 'family' | 'digest'>;

/** The patches that are not yet held, each once. One whose name is taken in its family gets a number. */
export function withoutDuplicates(patches: readonly NewPatch[], held: readonly Named[], task: TaskOptions): NewPatch[] {
  const label = ({ family, name }: Named): string => `${family}/${name}`;
  const labels = new Map(held.map((patch) => [patch.digest, label(patch)]));
  const taken = new Set(labels.values());
  return patches.flatMap((patch) => {
    const twin = labels.get(patch.digest);
    if (twin !== undefined) {
      task.onNotice?.(`Skipping ${patch.source}: the database already holds this patch, as ${twin}.`);
      return [];
    }
    let named = patch;
    for (let number = 2; taken.has(label(named)); number++) named = { ...patch, name: `${patch.name}-${number}` };
    labels.set(patch.digest, label(named));
    taken.add(label(named));
    return [named];
  });
}

// The patches that are pasted to set a threshold, or to test one.

export interface TestPatch {
  readonly name: string;
  readonly family: string;
  readonly patch: Patch;
}

/** Files and folders, read as `patches add` reads them. Without any, the database's own patches. */
export async function testPatches(
  paths: readonly string[] | undefined,
  { folder }: Detector,
  { signal, onProgress }: TaskOptions,
): Promise<TestPatch[]> {
  const task = { ...AS_THEY_ARE, signal, onProgress };
  const found = await (paths === undefined
    ? storedPatches(await readDatabase(folder), task)
    : readNewPatches(paths, task));
  const patches = new Map<string, TestPatch>();
  for (const { name, family, digest, png } of found) {
    if (!patches.has(digest)) patches.set(digest, { name, family, patch: await decodePatch(png) });
  }
  return [...patches.values()];
}

// The photos that a database is built from.

export const DEMO_PHOTOS = packagePath('demo', 'photos');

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
