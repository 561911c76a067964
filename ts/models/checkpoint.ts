import { z } from 'zod';
import { at, product } from '../base/arrays.js';
import type { InputError } from '../base/errors.js';
import type { TaskOptions } from '../base/task.js';
import { firstFew } from '../base/wording.js';
import { type Shape, stored, type Value } from '../graph/graph.js';
import { floatsOf, runWithin, type StoredRun } from '../native/session.js';
import { excerptOf } from '../store/claims.js';
import { ADAPTER_CONFIG, ADAPTER_FILES, baseOf, MERGE_FIRST, mergeAdapter, readAdapterConfig } from './adapter.js';
import { OPEN_CLIP_CONFIG, OPEN_CLIP_WEIGHTS } from './hub/names.js';
import type { ModelSource } from './hub/source.js';
import { modelError, readModelJson } from './json.js';
import { readSafetensors, type StoredTensor, withoutWrappers } from './safetensors.js';

/** The file that holds the weights or lists their shards. One saved as a `variant`, such as fp16, comes last. */
const ENTRIES = [
  /^model\.safetensors$/,
  /^model\.safetensors\.index\.json$/,
  /^model\.\w+\.safetensors$/,
  /^model\.safetensors\.index\.\w+\.json$/,
];

/** How a library saves a model. */
export interface WeightFormat {
  readonly config: string;
  readonly entries: readonly RegExp[];
  /** What is said of a model that has none of the entries. */
  readonly lacking: string;
}

const TRANSFORMERS: WeightFormat = {
  config: 'config.json',
  entries: ENTRIES,
  lacking:
    "the model has no model.safetensors and no ONNX file, and pickled weights are not read. Save it again with transformers' save_pretrained.",
};

export const OPEN_CLIP_FORMAT: WeightFormat = {
  config: OPEN_CLIP_CONFIG,
  entries: OPEN_CLIP_WEIGHTS.map((name) => new RegExp(`^${name.replace('.', '\\.')}$`)),
  lacking: `the model has no ${OPEN_CLIP_WEIGHTS[0]}, and pickled weights are not read. Save its state_dict under that name in a folder, with safetensors.torch.save_file.`,
};

function entryOf(source: ModelSource, { entries }: WeightFormat): string | undefined {
  return entries.flatMap((pattern) => source.files.filter((file) => pattern.test(file)))[0];
}

export function hasCheckpoint(source: ModelSource): boolean {
  return entryOf(source, TRANSFORMERS) !== undefined;
}

/** For a model on the hub that has only pickled weights, the pull request that holds their conversion. */
async function holderOfWeights(source: ModelSource, format: WeightFormat, task: TaskOptions): Promise<ModelSource> {
  if (entryOf(source, format)) return source;
  const pickled = source.files.some((file) => /pytorch_model\.bin(\.index\.json)?$/.test(file));
  return (pickled && (await source.converted?.(task))) || source;
}

async function weightFiles(source: ModelSource, format: WeightFormat, task: TaskOptions): Promise<string[]> {
  const entry = entryOf(source, format);
  if (!entry) {
    const alone = `it is an adapter alone, with no weights beside it. ${MERGE_FIRST}`;
    throw modelError(source, source.files.includes(ADAPTER_CONFIG) ? alone : format.lacking);
  }
  if (!entry.endsWith('.json')) return [entry];
  const index = await readModelJson(source, entry, z.object({ weight_map: z.record(z.string(), z.string()) }), task);
  const files = [...new Set(Object.values(index.weight_map))].sort();
  const missing = files.find((file) => !source.files.includes(file));
  if (missing) throw modelError(source, `the shard ${missing} is missing. Fetch or copy the model again.`);
  return files;
}

/** Drops the attribute under which a training script kept the model, such as Lightning's `model.`. */
function unprefixed(
  source: ModelSource,
  tensors: Map<string, StoredTensor>,
  landmark: string | undefined,
): Map<string, StoredTensor> {
  if (landmark === undefined || tensors.has(landmark)) return tensors;
  const names = [...tensors.keys()];
  const prefixes = names.filter((name) => name.endsWith(`.${landmark}`)).map((name) => name.slice(0, -landmark.length));
  if (prefixes.length > 1) {
    throw modelError(
      source,
      `its weights hold several models, under ${firstFew(prefixes.map(excerptOf), 4)}. Save the one that you deploy on its own.`,
    );
  }
  const [prefix = ''] = prefixes;
  const inner = [...tensors].filter(([name]) => name.startsWith(prefix));
  return new Map([...tensors, ...inner.map(([name, tensor]) => [name.slice(prefix.length), tensor] as const)]);
}

