import { join } from 'node:path';
import { fileError, InputError } from '../../base/errors.js';
import { sha256Of } from './digest.js';
import { filesIn, isFile, onnxFilesIn } from './disk.js';
import type { ModelSource } from './source.js';

/** A checkpoint as `save_pretrained` leaves it. `inner` is the folder in it that may hold ONNX files. */
export async function openFolder(folder: string, inner?: string): Promise<ModelSource> {
  const files = await filesIn(folder).catch((error: unknown) => {
    throw fileError(error, folder, 'model folder');
  });
  const path = async (file: string): Promise<string> => {
    if (await isFile(join(folder, file))) return join(folder, file);
    throw new InputError(`${folder}: the model has no ${file}. Copy it there, or name another model.`);
  };
  const onnxFiles = await onnxFilesIn(folder, inner);
  return { name: folder, files, onnxFiles, path, digest: async (file) => sha256Of(await path(file)) };
}
