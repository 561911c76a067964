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

export async function readArchitecture(source: ModelSource, task: TaskOptions): Promise<Architecture> {
  const config = await readModelJson(source, 'config.json', z.looseObject({ model_type: z.string().optional() }), task);
  const schema = BY_MODEL_TYPE.get(config.model_type ?? '');
  if (!schema) {
    const supported = [...BY_MODEL_TYPE.keys()].map((name) => `"${name}"`).join(' or ');
    throw modelError(
      source,
      `the architecture "${config.model_type ?? 'unnamed'}" is not supported as a retriever. Use a model whose model_type is ${supported}.`,
    );
  }
  return parseModelJson(source, 'config.json', schema, { vision_config: {}, text_config: {}, ...config });
}
