/** A prepared database holds a copy of its encoder, so that it needs no hub and no cache. */
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { InputError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import { type ImageEncoder, loadSurrogate } from '../../models/surrogate.js';
import type { Database } from '../database/format.js';
import { isOwnEncoder } from '../database/methods.js';

export const HELD_NAME = /^encoder-[0-9a-f]{16}$/;

/** Named for the fingerprint, so that a database that is built again in the folder never meets the old copy. */
export function heldFolder({ folder, manifest }: Database): string {
  return join(folder, `encoder-${manifest.encoder.fingerprint.replace(/[^0-9a-f]/g, '').slice(0, 16)}`);
}

/** Nothing, if the database has no copy. */
export async function loadHeldEncoder(database: Database, task: TaskOptions): Promise<ImageEncoder | undefined> {
  const folder = heldFolder(database);
  if (!existsSync(folder)) return undefined;
  const damaged = (fault: string): InputError =>
    new InputError(
      `${folder}: the prepared encoder is damaged (${fault}). Copy the whole folder again, or run "ragproof prepare" again.`,
    );
  const encoder = await loadSurrogate(folder, task).catch((error: unknown) => {
    // The first sentence is the cause. The rest is advice for someone who chose the model.
    throw error instanceof InputError ? damaged(error.message.replace(`${folder}: `, '').split('. ')[0] ?? '') : error;
  });
  if (await isOwnEncoder(database, encoder)) return encoder;
  encoder[Symbol.dispose]();
  throw damaged('it is not the one that the database was built with');
}
