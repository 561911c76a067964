/** A LoRA adapter that peft saved beside a model's weights, merged into them as `merge_and_unload` does. */
import { z } from 'zod';
import { at, product } from '../base/arrays.js';
import type { InputError } from '../base/errors.js';
import { Scope } from '../base/scope.js';
import type { TaskOptions } from '../base/task.js';
import { derive } from '../graph/compiler.js';
import { type Shape, stored, type Value } from '../graph/graph.js';
import { add, div, flip, matMul, mul, reduceSum, sqrt } from '../graph/ops.js';
import { excerptOf } from '../store/claims.js';
import { type ModelSource, openRepository, parseHubName } from './hub/source.js';
import { modelError, readModelJson } from './json.js';
import { readSafetensors, type StoredTensor, withoutWrappers } from './safetensors.js';

export const ADAPTER_CONFIG = 'adapter_config.json';
const ADAPTER_WEIGHTS = 'adapter_model.safetensors';
export const ADAPTER_FILES = [ADAPTER_CONFIG, ADAPTER_WEIGHTS];

export const MERGE_FIRST =
  "Merge it with peft's merge_and_unload, and save the result in a new folder with save_pretrained.";

const CONFIG = z.looseObject({
  peft_type: z.string(),
  base_model_name_or_path: z.string().nullish(),
  r: z.int().positive().default(8),
  lora_alpha: z.number().default(8),
  rank_pattern: z.record(z.string(), z.int().positive()).nullish(),
  alpha_pattern: z.record(z.string(), z.number()).nullish(),
  use_rslora: z.boolean().default(false),
  use_dora: z.boolean().default(false),
  init_lora_weights: z.union([z.boolean(), z.string()]).default(true),
});
type AdapterConfig = z.infer<typeof CONFIG>;

/**
 * Settings that only steer training, or whose whole effect shows in which tensors were saved. peft ignores
 * `fan_in_fan_out` except on GPT-2's Conv1D, which no model here has. Any other setting that is on is refused.
 */
const HARMLESS = new Set([
  'auto_mapping',
  'bias',
  'eva_config',
  'exclude_modules',
  'fan_in_fan_out',
  'inference_mode',
  'layers_pattern',
  'layers_to_transform',
  'lora_bias',
  'lora_dropout',
  'megatron_core',
  'modules_to_save',
  'peft_version',
  'qalora_group_size',
  'revision',
  'runtime_config',
  'target_modules',
  'task_type',
]);
/** The others, such as PiSSA, change the base weights as the adapter is loaded. */
const PLAIN_STARTS = [true, false, 'gaussian', 'eva', 'orthogonal'];

const LORA_PART = /^(.+)\.lora_(A\.weight|B\.weight|B\.bias|embedding_A|embedding_B|magnitude_vector)(?:\.weight)?$/;

/** transformers 5 renames ViT's and DINOv2's modules in memory. An adapter has those names, and a checkpoint the old. */
const RENAMED = [
  [/^vit\.layers\.(\d+)\.mlp\.fc1\./, 'vit.layers.$1.intermediate.dense.'],
  [/^vit\.layers\.(\d+)\.mlp\.fc2\./, 'vit.layers.$1.output.dense.'],
  [/^vit\.layers\./, 'vit.encoder.layer.'],
  ['.attention.q_proj.', '.attention.attention.query.'],
  ['.attention.k_proj.', '.attention.attention.key.'],
  ['.attention.v_proj.', '.attention.attention.value.'],
  ['.attention.o_proj.', '.attention.output.dense.'],
] as const;

/** The names that a checkpoint may have for a tensor of the adapted model. */
function savedNames(name: string): string[] {
  const plain = name.replaceAll('.base_layer.', '.');
  return [plain, RENAMED.reduce((renamed, [from, to]) => renamed.replace(from, to), plain)];
}

export function adapterError(source: ModelSource, problem: string): InputError {
  return modelError(source, `its adapter cannot be merged here, since ${problem}. ${MERGE_FIRST}`);
}

/** Whether a setting of a Python config is other than empty, null, false or 0. */
export function isOn(setting: unknown): boolean {
  return setting instanceof Object ? Object.keys(setting).length > 0 : Boolean(setting);
}

/** Undefined for a model with no adapter. */
export async function readAdapterConfig(source: ModelSource, task: TaskOptions): Promise<AdapterConfig | undefined> {
  if (!source.files.includes(ADAPTER_CONFIG)) {
    if (!source.files.includes(ADAPTER_WEIGHTS)) return undefined;
    throw modelError(
      source,
      `it has ${ADAPTER_WEIGHTS} and no ${ADAPTER_CONFIG}. Copy that beside it, or remove the adapter.`,
    );
  }
  const config = await readModelJson(source, ADAPTER_CONFIG, CONFIG, task);
  const refuse = (name: string): InputError =>
    adapterError(source, `${ADAPTER_CONFIG} sets ${excerptOf(name)} to ${excerptOf(JSON.stringify(config[name]))}`);
  if (config.peft_type !== 'LORA') throw refuse('peft_type');
  if (!PLAIN_STARTS.includes(config.init_lora_weights)) throw refuse('init_lora_weights');
  const odd = Object.keys(config).find((name) => !(name in CONFIG.shape) && !HARMLESS.has(name) && isOn(config[name]));
  if (odd) throw refuse(odd);
  if (source.files.includes(ADAPTER_WEIGHTS)) return config;
  throw adapterError(source, `it has no ${ADAPTER_WEIGHTS}, and pickled weights are not read`);
}

