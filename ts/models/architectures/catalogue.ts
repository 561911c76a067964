import { z } from 'zod';
import type { TaskOptions } from '../../base/task.js';
import type { ModelSource } from '../hub/source.js';
import { modelError, parseModelJson, readModelJson } from '../json.js';
import type { Architecture } from './architecture.js';
import { CLIP } from './clip.js';
import { SIGLIP } from './siglip.js';

const BY_MODEL_TYPE = new Map([
  ['siglip', SIGLIP],
  ['clip', CLIP],
]);

const size = z.int().positive().optional();
/** All that is read of an export's config, whose layers are in its graph and need not be ones that can be built. */
const INPUTS = z.object({
  vision_config: z.object({ image_size: size }).nullish(),
  text_config: z.object({ max_position_embeddings: size, vocab_size: size }).nullish(),
});

export async function readArchitecture(
  source: ModelSource,
  task: TaskOptions,
  exported = false,
): Promise<Architecture> {
  const config = await readModelJson(source, 'config.json', z.looseObject({ model_type: z.string().optional() }), task);
  const schema = BY_MODEL_TYPE.get(config.model_type ?? '');
  if (!schema) {
    const supported = [...BY_MODEL_TYPE.keys()].map((name) => `"${name}"`).join(' or ');
    throw modelError(
      source,
      `the architecture "${config.model_type ?? 'unnamed'}" is not supported as a retriever. Use a model whose model_type is ${supported}.`,
    );
  }
  const read = exported ? parseModelJson(source, 'config.json', INPUTS, config) : config;
  return parseModelJson(source, 'config.json', schema, { vision_config: {}, text_config: {}, ...read });
}
