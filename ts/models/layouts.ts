/** Finds a model's files where they do not all lie at its top: in a subfolder, or with an adapter's base. */
import { stat } from 'node:fs/promises';
import { resolve } from 'node:path';
import { z } from 'zod';
import { InputError } from '../base/errors.js';
import type { TaskOptions } from '../base/task.js';
import { excerptOf } from '../store/claims.js';
import { ADAPTER_CONFIG } from './adapter.js';
import { hasCheckpoint } from './checkpoint.js';
import { staysInside } from './hub/api.js';
import { MODULES, OPEN_CLIP_CONFIG, OPEN_CLIP_WEIGHTS } from './hub/names.js';
import { type ModelSource, openFolder, openRepository, parseHubName } from './hub/source.js';
import { modelError, readModelJson } from './json.js';

/** LAION's models hold both layouts, which crop and clean a little differently. The one of transformers is the default. */
export function isOpenClip(source: ModelSource): boolean {
  const has = (file: string): boolean => source.files.includes(file);
  if (source.openClip) return true;
  if (!has(OPEN_CLIP_CONFIG) || source.chosen) return false;
  if (!has('config.json')) return true;
  return OPEN_CLIP_WEIGHTS.some(has) && !hasCheckpoint(source) && source.onnxFiles.length === 0;
}

const MODULE_LIST = z.array(z.object({ path: z.string(), type: z.string() })).min(1);

async function modulesOf(source: ModelSource, task: TaskOptions): Promise<z.infer<typeof MODULE_LIST>> {
  return source.files.includes(MODULES) && !source.chosen ? readModelJson(source, MODULES, MODULE_LIST, task) : [];
}

/** sentence-transformers' first module is the model, and may lie in a subfolder such as 0_CLIPModel. */
export async function firstModule(source: ModelSource, task: TaskOptions): Promise<ModelSource> {
  const [first] = await modulesOf(source, task);
  if (!first || first.path === '' || first.path === '.') return source;
  const inner = staysInside(first.path) ? await source.inside(first.path) : undefined;
  if (inner?.files.length) return { ...inner, name: source.name };
  throw modelError(
    source,
    `${MODULES} names the folder ${excerptOf(first.path)}, which it lacks. Copy the model again.`,
  );
}

const ENCODING = z.object({
  prompts: z.record(z.string(), z.string().nullable()).nullish(),
  default_prompt_name: z.string().nullish(),
  truncate_dim: z.number().nullish(),
});
const ENCODING_FILE = 'config_sentence_transformers.json';

const CALLS_FILE = 'sentence_bert_config.json';
const FULL_PADDING = z.object({
  processing_kwargs: z.object({ text: z.object({ padding: z.literal('max_length') }) }),
});

/** By default, sentence-transformers pads to the longest text of a batch, so that one text has many embeddings. */
async function padsFully(source: ModelSource, task: TaskOptions): Promise<boolean> {
  if (!source.files.includes(CALLS_FILE)) return false;
  return FULL_PADDING.safeParse(await readModelJson(source, CALLS_FILE, z.unknown(), task)).success;
}

/** Refuses a model whose embeddings sentence-transformers would turn in another direction than its towers give. */
export async function checkModules(source: ModelSource, attendsToPadding: boolean, task: TaskOptions): Promise<void> {
  const modules = await modulesOf(source, task);
  if (modules.length === 0) return;
  const refuse = (what: string, file: string): InputError =>
    modelError(
      source,
      `${what} in its ${file} is not supported. Export the two towers to ONNX with all their steps, and name that file.`,
    );
  const later = modules.slice(1).find(({ type }) => !type.endsWith('.Normalize'));
  if (later) throw refuse(`the module ${excerptOf(later.type)}`, MODULES);
  if (attendsToPadding && !(await padsFully(source, task))) {
    task.onNotice?.(
      `${source.name}: texts are padded to the model's full length, as it was trained. sentence-transformers gives other text embeddings, unless its processing_kwargs have {"text": {"padding": "max_length", "max_length": 64}}.`,
    );
  }
  if (!source.files.includes(ENCODING_FILE)) return;
  const {
    prompts,
    default_prompt_name: prompt,
    truncate_dim,
  } = await readModelJson(source, ENCODING_FILE, ENCODING, task);
  if (truncate_dim) throw refuse('truncate_dim', ENCODING_FILE);
  if (prompt && prompts?.[prompt]) {
    throw modelError(
      source,
      `a default prompt is not supported. Remove it from ${ENCODING_FILE}, and put it in your texts.`,
    );
  }
}

const BASE = z.object({ base_model_name_or_path: z.string().nullish(), revision: z.string().nullish() });

/** An adapter that brings one file of such a group replaces the whole group. */
const GROUPS = [
  /^(tokenizer.*|vocab\.json|merges\.txt|spiece\.model|added_tokens\.json)$/,
  /^(pre)?processor_config\.json$/,
];

async function openBase(source: ModelSource, task: TaskOptions): Promise<ModelSource> {
  const { base_model_name_or_path: name, revision } = await readModelJson(source, ADAPTER_CONFIG, BASE, task);
  // An adapter on the hub may not name this machine's files. peft reads a path from the current folder.
  const folders = name && !source.id ? [resolve(name), resolve(source.name, name)] : [];
  for (const folder of folders) {
    if ((await stat(folder).catch(() => undefined))?.isDirectory()) return openFolder(folder);
  }
  const remedy = `Mend base_model_name_or_path in ${ADAPTER_CONFIG}, or copy the base's files beside the adapter.`;
  const lacking = `it is an adapter alone, and its base ${name ? `${excerptOf(name)} was not found` : 'is not named'}`;
  const hub = name ? parseHubName(revision ? `${name}@${revision}` : name) : undefined;
  if (!hub) throw modelError(source, `${lacking}. ${remedy}`);
  return openRepository(hub.id, hub.revision, task).catch((error: unknown) => {
    throw error instanceof InputError ? modelError(source, `${lacking} (${error.message}) ${remedy}`) : error;
  });
}

/** An adapter that was saved alone, as if its base's files lay beside it. Any other model is given back as it is. */
export async function withBase(source: ModelSource, task: TaskOptions): Promise<ModelSource> {
  const whole = source.base || hasCheckpoint(source) || source.onnxFiles.length > 0 || isOpenClip(source);
  if (whole || !source.files.includes(ADAPTER_CONFIG)) return source;
  const base = await openBase(source, task);
  if (base.files.includes(ADAPTER_CONFIG)) {
    throw modelError(
      source,
      `its base ${base.name} has an adapter too. Merge that one first, with peft's merge_and_unload.`,
    );
  }
  const replaced = GROUPS.filter((group) => source.files.some((file) => group.test(file)));
  const borrowed = base.files.filter(
    (file) => !source.files.includes(file) && !replaced.some((each) => each.test(file)),
  );
  const holder = (file: string): ModelSource => (borrowed.includes(file) ? base : source);
  return {
    ...source,
    base,
    files: [...source.files, ...borrowed].sort(),
    path: (file, options) => holder(file).path(file, options),
    digest: (file) => holder(file).digest(file),
  };
}