/**
 * Whose weights the adapter goes on. For a hub model, transformers takes those of the base that the adapter names,
 * since the ones beside it may have been merged already.
 */
export async function baseOf(source: ModelSource, config: AdapterConfig, task: TaskOptions): Promise<ModelSource> {
  if (source.base) return source.base;
  const id = source.id && parseHubName(config.base_model_name_or_path ?? '')?.id;
  if (!id?.includes('/') || id === source.id) return source;
  task.onNotice?.(`${source.name}: its adapter is for ${id}, so it is merged into that model's weights.`);
  return openRepository(id, 'main', task);
}

/** The value of the first pattern that matches the end of a module's name. */
function patterned(
  source: ModelSource,
  patterns: Record<string, number> | null | undefined,
  module: string,
): number | undefined {
  const matches = ([pattern]: [string, number]): boolean => {
    try {
      return new RegExp(`^(.*\\.)?(${pattern})$`, 'u').test(module);
    } catch {
      throw adapterError(source, `the pattern ${excerptOf(pattern)} in ${ADAPTER_CONFIG} cannot be read`);
    }
  };
  return Object.entries(patterns ?? {}).find(matches)?.[1];
}

/** A tensor whose numbers are computed whenever a graph loads it, so that no merged copy is written anywhere. */
function computed(base: StoredTensor, key: string, from: Value): StoredTensor {
  const compute = async (): Promise<Float32Array> => {
    using scope = new Scope();
    return await at(await derive([{ from, packing: undefined }], scope), 0).floats();
  };
  return { ...base, run: { path: key, offset: 0, count: product(base.shape), encoding: 'float32', compute } };
}

/** The tensors that the adapter changes, by their names in `base`. */
export async function mergeAdapter(
  source: ModelSource,
  config: AdapterConfig,
  base: ReadonlyMap<string, StoredTensor>,
  task: TaskOptions,
): Promise<Map<string, StoredTensor>> {
  const path = await source.path(ADAPTER_WEIGHTS, task);
  const changed = new Map<string, StoredTensor>();
  const modules = new Map<string, Map<string, StoredTensor>>();

  function find(...names: string[]): [string, StoredTensor] {
    for (const name of names.flatMap(savedNames)) {
      const tensor = changed.get(name) ?? base.get(name);
      if (tensor) return [name, tensor];
    }
    throw adapterError(source, `the weights have no ${excerptOf(at(names, 0))}`);
  }

  function merge(module: string, parts: Map<string, StoredTensor>): void {
    const read = (tensor: StoredTensor | undefined, shape: Shape): Value => {
      const fits =
        tensor && product(tensor.shape) === product(shape) && (shape.includes(1) || tensor.shape[0] === shape[0]);
      if (fits && tensor.run) return stored({ shape, runs: [tensor.run] });
      throw adapterError(source, `its tensors for ${excerptOf(module)} do not fit the weights and ${ADAPTER_CONFIG}`);
    };
    const rank = patterned(source, config.rank_pattern, module) ?? config.r;
    const alpha = patterned(source, config.alpha_pattern, module) ?? config.lora_alpha;
    const scale = alpha / (config.use_rslora ? Math.sqrt(rank) : rank);
    // The second is PyTorch's MultiheadAttention, which SigLIP pools with.
    const [name, weight] = find(`${module}.weight`, `${module}.in_proj_weight`);
    // A convolution's kernel is a matrix with a row for each output. An embedding table has a column for each.
    const [rows, columns] = [weight.shape[0] ?? 1, product(weight.shape.slice(1))];
    const isTable = parts.has('embedding_A');
    const delta = isTable
      ? flip(matMul(read(parts.get('embedding_B'), [columns, rank]), read(parts.get('embedding_A'), [rank, rows])))
      : matMul(read(parts.get('B.weight'), [rows, rank]), read(parts.get('A.weight'), [rank, columns]));
    let merged = add(read(weight, [rows, columns]), mul(delta, scale));
    if (config.use_dora) {
      const norms = sqrt(reduceSum(mul(merged, merged), [isTable ? 0 : 1]));
      merged = mul(merged, div(read(parts.get('magnitude_vector'), norms.shape), norms));
    }
    changed.set(name, computed(weight, `${path}:${name}`, merged));
    if (!parts.has('B.bias')) return;
    const [biasName, bias] = find(`${module}.bias`);
    const shifted = add(read(bias, [rows]), mul(read(parts.get('B.bias'), [rows]), scale));
    changed.set(biasName, computed(bias, `${path}:${biasName}`, shifted));
  }

  for (const [key, tensor] of await readSafetensors(path)) {
    const name = withoutWrappers(key).replace(/^base_model\.model\./, '');
    const [, module, part] = LORA_PART.exec(name) ?? [];
    if (module && part) modules.set(module, (modules.get(module) ?? new Map()).set(part, tensor));
    // modules_to_save, trained biases and resized embeddings are saved whole.
    else changed.set(find(name)[0], tensor);
  }
  if (modules.size === 0) throw modelError(source, `${ADAPTER_WEIGHTS} holds no LoRA weights. Save the adapter again.`);
  for (const [module, parts] of modules) merge(module, parts);
  return changed;
}
