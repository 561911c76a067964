/** A database's encoder, and the methods that run on it. */
import { existsSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import { InputError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import { Dinov2Encoder } from '../../models/families/dinov2.js';
import { loadRecorded } from '../../models/recorded.js';
import { loadSealed, loadSurrogate, openSurrogate } from '../../models/surrogate.js';
import type { ImageEncoder } from '../../models/tower.js';
import { openDense } from '../dense/dense.js';
import { DISTANCES, type Distance, type Method, type MethodName } from '../method.js';
import { PaperMethod } from '../paper.js';
import { type Database, damaged, readPart } from './format.js';

export const DISTANCES_OF: Record<MethodName, readonly Distance[]> = { dense: ['cosine'], paper: DISTANCES };

export function checkDistance(method: MethodName, distance: Distance): Distance {
  if (DISTANCES_OF[method].includes(distance)) return distance;
  throw new InputError(`The ${method} method has only the cosine. For --distance ${distance}, add --method paper.`);
}

/** The encoder that is named, or else the database's own. */
export async function loadEncoder(
  { folder, manifest }: Database,
  name: string | undefined,
  task: TaskOptions,
): Promise<ImageEncoder> {
  const own = manifest.encoder.name;
  if (name === undefined && isAbsolute(own) && !existsSync(own)) {
    throw new InputError(`${folder}: this database's encoder was at ${own}, which is gone. Name it with --encoder.`);
  }
  return name === undefined ? loadRecorded(manifest.encoder, openSurrogate, task) : loadSurrogate(name, task);
}

export async function isOwnEncoder({ manifest }: Database, encoder: ImageEncoder): Promise<boolean> {
  return (await encoder.fingerprint()) === manifest.encoder.fingerprint;
}

export async function checkEncoder(database: Database, encoder: ImageEncoder): Promise<void> {
  if (await isOwnEncoder(database, encoder)) return;
  const own = database.manifest.encoder.name;
  const fault =
    own === encoder.name
      ? `${own} has changed since this database was built with it. Name a copy of the old one with --encoder`
      : `this database was built with ${own}, and ${encoder.name} is another model. Leave out --encoder`;
  throw new InputError(`${database.folder}: ${fault}, or make a database with "ragproof patches build --encoder".`);
}

export function forDense(encoder: ImageEncoder): Dinov2Encoder {
  if (encoder instanceof Dinov2Encoder) return encoder;
  throw new InputError(`${encoder.name}: the dense method needs a DINOv2 model. For this one, use --method paper.`);
}

export async function openMethod(
  { folder, manifest }: Database,
  method: MethodName,
  encoder: ImageEncoder,
): Promise<Method> {
  const { recipe, statistics, tightLooks } = manifest;
  if (method === 'paper') return new PaperMethod(encoder, recipe);
  if (!statistics) throw damaged(folder, 'it has no statistics');
  return openDense(forDense(encoder), await readPart(folder, statistics), { cover: recipe.cover, tightLooks });
}

// A prepared database holds a copy of its encoder, so that it needs no hub and no cache.

export const PREPARED_NAME = /^encoder-[0-9a-f]{16}$/;

/** Named for the fingerprint, so that a database that is built again in the folder never meets the old copy. */
export function preparedFolder({ folder, manifest }: Database): string {
  return join(folder, `encoder-${manifest.encoder.fingerprint.replace(/[^0-9a-f]/g, '').slice(0, 16)}`);
}

/** Nothing, if the database has no copy. */
export async function loadPreparedEncoder(database: Database, task: TaskOptions): Promise<ImageEncoder | undefined> {
  const folder = preparedFolder(database);
  if (!existsSync(folder)) return undefined;
  const damaged = (fault: string): InputError =>
    new InputError(
      `${folder}: the prepared encoder is damaged (${fault}). Copy the whole folder again, or run "ragproof prepare" again.`,
    );
  const encoder = await loadSealed(folder, task).catch((error: unknown) => {
    // The first sentence is the cause. The rest is advice for someone who chose the model.
    throw error instanceof InputError ? damaged(error.message.replace(`${folder}: `, '').split('. ')[0] ?? '') : error;
  });
  if (await isOwnEncoder(database, encoder)) return encoder;
  encoder[Symbol.dispose]();
  throw damaged('it is not the one that the database was built with');
}
