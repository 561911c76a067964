import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import { sum } from '../../base/arrays.js';
import { fileError } from '../../base/errors.js';
import type { TaskOptions } from '../../base/task.js';
import { Checkpoint } from '../../models/checkpoint.js';
import { Encoder } from '../../models/encoder.js';
import { type ModelSource, openModelSource } from '../../models/hub/source.js';
import type { ImageEncoder } from '../../models/surrogate.js';
import { writeWhole } from '../../store/write.js';

const SETTINGS = /^((preprocessor_|processor_|tokenizer_)?config|tokenizer|model\.safetensors\.index(\.\w+)?)\.json$/;
/** Read only where there is no tokenizer.json. */
const VOCABULARIES = ['spiece.model', 'vocab.json', 'merges.txt'];

/** What loading reads. A model's folder often holds its weights several times over, in other formats. */
async function neededFiles(source: ModelSource, encoder: ImageEncoder, task: TaskOptions): Promise<string[]> {
  const weights = encoder instanceof Encoder ? encoder.weights : await Checkpoint.open(source, task);
  const vocabularies = source.files.includes('tokenizer.json') ? [] : VOCABULARIES;
  return [...source.files.filter((file) => SETTINGS.test(file) || vocabularies.includes(file)), ...weights.files];
}

/** As plain files: the cache's links would not survive an archive or a container's build. */
export async function copyEncoder(encoder: ImageEncoder, into: string, task: TaskOptions): Promise<void> {
  const source = await openModelSource(encoder.name, task);
  const files: { name: string; path: string; size: number }[] = [];
  for (const name of await neededFiles(source, encoder, task)) {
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
