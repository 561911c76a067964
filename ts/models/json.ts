import { readFile, stat } from 'node:fs/promises';
import type { ZodType } from 'zod';
import { fileError, InputError, messageOf } from '../base/errors.js';
import { limits } from '../base/limits.js';
import { nestsTooDeep } from '../base/nesting.js';
import type { TaskOptions } from '../base/task.js';
import { checkedUtf8 } from '../store/text.js';
import type { ModelSource } from './hub/source.js';

/** The largest tokenizers take about 35 MB. */
const LARGEST_FILE = 2 ** 27;

/** Refuses JSON that nests too deeply, before a parser has built any of it. */
export function checkNesting(json: Buffer, name: string): void {
  if (!nestsTooDeep(json.toString('latin1'))) return;
  throw new InputError(
    `${name}: its JSON nests more than ${limits().maxNesting} deep. Fetch it again, or raise --max-nesting.`,
  );
}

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
    throw modelError(source, `the model has no ${file}. Name a folder or hub id that holds a whole checkpoint.`);
  }
  const path = await source.path(file, task);
  const fail = (error: unknown): never => {
    throw fileError(error, path, 'model file');
  };
  if ((await stat(path).catch(fail)).size > LARGEST_FILE) {
    throw modelError(source, `${file} is over ${LARGEST_FILE >> 20} MiB, which no model's is. Fetch or copy it again.`);
  }
  const bytes = checkedUtf8(await readFile(path).catch(fail), `${source.name}: ${file}`);
  checkNesting(bytes, `${source.name}: ${file}`);
  let json: unknown;
  try {
    json = JSON.parse(bytes.toString());
  } catch (error) {
    // The parser quotes the text around the fault, line breaks and all.
    const cause = messageOf(error).replace(/[\p{Cc}\s]+/gu, ' ');
    throw modelError(source, `${file} is not valid JSON (${cause}). Fetch or copy it again.`);
  }
  return parseModelJson(source, file, schema, json);
}
