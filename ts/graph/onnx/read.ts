/** Reads an ONNX file: as a structure for the importer, or whole, to be run unchanged. */

import { type FileHandle, open } from 'node:fs/promises';
import protobuf from 'protobufjs/minimal.js';
import { sum } from '../../base/arrays.js';
import { codeOf, EnvironmentError, fileError, InputError, messageOf } from '../../base/errors.js';
import { limits } from '../../base/limits.js';
import { countOf } from '../../store/claims.js';
import {
  ATTRIBUTE,
  DIMENSION,
  type Field,
  GRAPH,
  MESSAGES,
  MODEL,
  NODE,
  OPERATOR_SET,
  SHAPE,
  TENSOR,
  TENSOR_TYPE,
  TYPE,
  VALUE_INFO,
} from './schema.js';
import { type Constant, checkTensor, ExternalFiles, type Locate, readConstant } from './tensors.js';
import { type FileSpan, Message, withoutBreaks } from './wire.js';

interface FileAttribute {
  /** A lone number is a list of one. */
  readonly numbers: readonly number[];
  readonly text: string;
  readonly tensor: Constant | undefined;
  readonly graph: FileGraph | undefined;
}

export interface FileNode {
  /** With its domain in front, unless that is ONNX's own. */
  readonly op: string;
  readonly name: string;
  /** An empty name leaves an optional one out. */
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
  readonly attributes: ReadonlyMap<string, FileAttribute>;
}

/** An input or an output. A side that is not fixed is undefined. */
export interface Port {
  readonly name: string;
  readonly type: number;
  readonly shape: readonly (number | undefined)[];
}

export interface FileGraph {
  readonly nodes: readonly FileNode[];
  readonly constants: ReadonlyMap<string, Constant>;
  readonly inputs: readonly Port[];
  readonly outputs: readonly Port[];
}

export interface OnnxFile extends FileGraph {
  readonly path: string;
  readonly opset: number;
}

interface Reading {
  readonly path: string;
  readonly files: ExternalFiles;
  /** How many graphs lie around what is being read. */
  readonly depth: number;
}

const isStandard = (domain: string): boolean => domain === '' || domain === 'ai.onnx';
const OLDEST_OPSET = 11;
const QUANTISED = /(^|\.)((Dynamic|De)?[Qq]uantize|QLinear|QGemm|QAttention|(MatMul|Conv)Integer|MatMul(NBits|Bnb4))/;

async function readAttribute(attribute: Message, reading: Reading): Promise<[string, FileAttribute]> {
  const [tensor, graph] = [await attribute.child(ATTRIBUTE.t), await attribute.child(ATTRIBUTE.g)];
  const numbers = [
    ...attribute.floats(ATTRIBUTE.f),
    ...attribute.integers(ATTRIBUTE.i),
    ...attribute.floats(ATTRIBUTE.floats),
    ...attribute.integers(ATTRIBUTE.ints),
  ];
  return [
    attribute.text(ATTRIBUTE.name),
    {
      numbers,
      text: attribute.text(ATTRIBUTE.s),
      tensor: tensor && (await readConstant(tensor, reading.path, reading.files)),
      graph: graph && (await readGraph(graph, reading)),
    },
  ];
}

async function readNode(node: Message, reading: Reading): Promise<FileNode> {
  const [domain, op] = [node.text(NODE.domain), node.text(NODE.opType)];
  return {
    op: isStandard(domain) ? op : `${domain}.${op}`,
    name: node.text(NODE.name),
    inputs: node.texts(NODE.input),
    outputs: node.texts(NODE.output),
    attributes: new Map(await node.each(NODE.attribute, (attribute) => readAttribute(attribute, reading))),
  };
}

async function readPort(port: Message): Promise<Port> {
  const tensor = await (await port.child(VALUE_INFO.type))?.child(TYPE.tensorType);
  const sides = await (await tensor?.child(TENSOR_TYPE.shape))?.each(SHAPE.dim, (side) =>
    side.integer(DIMENSION.dimValue),
  );
  const shape = (sides ?? []).map((side) => (side > 0 ? side : undefined));
  if (countOf(shape.map((side) => side ?? 1)) === undefined) throw new Error("an input's or output's shape overflows");
  return { name: port.text(VALUE_INFO.name), type: tensor?.integer(TENSOR_TYPE.elemType) ?? 0, shape };
}

async function readPorts(graph: Message): Promise<Pick<FileGraph, 'inputs' | 'outputs'>> {
  // Older exporters list the weights among the inputs too.
  const weights = new Set(await graph.each(GRAPH.initializer, (tensor) => tensor.text(TENSOR.name)));
  const inputs = (await graph.each(GRAPH.input, readPort)).filter(({ name }) => !weights.has(name));
  return { inputs, outputs: await graph.each(GRAPH.output, readPort) };
}

/** The file's weights are rounded to integers, which leaves no gradient. The caller knows which file to use instead. */
export class QuantisedError extends Error {}

/** The depth of a graph that lies within `depth` others. */
function deeper(depth: number, path: string): number {
  const { maxNesting } = limits();
  if (depth < maxNesting) return depth + 1;
  throw new InputError(
    `${path}: its graphs nest more than ${maxNesting} deep. Export it again, or raise --max-nesting.`,
  );
}

async function readGraph(graph: Message, outer: Reading): Promise<FileGraph> {
  const reading = { ...outer, depth: deeper(outer.depth, outer.path) };
  const nodes = await graph.each(GRAPH.node, (node) => readNode(node, reading));
  const quantised = nodes.find(({ op }) => QUANTISED.test(op));
  if (quantised) throw new QuantisedError(quantised.op);
  const constants = new Map(
    await graph.each(
      GRAPH.initializer,
      async (tensor) => [tensor.text(TENSOR.name), await readConstant(tensor, reading.path, reading.files)] as const,
    ),
  );
  return { nodes, constants, ...(await readPorts(graph)) };
}

