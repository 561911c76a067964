import { z } from 'zod';
import { at, product } from '../base/arrays.js';
import type { InputError } from '../base/errors.js';
import type { TaskOptions } from '../base/task.js';
import { type Shape, stored, type Value } from '../graph/graph.js';
import { floatsOf, type StoredRun } from '../native/session.js';
import { ADAPTER_CONFIG, ADAPTER_FILES, baseOf, MERGE_FIRST, mergeAdapter, readAdapterConfig } from './adapter.js';
import type { ModelSource } from './hub/source.js';
import { modelError, readModelJson } from './json.js';
import { readSafetensors, type StoredTensor } from './safetensors.js';

/** The file that holds the weights or lists their shards. One saved as a `variant`, such as fp16, comes last. */
const ENTRIES = [
  /^model\.safetensors$/,
  /^model\.safetensors\.index\.json$/,
  /^model\.\w+\.safetensors$/,
  /^model\.safetensors\.index\.\w+\.json$/,
];

function entryOf(source: ModelSource): string | undefined {
  return ENTRIES.flatMap((pattern) => source.files.filter((file) => pattern.test(file)))[0];
}

export function hasCheckpoint(source: ModelSource): boolean {
  return entryOf(source) !== undefined;
}

async function weightFiles(source: ModelSource, task: TaskOptions): Promise<string[]> {
  const entry = entryOf(source);
  if (!entry) {
    const remedy = source.files.includes(ADAPTER_CONFIG)
      ? `It is an adapter alone. ${MERGE_FIRST}`
      : "Save it again with transformers' save_pretrained.";
    throw modelError(
      source,
      `the model has no model.safetensors and no ONNX file, and pickled weights are not read. ${remedy}`,
    );
  }
  if (!entry.endsWith('.json')) return [entry];
  const index = await readModelJson(source, entry, z.object({ weight_map: z.record(z.string(), z.string()) }), task);
  const files = [...new Set(Object.values(index.weight_map))].sort();
  const missing = files.find((file) => !source.files.includes(file));
  if (missing) throw modelError(source, `the shard ${missing} is missing. Fetch or copy the model again.`);
  return files;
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
  ) {}

  static async open(source: ModelSource, task: TaskOptions): Promise<Checkpoint> {
    const adapter = await readAdapterConfig(source, task);
    const base = adapter ? await baseOf(source, adapter, task) : source;
    const files = filesOf(base, await weightFiles(base, task));
    const tensors = new Map<string, StoredTensor>();
    for (const { name } of files) {
      for (const entry of await readSafetensors(await base.path(name, task))) tensors.set(...entry);
    }
    if (!adapter) return new Checkpoint(source, files, tensors);
    const merged = await mergeAdapter(source, adapter, tensors, task);
    return new Checkpoint(source, [...files, ...filesOf(source, ADAPTER_FILES)], new Map([...tensors, ...merged]), [
      ...merged.keys(),
    ]);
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
      `${name} has the shape [${this.#tensor(name).shape}], which does not fit config.json. Use the config that came with the weights.`,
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
    const run = this.#run(name, shape);
    const width = product(shape.slice(1));
    const offset = run.offset + start * width * (run.encoding === 'float32' ? 4 : 2);
    return stored({ shape: shape.with(0, end - start), runs: [{ ...run, offset, count: (end - start) * width }] });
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
