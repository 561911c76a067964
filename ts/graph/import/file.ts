/** Reads the structure of an ONNX file. The field numbers are those of onnx.proto. */
import { open } from 'node:fs/promises';
import { codeOf, EnvironmentError, fileError, InputError, messageOf } from '../../base/errors.js';
import { limits } from '../../base/limits.js';
import { countOf } from '../../store/claims.js';
import { ExternalFiles, type Locate } from './external.js';
import { type Constant, readConstant } from './tensors.js';
import { Message } from './wire.js';

export interface FileAttribute {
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
  const [tensor, graph] = [await attribute.child(5), await attribute.child(6)];
  const numbers = [...attribute.floats(2), ...attribute.integers(3), ...attribute.floats(7), ...attribute.integers(8)];
  return [
    attribute.text(1),
    {
      numbers,
      text: attribute.text(4),
      tensor: tensor && (await readConstant(tensor, reading.path, reading.files)),
      graph: graph && (await readGraph(graph, reading)),
    },
  ];
}

async function readNode(node: Message, reading: Reading): Promise<FileNode> {
  return {
    op: isStandard(node.text(7)) ? node.text(4) : `${node.text(7)}.${node.text(4)}`,
    name: node.text(3),
    inputs: node.texts(1),
    outputs: node.texts(2),
    attributes: new Map(await node.each(5, (attribute) => readAttribute(attribute, reading))),
  };
}

async function readPort(port: Message): Promise<Port> {
  const tensor = await (await port.child(2))?.child(1);
  const shape = await (await tensor?.child(2))?.each(1, (side) => (side.integer(1) > 0 ? side.integer(1) : undefined));
  if (countOf(shape?.map((side) => side ?? 1) ?? []) === undefined)
    throw new Error("an input's or output's shape overflows");
  return { name: port.text(1), type: tensor?.integer(1) ?? 0, shape: shape ?? [] };
}

export async function readPorts(graph: Message): Promise<Pick<FileGraph, 'inputs' | 'outputs'>> {
  // Older exporters list the weights among the inputs too.
  const weights = new Set(await graph.each(5, (tensor) => tensor.text(8)));
  const inputs = (await graph.each(11, readPort)).filter(({ name }) => !weights.has(name));
  return { inputs, outputs: await graph.each(12, readPort) };
}

/** The file's weights are rounded to integers, which leaves no gradient. The caller knows which file to use instead. */
export class QuantisedError extends Error {}

/** The depth of a graph that lies within `depth` others. */
export function deeper(depth: number, path: string): number {
  const { maxNesting } = limits();
  if (depth < maxNesting) return depth + 1;
  throw new InputError(
    `${path}: its graphs nest more than ${maxNesting} deep. Export it again, or raise --max-nesting.`,
  );
}

async function readGraph(graph: Message, outer: Reading): Promise<FileGraph> {
  const reading = { ...outer, depth: deeper(outer.depth, outer.path) };
  const nodes = await graph.each(1, (node) => readNode(node, reading));
  const quantised = nodes.find(({ op }) => QUANTISED.test(op));
  if (quantised) throw new QuantisedError(quantised.op);
  const constants = new Map(
    await graph.each(
      5,
      async (tensor) => [tensor.text(8), await readConstant(tensor, reading.path, reading.files)] as const,
    ),
  );
  return { nodes, constants, ...(await readPorts(graph)) };
}

/** Names come from the file, and a message is one line. */
export const oneLine = (text: string): string => text.replace(/[\p{Cc}\s]+/gu, ' ');

/** Hands `read` the file's ModelProto and its graph, and puts any fault of the file into one line. */
export async function withOnnx<T>(path: string, read: (model: Message, graph: Message) => Promise<T>): Promise<T> {
  const file = await open(path).catch((error: unknown) => {
    throw fileError(error, path, 'ONNX file');
  });
  try {
    const model = await Message.read(file, { offset: 0, length: (await file.stat()).size });
    const graph = await model.child(7);
    if (!graph) throw new Error('it holds no graph');
    return await read(model, graph);
  } catch (error) {
    if ([InputError, EnvironmentError, QuantisedError].some((kind) => error instanceof kind)) throw error;
    if (error instanceof Error && error.name === 'AbortError') throw error;
    if (error instanceof Error && 'syscall' in error && codeOf(error)) throw fileError(error, path, 'ONNX file');
    throw new InputError(
      `${path}: not a whole ONNX file (${oneLine(messageOf(error))}). Fetch, copy or export it again.`,
      { cause: error },
    );
  } finally {
    await file.close();
  }
}

export function readOnnx(path: string, locate: Locate): Promise<OnnxFile> {
  return withOnnx(path, async (model, graph) => {
    const opsets = await model.each(8, (entry) => (isStandard(entry.text(1)) ? [entry.integer(2)] : []));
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
