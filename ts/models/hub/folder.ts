import { join } from 'node:path';
import { fileError, InputError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import { isIntact } from './checked.js';
import { linkedBlob, sha256Of } from './digest.js';
import { filesIn, isFile, onnxFilesIn } from './disk.js';
import type { ModelSource } from './source.js';

/** A checkpoint as `save_pretrained` leaves it. `inner` is the folder in it that may hold ONNX files. */
export async function openFolder(folder: string, inner?: string): Promise<ModelSource> {
  const files = await filesIn(folder).catch((error: unknown) => {
    throw fileError(error, folder, 'model folder');
  });
  const path = async (file: string, task: TaskOptions = {}): Promise<string> => {
    const local = join(folder, file);
    if (!(await isFile(local))) {
      throw new InputError(`${folder}: the model has no ${file}. Copy it there, or name another model.`);
    }
    // The folder may be a snapshot in the cache, whose links say what each file should hold.
    const blob = await linkedBlob(local);
    if (!blob || (await isIntact(local, blob.hash, blob.modelFolder, task))) return local;
    throw new InputError(
      `${local}: this cached file is damaged (its checksum is wrong). Name the model by its hub id, and it is downloaded again.`,
    );
  };
  const onnxFiles = await onnxFilesIn(folder, inner);
  return { name: folder, files, onnxFiles, path, digest: async (file) => sha256Of(await path(file)) };
}
