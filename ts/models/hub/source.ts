import { stat } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { badArgument, codeOf, fileError, InputError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import { isFile, isOnnx } from './disk.js';
import { openFolder } from './folder.js';
import { openRepository } from './repository.js';

/** A checkpoint's files, wherever they lie. */
export interface ModelSource {
  /** The hub id, or the absolute path of the folder. */
  readonly name: string;
  /** The names of the top-level files, downloaded or not. */
  readonly files: readonly string[];
  /** The ONNX files at the top level and under onnx/, or beside the chosen one, by their paths in the model. */
  readonly onnxFiles: readonly string[];
  /** The ONNX file that was named, if one was. `name` then ends in it. */
  readonly chosen?: string;
  /** The file's local path, once it has been downloaded. */
  path(file: string, task?: TaskOptions): Promise<string>;
  /** The SHA-256 of the file's content, in hex: the same for a hub copy and a folder copy. */
  digest(file: string): Promise<string>;
}

const HUB_ID = /^(\w[\w.-]*\/)?\w[\w.-]*$/;

const HUB_FILE = /^(\w[\w.-]*\/\w[\w.-]*)\/((?:onnx\/)?[^/]+\.onnx)$/;

function choosing(source: ModelSource, name: string, chosen: string): ModelSource {
  return { ...source, name, chosen };
}

/** config.json lies beside the file, or one folder up, as it does for transformers.js's onnx/. */
async function openOnnxFile(path: string): Promise<ModelSource> {
  const [folder, above] = [dirname(path), dirname(dirname(path))];
  const nested = !(await isFile(join(folder, 'config.json'))) && (await isFile(join(above, 'config.json')));
  if (!nested) return choosing(await openFolder(folder), path, basename(path));
  return choosing(await openFolder(above, basename(folder)), path, `${basename(folder)}/${basename(path)}`);
}

/** Opens a folder or a hub id, or an ONNX file in either. As in transformers, a folder wins over an id of the same spelling. */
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
  if (found && isOnnx(idOrFolder)) return openOnnxFile(resolve(idOrFolder));
  if (found) throw new InputError(`${idOrFolder}: this is a file. Name the folder that holds the model's config.json.`);
  if (isOnnx(idOrFolder)) {
    const [, id, file] = HUB_FILE.exec(idOrFolder) ?? [];
    // Under a folder that exists, it is a mistyped path.
    const isLocal = await stat(idOrFolder.split('/')[0] ?? '').then(Boolean, () => false);
    if (id && file && !isLocal) return choosing(await openRepository(id, task), idOrFolder, file);
    throw new InputError(`${idOrFolder}: ONNX file not found. Check the path.`);
  }
  if (HUB_ID.test(idOrFolder)) return openRepository(idOrFolder, task);
  throw new InputError(`${idOrFolder}: model folder not found. Check the path, or give a hub id such as "owner/name".`);
}
