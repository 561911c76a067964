import { stat } from 'node:fs/promises';
import { resolve } from 'node:path';
import { badArgument, codeOf, fileError, InputError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import { openFolder } from './folder.js';
import { openRepository } from './repository.js';

/** A checkpoint's files, wherever they lie. */
export interface ModelSource {
  /** The hub id, or the absolute path of the folder. */
  readonly name: string;
  /** The names of the top-level files, downloaded or not. */
  readonly files: readonly string[];
  /** The file's local path, once it has been downloaded. */
  path(file: string, task?: TaskOptions): Promise<string>;
  /** The SHA-256 of the file's content, in hex: the same for a hub copy and a folder copy. */
  digest(file: string): Promise<string>;
}

const HUB_ID = /^(\w[\w.-]*\/)?\w[\w.-]*$/;

/** Opens a folder or a hub id. As in transformers, a folder wins over an id of the same spelling. */
export async function openModelSource(idOrFolder: string, task: TaskOptions = {}): Promise<ModelSource> {
  if (typeof idOrFolder !== 'string' || idOrFolder === '') {
    throw badArgument('model', 'a hub id or a folder', idOrFolder);
  }
  task.signal?.throwIfAborted();
  const found = await stat(idOrFolder).catch((error: unknown) => {
    if (codeOf(error) === 'ENOENT' || codeOf(error) === 'ENOTDIR') return undefined;
    throw fileError(error, idOrFolder, 'model folder');
  });
  if (found?.isDirectory()) return openFolder(resolve(idOrFolder));
  if (found) throw new InputError(`${idOrFolder}: this is a file. Name the folder that holds the model's config.json.`);
  if (HUB_ID.test(idOrFolder)) return openRepository(idOrFolder, task);
  throw new InputError(`${idOrFolder}: model folder not found. Check the path, or give a hub id such as "owner/name".`);
}