async function readTensors(
  source: ModelSource,
  files: readonly string[],
  task: TaskOptions,
): Promise<Map<string, StoredTensor>> {
  const tensors = new Map<string, StoredTensor>();
  const savedAs = new Map<string, string>();
  for (const file of files) {
    for (const [key, tensor] of await readSafetensors(await source.path(file, task))) {
      const name = withoutWrappers(key);
      if ((savedAs.get(name) ?? key) !== key) {
        throw modelError(
          source,
          `its weights hold ${excerptOf(name)} twice, under different prefixes. Save the model that you deploy on its own.`,
        );
      }
      if (name.includes('.lora_A.'))
        throw modelError(source, `its weights hold LoRA layers that were never merged. ${MERGE_FIRST}`);
      savedAs.set(name, key);
      tensors.set(name, tensor);
    }
  }
  return tensors;
}

/** Whether `wanted` is `given` with some sides joined, or sides of 1 added or dropped. A turned matrix is not. */
function readsAs(given: Shape, wanted: Shape): boolean {
  const leading = (shape: Shape): number[] => shape.map((_, axis) => product(shape.slice(0, axis + 1)));
  const joins = new Set([1, ...leading(given)]);
  return product(given) === product(wanted) && leading(wanted).every((count) => joins.has(count));
}

/** An adapter's base weights may lie in another repository than its own files. */
export interface ModelFile {
  readonly source: ModelSource;
  readonly name: string;
}

export function filesOf(source: ModelSource, names: readonly string[]): ModelFile[] {
  return names.map((name) => ({ source, name }));
}

/** A model's weights by name, as graph constants. Nothing is loaded until a graph is compiled. */
export class Checkpoint {
  private constructor(
    private readonly source: ModelSource,
    /** Every file that decides a weight's numbers. */
    readonly files: readonly ModelFile[],
    private readonly tensors: ReadonlyMap<string, StoredTensor>,
    /** The names of the tensors that an adapter changes. */
    readonly adapted: readonly string[] = [],
    private readonly config = TRANSFORMERS.config,
  ) {}

  static async open(
    source: ModelSource,
    task: TaskOptions,
    { format = TRANSFORMERS, landmark }: { format?: WeightFormat | undefined; landmark?: string } = {},
  ): Promise<Checkpoint> {
    const adapter = await readAdapterConfig(source, task);
    const base = await holderOfWeights(adapter ? await baseOf(source, adapter, task) : source, format, task);
    const names = await weightFiles(base, format, task);
    const [files, tensors] = [filesOf(base, names), unprefixed(source, await readTensors(base, names, task), landmark)];
    if (!adapter) return new Checkpoint(source, files, tensors, [], format.config);
    const merged = await mergeAdapter(source, adapter, tensors, task);
    const all = [...files, ...filesOf(source, ADAPTER_FILES)];
    return new Checkpoint(source, all, new Map([...tensors, ...merged]), [...merged.keys()], format.config);
  }

  /** For a model whose graphs point into `files` by themselves. */
  static unnamed(source: ModelSource, files: readonly string[]): Checkpoint {
    return new Checkpoint(source, filesOf(source, files), new Map());
  }

  /** Of each of `files`, for the model's fingerprint. */
  digests(): Promise<string[]> {
    return Promise.all(this.files.map(({ source, name }) => source.digest(name)));
  }

  has(name: string): boolean {
    return this.tensors.has(name);
  }

  /** For an architecture whose config leaves its sizes to the weights. */
  shapeOf(name: string, rank: number): Shape {
    const { shape } = this.#tensor(name);
    if (shape.length !== rank || shape.includes(0)) throw this.misfit(name);
    return shape;
  }

  /** The error for a tensor of the wrong shape. */
  misfit(name: string): InputError {
    return modelError(
      this.source,
      `${name} has the shape [${this.#tensor(name).shape}], which does not fit ${this.config}. Use the config that came with the weights.`,
    );
  }

  /** The tensor, read as `shape`. Sides may be joined, and sides of 1 added or dropped. */
  get(name: string, shape: Shape): Value {
    return stored({ shape, runs: [this.#run(name, shape)] });
  }

  /** Tensors of one shape, one after another along the first axis. */
  stacked(names: readonly string[], each: Shape): Value {
    const runs = names.map((name) => this.#run(name, each));
    return stored({ shape: each.with(0, names.length * at(each, 0)), runs });
  }

  /** A range along the first axis of a tensor of `shape`. */
  rows(name: string, shape: Shape, start: number, end: number): Value {
    const width = product(shape.slice(1));
    const run = runWithin(this.#run(name, shape), start * width, (end - start) * width);
    return stored({ shape: shape.with(0, end - start), runs: [run] });
  }

  async scalar(name: string): Promise<number> {
    return at(await floatsOf(this.#run(name, [1])), 0);
  }

  #tensor(name: string): StoredTensor {
    const tensor = this.tensors.get(name);
    if (!tensor) throw modelError(this.source, `the weights lack ${name}. Use a checkpoint of the whole model.`);
    return tensor;
  }

  #run(name: string, shape: Shape): StoredRun {
    const tensor = this.#tensor(name);
    if (!tensor.run) {
      throw modelError(this.source, `${name} is stored as ${tensor.dtype}. Use float32, float16 or bfloat16 weights.`);
    }
    if (!readsAs(tensor.shape, shape)) throw this.misfit(name);
    return tensor.run;
  }
}
