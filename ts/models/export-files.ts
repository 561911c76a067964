/** Finds and reads the ONNX files of an exported retriever. */
import { posix } from 'node:path';
import type { TaskOptions } from '../base/task.js';
import { type OnnxFile, QuantisedError, readOnnx } from '../graph/onnx/read.js';
import { withinFolder } from '../graph/onnx/tensors.js';
import { withoutBreaks } from '../graph/onnx/wire.js';
import { sizeOf } from './hub/files.js';
import type { ModelSource } from './hub/source.js';
import { modelError } from './json.js';

/** The endings that transformers.js, Optimum and ONNX Runtime give a quantised copy. */
const QUANTISED = /[_.-](quant(ized)?|q?u?int8\w*|q\d\w*|bnb4)(?=\.onnx$)/i;
const USUAL = ['', '_fp16'].flatMap((ending) => ['vision_model', 'model'].map((stem) => `${stem}${ending}.onnx`));
const VISION_WORDS = ['vision', 'visual', 'image'];
const TEXT_WORDS = ['text', 'textual'];

/** The files whose names differ from this one's only in the tower that they name. */
function namesakes(source: ModelSource, name: string): string[] {
  const swapped = (from: string[], to: string[]): string[] =>
    from.flatMap((word) => (name.includes(word) ? to.map((other) => name.replace(word, other)) : []));
  const names = [...swapped(VISION_WORDS, TEXT_WORDS), ...swapped(TEXT_WORDS, VISION_WORDS)];
  return source.onnxFiles.filter((file) => file !== name && names.includes(file));
}

/** The file to read first. */
export function firstFile(source: ModelSource): string {
  if (source.chosen) return source.chosen;
  const usual = USUAL.flatMap((name) => source.onnxFiles.filter((file) => posix.basename(file) === name)).find(
    (file) => posix.basename(file).startsWith('model') || namesakes(source, file).length > 0,
  );
  const plain = source.onnxFiles.filter((file) => !QUANTISED.test(file));
  const first = usual ?? (plain.length <= 2 ? (plain[0] ?? source.onnxFiles[0]) : undefined);
  if (first) return first;
  // A revision comes after the file.
  const revision = source.name.slice((source.id ?? source.name).length);
  throw modelError(
    source,
    `it holds several ONNX files (${plain.join(', ')}). Name one, as in ${source.id ?? source.name}/${plain[0]}${revision}.`,
  );
}

/** The file that holds the tower which `name` lacks. */
export function partnerOf(source: ModelSource, name: string): string | undefined {
  const others = source.onnxFiles.filter((file) => file !== name && !QUANTISED.test(file));
  return namesakes(source, name)[0] ?? (others.length === 1 ? others[0] : undefined);
}

function quantised(source: ModelSource, name: string, operator: string): Error {
  const original = name.replace(QUANTISED, '');
  const better = [original, original.replace(/\.onnx$/, '_fp16.onnx')].find(
    (file) => file !== name && source.onnxFiles.includes(file),
  );
  const remedy =
    better ?? `the float32 or float16 export that it was made from${original === name ? '' : `, ${original}`}`;
  return modelError(
    source,
    `${name} is quantised (it uses ${withoutBreaks(operator)}), and has no gradient. Use ${remedy}.`,
  );
}

/** Reads one file, and adds its name and those of its external data to `used`. */
export async function readExport(
  source: ModelSource,
  name: string,
  used: Set<string>,
  task: TaskOptions,
): Promise<OnnxFile> {
  const found = new Map<string, { path: string; size: number }>();
  const locate = async (location: string): Promise<{ path: string; size: number }> => {
    const file = posix.join(posix.dirname(name), withinFolder(location, `${source.name}: ${name}`));
    const path = found.get(file)?.path ?? (await source.path(file, task));
    const place = found.get(file) ?? { path, size: (await sizeOf(path)) ?? 0 };
    found.set(file, place);
    used.add(file);
    return place;
  };
  used.add(name);
  return readOnnx(await source.path(name, task), locate).catch((error: unknown) => {
    throw error instanceof QuantisedError ? quantised(source, name, error.message) : error;
  });
}