/** Hands `read` the file's ModelProto and its graph, and puts any fault of the file into one line. */
async function withOnnx<T>(path: string, read: (model: Message, graph: Message) => Promise<T>): Promise<T> {
  const file = await open(path).catch((error: unknown) => {
    throw fileError(error, path, 'ONNX file');
  });
  try {
    const model = await Message.read(file, { offset: 0, length: (await file.stat()).size });
    const graph = await model.child(MODEL.graph);
    if (!graph) throw new Error('it holds no graph');
    return await read(model, graph);
  } catch (error) {
    if ([InputError, EnvironmentError, QuantisedError].some((kind) => error instanceof kind)) throw error;
    if (error instanceof Error && error.name === 'AbortError') throw error;
    if (error instanceof Error && 'syscall' in error && codeOf(error)) throw fileError(error, path, 'ONNX file');
    throw new InputError(
      `${path}: not a whole ONNX file (${withoutBreaks(messageOf(error))}). Fetch, copy or export it again.`,
      { cause: error },
    );
  } finally {
    await file.close();
  }
}

/** The file's structure. Its weights stay on disk. */
export function readOnnx(path: string, locate: Locate): Promise<OnnxFile> {
  return withOnnx(path, async (model, graph) => {
    const opsets = await model.each(MODEL.opsetImport, (entry) =>
      isStandard(entry.text(OPERATOR_SET.domain)) ? [entry.integer(OPERATOR_SET.version)] : [],
    );
    const [opset] = opsets.flat();
    if (opset === undefined) throw new Error('it names no opset');
    if (opset < OLDEST_OPSET) {
      throw new InputError(`${path}: its opset, ${opset}, is too old. Export it again with opset 14 or later.`);
    }
    const files = new ExternalFiles(path, locate);
    const read = await readGraph(graph, { path, files, depth: 0 });
    files.checkApart();
    return { path, opset, ...read };
  });
}

/** Protobuf's limit on one message. */
export const LARGEST_MODEL = 2 ** 31 - 1;

/** The messages that are a tensor, or may have one under them. */
const HOLDS_TENSORS = new Set(['TrainingInfo', 'Function', 'Graph', 'Node', 'Attribute', 'SparseTensor', 'Tensor']);

/** New bytes, or a stretch of a file, which is read only into its final place. */
type Piece = Uint8Array | FileSpan;

const lengthOf = (pieces: readonly Piece[]): number => sum(pieces.map(({ length }) => length));

function framed({ id }: Field, pieces: readonly Piece[]): Piece[] {
  const head = protobuf.Writer.create().uint32((id << 3) | 2);
  return [head.uint32(lengthOf(pieces)).finish(), ...pieces];
}

/** Lays a message of the named `type` out again, with each tensor's data inside it. */
async function inlined(message: Message, type: string, outer: Reading): Promise<Piece[]> {
  const { path, files } = outer;
  const copyWithout = (omitted: readonly Field[]): Piece[] =>
    message.without(omitted).map((span) => ({ ...span, path }));
  if (type === 'Tensor') {
    const data = await checkTensor(message, path, files);
    const rest = copyWithout([TENSOR.externalData, TENSOR.dataLocation]);
    return data ? [...rest, ...framed(TENSOR.rawData, [data])] : rest;
  }
  const reading = type === 'Graph' ? { ...outer, depth: deeper(outer.depth, path) } : outer;
  const nested = Object.values(MESSAGES[type] ?? {}).filter((field) => HOLDS_TENSORS.has(field.type));
  const parts = [copyWithout(nested)];
  for (const field of nested) {
    const children = await message.each(field, async (child) =>
      framed(field, await inlined(child, field.type, reading)),
    );
    parts.push(children.flat());
  }
  return parts.flat();
}

async function joined(pieces: readonly Piece[]): Promise<Uint8Array> {
  const [bytes, files] = [Buffer.allocUnsafe(lengthOf(pieces)), new Map<string, FileHandle>()];
  let filled = 0;
  try {
    for (const piece of pieces) {
      if (piece instanceof Uint8Array) bytes.set(piece, filled);
      else {
        const file = files.get(piece.path) ?? (await open(piece.path));
        files.set(piece.path, file);
        const { bytesRead } = await file.read(bytes, filled, piece.length, piece.offset);
        if (bytesRead < piece.length) throw new Error('it ends before its content does');
      }
      filled += piece.length;
    }
  } finally {
    for (const file of files.values()) await file.close();
  }
  return bytes;
}

export interface WholeOnnx extends Pick<FileGraph, 'inputs' | 'outputs'> {
  /** The model with all its weights inside it. */
  readonly bytes: Uint8Array;
  /** What it was read from: the model's file, and then those of its weights, by name. */
  readonly files: readonly string[];
}

/** The model as one message, so that ONNX Runtime opens no file itself. `what` names the model in an error. */
export function readWholeOnnx(path: string, locate: Locate, what: string): Promise<WholeOnnx> {
  return withOnnx(path, async (model, graph) => {
    const files = new ExternalFiles(path, locate);
    const pieces = await inlined(model, 'Model', { path, files, depth: 0 });
    files.checkApart();
    if (lengthOf(pieces) > LARGEST_MODEL) {
      throw new InputError(`${path}: with its weights, the ${what} is over 2 GB. Export the ${what} alone.`);
    }
    return { bytes: await joined(pieces), files: [path, ...files.paths], ...(await readPorts(graph)) };
  });
}
