import { chunks } from '../../base/arrays.js';
import { packagePath } from '../../base/package.js';
import type { Scope } from '../../base/scope.js';
import type { TaskOptions } from '../../base/task.js';
import { decodeImage } from '../../image/decode.js';
import { toPixels } from '../../image/pixels.js';
import { threadCount } from '../../native/machine.js';
import type { Tensor } from '../../native/tensor.js';
import { framed } from '../../screen/photos.js';

export function demoPhotos(): string {
  return packagePath('demo', 'photos');
}

/** Each photo as a classifier sees it. */
export async function readFramed(
  files: readonly string[],
  scope: Scope,
  { signal, onProgress }: TaskOptions = {},
): Promise<Tensor[]> {
  const photos: Tensor[] = [];
  for (const batch of chunks(files, threadCount())) {
    signal?.throwIfAborted();
    const pictures = await Promise.all(batch.map(async (file) => framed(await decodeImage(file))));
    for (const picture of pictures) photos.push(scope.own(await toPixels(picture)));
    onProgress?.({ label: 'Reading images', done: photos.length, total: files.length, unit: 'images' });
  }
  return photos;
}
