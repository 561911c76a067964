import { readFile } from 'node:fs/promises';
import type { ZodType } from 'zod';
import { InputError, messageOf } from '../base/errors.js';
import type { TaskOptions } from '../base/task.js';
import type { ModelSource } from './hub/source.js';

export function modelError(source: ModelSource, problem: string): InputError {
  return new InputError(`${source.name}: ${problem}`);
}

/** Checks part of a model's `file` against a schema, and names the field at fault. */
export function parseModelJson<T>(source: ModelSource, file: string, schema: ZodType<T>, json: unknown): T {
  const parsed = schema.safeParse(json);
  if (parsed.success) return parsed.data;
  const [issue] = parsed.error.issues;
  throw modelError(
    source,
    `${file} has an unusable "${issue?.path.join('.')}" (${issue?.message}). Mend it, or use another model.`,
  );
}

export async function readModelJson<T>(
  source: ModelSource,
  file: string,
  schema: ZodType<T>,
  task: TaskOptions,
): Promise<T> {
  if (!source.files.includes(file)) {
    throw modelError(
      source,
      `the model has no ${file}. Name a folder or hub id that holds a whole SigLIP or CLIP checkpoint.`,
    );
  }
  const text = await readFile(await source.path(file, task), 'utf8');
  let json: unknown;
  try {
    json = JSON.parse(text.replace(/^\ufeff/, ''));
  } catch (error) {
    // The parser quotes the text around the fault, line breaks and all.
    const cause = messageOf(error).replace(/\s+/g, ' ');
    throw modelError(source, `${file} is not valid JSON (${cause}). Fetch or copy it again.`);
  }
  return parseModelJson(source, file, schema, json);
}
