/** Writes a graph as an ONNX model. */
import protobuf from 'protobufjs/light.js';
import { at } from '../../base/arrays.js';
import type { StoredWeight } from '../../native/session.js';
import { FUSED_DOMAIN } from '../fuse.js';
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
} from '../graph.js';
import { ATTRIBUTE_TYPES, MESSAGES } from './schema.js';

const IR_VERSION = 9;
const OPSET = 20;

/** As in onnx.proto, the syntax is proto2, which writes a field that is set to zero. */
const ModelProto = protobuf.Root.fromJSON({
  nested: Object.fromEntries(Object.entries(MESSAGES).map(([name, fields]) => [name, { edition: 'proto2', fields }])),
}).lookupType('Model');

function attributeProto(name: string, value: Attribute): object {
  if (typeof value === 'number') return { name, i: value, type: ATTRIBUTE_TYPES.int };
  if ('float' in value) return { name, f: value.float, type: ATTRIBUTE_TYPES.float };
  if ('text' in value) return { name, s: value.text, type: ATTRIBUTE_TYPES.string };
  return { name, ints: value, type: ATTRIBUTE_TYPES.ints };
}

function valueInfoProto(name: string, value: Value): object {
  // A packed matrix is bytes, whose number depends on the instruction set.
  const packed = value.stored?.packed ?? value.derived?.packing;
  const dim = packed ? [{}] : value.shape.map((dimValue) => ({ dimValue }));
  return { name, type: { tensorType: { elemType: VALUE_TYPES[value.type], shape: { dim } } } };
}

function tensorProto(name: string, { shape, type, literal = [] }: Value): object {
  if (type === 'float16') throw new TypeError('A float16 constant is a cast of a float32 one.');
  const arrays = { float32: Float32Array, int32: Int32Array, uint8: Uint8Array, bool: Uint8Array };
  const data = type === 'int64' ? BigInt64Array.from(literal, BigInt) : new arrays[type](literal);
  return { name, dims: shape, dataType: VALUE_TYPES[type], rawData: new Uint8Array(data.buffer) };
}

interface Model {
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
  const nodeProto = (node: Node): object => ({
    input: node.inputs.map((value) => (value ? nameOf(value) : '')),
    output: node.outputs
      .filter((_, index, all) => index === 0 || all.slice(index).some((value) => read.has(value)))
      .map(nameOf),
    opType: node.op,
    attribute: Object.entries(node.attributes).map(([name, value]) => attributeProto(name, value)),
    domain: node.domain ?? '',
  });
  const graph = {
    name: 'ragproof',
    node: nodes.map(nodeProto),
    initializer: [...read].filter((value) => value.literal).map((value) => tensorProto(nameOf(value), value)),
    input: [...source.inputs, ...storedValues, ...derivedValues].map((value) => valueInfoProto(nameOf(value), value)),
    output: outputs.map((value) => valueInfoProto(nameOf(value), value)),
  };
  const opsetImport = [
    { domain: '', version: OPSET },
    { domain: FUSED_DOMAIN, version: 1 },
  ];
  return {
    bytes: ModelProto.encode({ irVersion: IR_VERSION, graph, opsetImport }).finish(),
    weights: storedValues.flatMap((value) => value.stored ?? []),
    derived: derivedValues.flatMap((value) => value.derived ?? []),
  };
}
