/** Finds an image processor's settings, which transformers saves alone in one file, or nested in another. */
import { type ZodType, z } from 'zod';
import type { TaskOptions } from '../base/task.js';
import type { ModelSource } from './hub/source.js';
import { readModelJson } from './json.js';

const [NESTED, ALONE] = ['processor_config.json', 'preprocessor_config.json'];

/** Where both files hold settings, the nested ones win, as in transformers. */
export async function readProcessor<T>(
  source: ModelSource,
  schema: ZodType<T>,
  task: TaskOptions,
): Promise<T | undefined> {
  if (source.files.includes(NESTED)) {
    const whole = await readModelJson(source, NESTED, z.object({ image_processor: schema.nullish() }), task);
    if (whole.image_processor) return whole.image_processor;
  }
  return source.files.includes(ALONE) ? readModelJson(source, ALONE, schema, task) : undefined;
}

/** For a model with both files: the same model with preprocessor_config.json alone, which older indexes follow. */
export function withoutNestedProcessor(source: ModelSource): ModelSource | undefined {
  if (![NESTED, ALONE].every((file) => source.files.includes(file))) return undefined;
  return { ...source, files: source.files.filter((file) => file !== NESTED) };
}
