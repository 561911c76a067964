import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import { at, sum } from '../../base/arrays.js';
import { fileError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import { filesOf, type ModelFile } from '../../models/checkpoint.js';
import type { ImageEncoder } from '../../models/surrogate.js';
import { writeWhole } from '../../store/write.js';

const SETTINGS = /^((preprocessor_|processor_|tokenizer_)?config|tokenizer)\.json$/;
const SHARD_INDEX = /^model\.safetensors\.index(\.\w+)?\.json$/;
/** Read only where there is no tokenizer.json. */
const VOCABULARIES = ['spiece.model', 'vocab.json', 'merges.txt', 'added_tokens.json'];

/** What loading reads. A model's folder often holds its weights several times over, in other formats. */
function neededFiles({ source, weights }: ImageEncoder): ModelFile[] {
  const vocabularies = source.files.includes('tokenizer.json') ? [] : VOCABULARIES;
  const base = at(weights.files, 0).source;
  return [
    ...filesOf(
      source,
      source.files.filter((file) => SETTINGS.test(file) || vocabularies.includes(file)),
    ),
    ...filesOf(
      base,
      base.files.filter((file) => SHARD_INDEX.test(file)),
    ),
    ...weights.files,
  ];
}

/** As plain files: the cache's links would not survive an archive or a container's build. */
export async function copyEncoder(encoder: ImageEncoder, into: string, task: TaskOptions): Promise<void> {
  const files: { name: string; path: string; size: number }[] = [];
  for (const { source, name } of neededFiles(encoder)) {
    const path = await source.path(name, task);
    files.push({ name, path, size: (await stat(path)).size });
  }
  const total = sum(files.map(({ size }) => size));
  let done = 0;

  async function* chunksOf(path: string): AsyncIterable<Uint8Array> {
    try {
      for await (const chunk of createReadStream(path, { highWaterMark: 1 << 20, signal: task.signal })) {
        yield chunk;
        done += chunk.length;
        task.onProgress?.({ label: 'Copying the encoder', done, total, unit: 'bytes' });
      }
    } catch (error) {
      task.signal?.throwIfAborted();
      throw fileError(error, path, 'model file');
    }
  }
  for (const { name, path } of files) await writeWhole(join(into, name), chunksOf(path));
}
