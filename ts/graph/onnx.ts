/** Writes a graph as an ONNX model. The field numbers are those of onnx.proto. */
import protobuf from 'protobufjs/minimal.js';
import { at } from '../base/arrays.js';
import type { StoredWeight } from '../native/session.js';
import { FUSED_DOMAIN } from './fuse.js';
import {
  type Attribute,
  apply,
  type Derived,
  type Graph,
  inputsOf,
  type Node,
  nodesOf,
  VALUE_TYPES,
  type Value,
} from './graph.js';

const IR_VERSION = 9;
const OPSET = 20;

type Field = (writer: protobuf.Writer) => unknown;

const integer =
  (id: number, value: number): Field =>
  (writer) =>
    writer.uint32(id << 3).int64(value);
const float =
  (id: number, value: number): Field =>
  (writer) =>
    writer.uint32((id << 3) | 5).float(value);
const text =
  (id: number, value: string): Field =>
  (writer) =>
    writer.uint32((id << 3) | 2).string(value);
const bytes =
  (id: number, value: ArrayBufferView): Field =>
  (writer) =>
    writer.uint32((id << 3) | 2).bytes(new Uint8Array(value.buffer));
const message =
  (id: number, fields: readonly Field[]): Field =>
  (writer) => {
    writer.uint32((id << 3) | 2).fork();
    for (const field of fields) field(writer);
    writer.ldelim();
  };

function attributeFields(name: string, value: Attribute): Field[] {
  if (typeof value === 'number') return [text(1, name), integer(3, value), integer(20, 2)];
  if ('float' in value) return [text(1, name), float(2, value.float), integer(20, 1)];
  if ('text' in value) return [text(1, name), text(4, value.text), integer(20, 3)];
  return [text(1, name), ...value.map((each) => integer(8, each)), integer(20, 7)];
}

function valueFields(name: string, value: Value): Field[] {
  // A packed matrix is bytes, whose number depends on the instruction set.
  const packed = value.stored?.packed ?? value.derived?.packing;
  const sides = packed ? [message(1, [])] : value.shape.map((side) => message(1, [integer(1, side)]));
  return [text(1, name), message(2, [message(1, [integer(1, VALUE_TYPES[value.type]), message(2, sides)])])];
}

function literalFields(name: string, { shape, type, literal = [] }: Value): Field[] {
  if (type === 'float16') throw new TypeError('A float16 constant is a cast of a float32 one.');
  const arrays = { float32: Float32Array, int32: Int32Array, uint8: Uint8Array, bool: Uint8Array };
  const data = type === 'int64' ? BigInt64Array.from(literal, BigInt) : new arrays[type](literal);
  return [...shape.map((side) => integer(1, side)), integer(2, VALUE_TYPES[type]), text(8, name), bytes(9, data)];
}

export interface Model {
  readonly bytes: Uint8Array;
  /** What must feed the inputs that follow the graph's own. Weights stay outside, so the 2 GB limit does not apply. */
  readonly weights: readonly StoredWeight[];
  /** What must feed the inputs after those. */
  readonly derived: readonly Derived[];
}

export function toOnnx(source: Graph): Model {
  // Each output needs a name of its own, which an input or a repeated value does not have.
  const outputs = source.outputs.map((value, index) =>
    value.node && source.outputs.indexOf(value) === index
      ? value
      : at(apply({ op: 'Identity', inputs: [value], attributes: {} }, [value.shape], [value.type]), 0),
  );
  const nodes = nodesOf({ inputs: source.inputs, outputs });
  const read = new Set([...nodes.flatMap(inputsOf), ...outputs]);
  const storedValues = [...read].filter((value) => value.stored);
  const derivedValues = [...read].filter((value) => value.derived);

  const names = new Map<Value, string>();
  const nameOf = (value: Value): string => {
    const name = names.get(value) ?? `v${names.size}`;
    names.set(value, name);
    return name;
  };
  const nodeFields = (node: Node): Field[] => [
    ...node.inputs.map((value) => text(1, value ? nameOf(value) : '')),
    ...node.outputs
      .filter((_, index, all) => index === 0 || all.slice(index).some((value) => read.has(value)))
      .map((value) => text(2, nameOf(value))),
    text(4, node.op),
    ...Object.entries(node.attributes).map(([name, value]) => message(5, attributeFields(name, value))),
    text(7, node.domain ?? ''),
  ];
  const graph = [
    ...nodes.map((node) => message(1, nodeFields(node))),
    text(2, 'ragproof'),
    ...[...read].filter((value) => value.literal).map((value) => message(5, literalFields(nameOf(value), value))),
    ...[...source.inputs, ...storedValues, ...derivedValues].map((value) =>
      message(11, valueFields(nameOf(value), value)),
    ),
    ...outputs.map((value) => message(12, valueFields(nameOf(value), value))),
  ];

  const writer = protobuf.Writer.create();
  const opsets = [message(8, [text(1, ''), integer(2, OPSET)]), message(8, [text(1, FUSED_DOMAIN), integer(2, 1)])];
  for (const field of [integer(1, IR_VERSION), message(7, graph), ...opsets]) field(writer);
  return {
    bytes: writer.finish(),
    weights: storedValues.flatMap((value) => value.stored ?? []),
    derived: derivedValues.flatMap((value) => value.derived ?? []),
  };
}
