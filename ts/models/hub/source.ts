import { stat } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { badArgument, codeOf, fileError, InputError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import { isFile, isOnnx } from './disk.js';
import { openFolder } from './folder.js';
import { staysInside } from './listing.js';
import { cachedRepositories, openRepository } from './repository.js';

/** A checkpoint's files, wherever they lie. */
export interface ModelSource {
  /** The hub id, with any `@revision` that was given, or the absolute path of the folder. */
  readonly name: string;
  /** For a model on the hub: its id alone, and the commit that its files are of. */
  readonly id?: string;
  readonly commit?: string;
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

const WITH_REVISION = /^([^@]+)@(\w[\w.+/-]*)$/;

interface HubName {
  readonly id: string;
  readonly file?: string;
  readonly revision: string;
}

/** Reads `owner/name` or `owner/name/file.onnx`, either of which may end in `@revision`. */
export function parseHubName(name: string): HubName | undefined {
  const [, model = name, revision = 'main'] = WITH_REVISION.exec(name) ?? [];
  // A revision becomes a path in the cache.
  if (!staysInside(revision)) return undefined;
  if (!isOnnx(model)) return HUB_ID.test(model) ? { id: model, revision } : undefined;
  const [, id, file] = HUB_FILE.exec(model) ?? [];
  return id && file ? { id, file, revision } : undefined;
}

/** A hub model's name at one commit. */
export function atCommit(name: string, commit: string): string {
  return `${name.split('@')[0]}@${commit}`;
}

function named(source: ModelSource, name: string, { file }: HubName): ModelSource {
  return file ? choosing(source, name, file) : { ...source, name };
}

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
  const hub = parseHubName(idOrFolder);
  // An ONNX file under a folder that exists is a mistyped path.
  const isLocal = hub?.file !== undefined && (await stat(idOrFolder.split('/')[0] ?? '').then(Boolean, () => false));
  if (hub && !isLocal) return named(await openRepository(hub.id, hub.revision, task), idOrFolder, hub);
  if (isOnnx(idOrFolder)) throw new InputError(`${idOrFolder}: ONNX file not found. Check the path.`);
  throw new InputError(
    `${idOrFolder}: model folder not found. Check the path, or give a hub id such as "owner/name" or "owner/name@revision".`,
  );
}

/** A hub model at each commit that the cache holds, with no use of the network. Nothing, for a folder. */
export async function cachedSources(name: string): Promise<ModelSource[]> {
  const hub = parseHubName(name);
  return hub ? (await cachedRepositories(hub.id)).map((source) => named(source, name, hub)) : [];
}
