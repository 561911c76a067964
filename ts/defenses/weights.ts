/** A folder of ONNX files that the user names. */
import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import { at } from '../base/arrays.js';
import { InputError } from '../base/errors.js';
import type { TaskOptions } from '../base/task.js';
import { input, type Shape, type Value } from '../graph/graph.js';
import { importOutputs } from '../graph/import/importer.js';
import type { OnnxFile } from '../graph/onnx/read.js';
import { withoutBreaks } from '../graph/onnx/wire.js';
import { reshape } from '../graph/ops.js';
import { readExport } from '../models/export-files.js';
import { isFile } from '../models/hub/files.js';
import type { ModelSource } from '../models/hub/source.js';
import { openFolder } from '../models/hub/source.js';
import { sha256 } from '../store/checksum.js';

export const EXPORT_AGAIN = 'Export it as docs/defenses.md shows.';

export class Weights {
  readonly #used = new Set<string>();

  private constructor(
    readonly source: ModelSource,
    readonly task: TaskOptions,
  ) {}

  static async open(folder: string, task: TaskOptions): Promise<Weights> {
    if (await isFile(folder)) throw new InputError(`${folder}: this is a file. Name the folder that holds it.`);
    return new Weights(await openFolder(folder), task);
  }

  has(name: string): Promise<boolean> {
    return isFile(join(this.source.name, name));
  }

  hasFolder(name: string): Promise<boolean> {
    return stat(join(this.source.name, name)).then(
      (found) => found.isDirectory(),
      () => false,
    );
  }

  /** The path of a file on which results depend. */
  async use(name: string): Promise<string> {
    if (!(await this.has(name))) throw new InputError(`${this.source.name}: the model has no ${name}. ${EXPORT_AGAIN}`);
    this.#used.add(name);
    return await this.source.path(name);
  }

  /** Reads a graph's structure. Its weights stay on disk until it is compiled. */
  async onnx(name: string): Promise<OnnxFile> {
    this.task.signal?.throwIfAborted();
    await this.use(name);
    return await readExport(this.source, name, this.#used, this.task);
  }

  /** Of every file used so far, wherever the folder lies. */
  async digest(): Promise<string> {
    const names = [...this.#used].sort();
    return sha256((await Promise.all(names.map((name) => this.source.digest(name)))).join());
  }
}

const shown = (shape: readonly (number | undefined)[]): string => `[${shape.map((side) => side ?? 'any').join(', ')}]`;

/**
 * One output of a file, for inputs of the given shapes in the file's order. The importer makes every port and weight
 * float32 and leaves weights in their files, so int64, float16 and models of over 2 GB need nothing more.
 */
export async function importFor(
  file: OnnxFile,
  shapes: readonly Shape[],
  output: string = at(file.outputs, 0).name,
): Promise<{ inputs: Value[]; output: Value }> {
  if (file.inputs.length !== shapes.length) {
    const names = withoutBreaks(file.inputs.map(({ name }) => name).join(', '));
    throw new InputError(
      `${file.path}: it takes ${file.inputs.length} inputs (${names}), not ${shapes.length}. ${EXPORT_AGAIN}`,
    );
  }
  const inputs = shapes.map((shape) => input(shape));
  const feeds = file.inputs.map(({ name, shape: declared }, index): [string, Value] => {
    const value = at(inputs, index);
    // Exporters differ on whether a timestep is a scalar or a list of one.
    if (declared.length === 0) return [name, `${value.shape}` === '1' ? reshape(value, []) : value];
    const fits = (side: number | undefined, axis: number): boolean => side === undefined || side === value.shape[axis];
    if (declared.length === value.shape.length && declared.every(fits)) return [name, value];
    throw new InputError(
      `${file.path}: its input "${withoutBreaks(name)}" is ${shown(declared)}, but must take ${shown(value.shape)}. ${EXPORT_AGAIN}`,
    );
  });
  return { inputs, output: at(await importOutputs(file, new Map(feeds), [output]), 0) };
}

export function wrongOutput(file: OnnxFile, found: Shape, wanted: readonly (number | undefined)[]): InputError {
  return new InputError(`${file.path}: it gives ${shown(found)}, where ${shown(wanted)} is needed. ${EXPORT_AGAIN}`);
}

export function notFinite(file: string): InputError {
  return new InputError(`${file}: it gave numbers that are not finite. Check its weights, and export it again.`);
}

/** The folder that a defence's flag names. */
export function namedFolder(defense: string, folder: string | undefined): string {
  if (folder !== undefined) return folder;
  throw new InputError(
    `${defense} needs its weights. Name their folder with --${defense}-weights. docs/defenses.md shows how to export them.`,
  );
}
