/** Turns an ONNX file's graph into one of ours, for inputs of given shapes. */
import { at } from '../../base/arrays.js';
import { InputError, messageOf } from '../../base/errors.js';
import { pacer } from '../../base/pace.js';
import { literal, type Value } from '../graph.js';
import type { FileGraph, FileNode, OnnxFile } from '../onnx/read.js';
import { BOOL, type Constant, isFloatType } from '../onnx/tensors.js';
import { withoutBreaks } from '../onnx/wire.js';
import { ARITHMETIC, castTo } from './arithmetic.js';
import { Call, type Converter } from './call.js';
import { fold } from './fold.js';
import { LAYERS } from './layers.js';
import { LAYOUT } from './layout.js';
import { SPATIAL } from './spatial.js';

const CONVERTERS = new Map<string, Converter>(Object.entries({ ...ARITHMETIC, ...LAYOUT, ...LAYERS, ...SPATIAL }));

/** Every ONNX operator that can be imported. */
export const OPERATORS: readonly string[] = [...CONVERTERS.keys(), 'CastLike', 'Constant', 'If'].sort();

/** Of the file's types, the import remembers only whether a value is a float, a truth or an integer. */
interface Imported {
  readonly value: Value;
  readonly type: number;
}

const [FLOAT, INT64] = [1, 7];
const GIVES_INTEGERS = /^(Shape|Size|Arg(Max|Min))$/;
const GIVES_TRUTHS = /^(Equal|(Greater|Less)(OrEqual)?|IsNaN)$/;

function typeOf(call: Call, inputs: readonly (Imported | undefined)[]): number {
  const { op, attributes } = call.node;
  if (GIVES_INTEGERS.test(op)) return INT64;
  if (GIVES_TRUTHS.test(op)) return BOOL;
  if (op === 'Cast') return call.number('to', FLOAT);
  if (op === 'ConstantOfShape') return attributes.get('value')?.tensor?.type ?? FLOAT;
  return inputs[op === 'Where' ? 1 : 0]?.type ?? FLOAT;
}

function usable({ value, type }: Constant): Imported {
  if (!value)
    throw new RangeError(
      `A constant of ONNX's type ${type} is too large or not numeric: store weights as raw float32 or float16.`,
    );
  return { value, type };
}

function constantOf({ attributes }: FileNode): Imported {
  const [name, { tensor, numbers }] = at([...attributes], 0);
  if (tensor) return usable(tensor);
  if (!/^value_(int|float)s?$/.test(name)) throw new RangeError(`It is not supported with ${name}.`);
  const value = name.endsWith('s') ? literal(numbers) : literal([numbers[0] ?? 0], []);
  return { value, type: name.startsWith('value_int') ? INT64 : FLOAT };
}

/** The names that a node reads. A branch may read any name around it. */
function namesRead(node: FileNode): string[] {
  const branches = [...node.attributes.values()].flatMap(({ graph }) => graph ?? []);
  return [...node.inputs, ...branches.flatMap(({ nodes }) => nodes.flatMap(namesRead))].filter((name) => name !== '');
}

/** The nodes that the outputs need, and the names that those read. `follows` says whose inputs count. */
export function upstream(
  graph: FileGraph,
  outputs: readonly string[],
  follows: (node: FileNode) => boolean = () => true,
): { nodes: FileNode[]; names: Set<string> } {
  const [nodes, names] = [[] as FileNode[], new Set(outputs)];
  for (const node of graph.nodes.toReversed()) {
    if (!node.outputs.some((name) => names.has(name))) continue;
    nodes.push(node);
    if (follows(node)) for (const name of namesRead(node)) names.add(name);
  }
  return { nodes: nodes.reverse(), names };
}

type Lookup = (name: string) => Imported;

async function convert(file: OnnxFile, node: FileNode, lookup: Lookup): Promise<Imported[]> {
  if (node.op === 'Constant') return [constantOf(node)];
  const inputs = node.inputs.map((name) => (name === '' ? undefined : lookup(name)));
  const call = new Call(
    node,
    file.opset,
    inputs.map((input) => input?.value),
    (index) => !isFloatType(inputs[index]?.type ?? FLOAT),
  );
  if (node.op === 'CastLike') {
    const type = inputs[1]?.type ?? FLOAT;
    return [{ value: fold(castTo(call.x, type, call.whole)), type }];
  }
  if (node.op === 'If') {
    // With fixed shapes, a branch on a shape is decided now.
    const branch = node.attributes.get(call.required(0)[0] ? 'then_branch' : 'else_branch')?.graph;
    if (!branch) throw new RangeError('It lacks a branch.');
    return walk(
      file,
      branch,
      branch.outputs.map(({ name }) => name),
      lookup,
    );
  }
  const type = typeOf(call, inputs);
  return [CONVERTERS.get(node.op)?.(call) ?? []].flat().map((value) => ({ value: fold(value), type }));
}

function refuseUnknown(file: OnnxFile, nodes: readonly FileNode[]): void {
  const unknown = [...new Set(nodes.map(({ op }) => op))].filter((op) => !OPERATORS.includes(op));
  if (unknown.length === 0) return;
  const remedy = unknown.some((op) => op.startsWith('com.microsoft'))
    ? "Export it again without ONNX Runtime's optimisations."
    : 'Export a model without it: docs/models.md lists those that can be used.';
  throw new InputError(
    `${file.path}: there is no rule for its operator ${withoutBreaks(unknown.join(', nor for '))}. ${remedy}`,
  );
}

async function walk(file: OnnxFile, graph: FileGraph, outputs: readonly string[], outer: Lookup): Promise<Imported[]> {
  const [{ nodes }, made, pace] = [upstream(graph, outputs), new Map<string, Imported>(), pacer()];
  refuseUnknown(file, nodes);
  const lookup: Lookup = (name) => {
    const constant = graph.constants.get(name);
    return made.get(name) ?? (constant ? usable(constant) : outer(name));
  };
  for (const node of nodes) {
    await pace();
    const results = await convert(file, node, lookup).catch((error: unknown) => {
      if (error instanceof InputError) throw error;
      const place = node.name || at(node.outputs, 0);
      throw new InputError(
        withoutBreaks(
          `${file.path}: cannot use its operator ${node.op} at "${place}". ${messageOf(error)} Change the model there, and export it again.`,
        ),
        { cause: error },
      );
    });
    for (const [index, result] of results.entries()) made.set(node.outputs[index] ?? '', result);
  }
  return outputs.map(lookup);
}

/**
 * The named outputs, as functions of the values given for the inputs, which are float32 whatever the file declares.
 * Only the nodes that these outputs need are looked at.
 */
export async function importOutputs(
  file: OnnxFile,
  feeds: ReadonlyMap<string, Value>,
  outputs: readonly string[],
): Promise<Value[]> {
  const fed: Lookup = (name) => {
    const [value, port] = [feeds.get(name), file.inputs.find((each) => each.name === name)];
    if (value && port) return { value, type: port.type };
    const problem = port
      ? `it needs the input "${name}", which cannot be supplied`
      : `nothing that can be imported gives "${name}"`;
    throw new InputError(withoutBreaks(`${file.path}: ${problem}. Export it again without that.`));
  };
  return (await walk(file, file, outputs, fed)).map(({ value }) => value);
}
