/** Writes small ONNX files, as another program would. The field numbers are those of onnx.proto. */
import protobuf from 'protobufjs/minimal.js';
import { product } from '../../dist/base/arrays.js';
import { randomFloats } from './numbers.js';

const written = (write) => Buffer.from(write(protobuf.Writer.create()).finish());
const integer = (id, value) => written((writer) => writer.uint32(id << 3).int64(value));
const float = (id, value) => written((writer) => writer.uint32((id << 3) | 5).float(value));
const bytes = (id, value) => written((writer) => writer.uint32((id << 3) | 2).bytes(Buffer.from(value)));
const message = (id, ...fields) => bytes(id, Buffer.concat(fields.flat()));

export const [FLOAT, INT64, BOOL, FLOAT16] = [1, 7, 9, 10];

/** Tensors. One with `listed` keeps its numbers in its type's own field, and one with `external` in another file. */
export const floats = (values, shape = [values.length]) => ({ type: FLOAT, shape, values });
export const ints = (values, shape = [values.length]) => ({ type: INT64, shape, values });
export const random = (shape, low, high) => floats([...randomFloats(product(shape), shape.length, low, high)], shape);

function tensorFields(name, { type, shape, values, listed, external }) {
  const head = [...shape.map((side) => integer(1, side)), integer(2, type), bytes(8, name)];
  if (external) {
    const entries = Object.entries(external).map(([key, value]) => message(13, bytes(1, key), bytes(2, `${value}`)));
    return [...head, ...entries, integer(14, 1)];
  }
  if (listed)
    return [
      ...head,
      ...values.map((value) => (type === FLOAT ? float(4, value) : integer(type === INT64 ? 7 : 5, value))),
    ];
  const array =
    type === INT64 ? BigInt64Array.from(values, BigInt) : (type === BOOL ? Uint8Array : Float32Array).from(values);
  return [...head, bytes(9, array.buffer)];
}

/** A whole number is an integer, unless it is given as `{ float }`. */
function attributeFields(value) {
  if (typeof value === 'string') return [bytes(4, value), integer(20, 3)];
  if (Array.isArray(value)) return [...value.map((each) => integer(8, each)), integer(20, 7)];
  if (Number.isInteger(value)) return [integer(3, value), integer(20, 2)];
  if (value.shape) return [message(5, tensorFields('', value)), integer(20, 4)];
  if (value.nodes) return [message(6, graphFields(value)), integer(20, 5)];
  return [float(2, value.float ?? value), integer(20, 1)];
}

function portFields([name, { type = FLOAT, shape }]) {
  const sides = shape
    ? [
        message(
          2,
          shape.map((side) => message(1, side ? integer(1, side) : bytes(2, 'n'))),
        ),
      ]
    : [];
  return [bytes(1, name), message(2, message(1, integer(1, type), sides))];
}

/** A node is [operator, inputs, outputs, attributes]. An input that is a tensor becomes an initializer. */
function graphFields({ nodes, inputs = {}, outputs }) {
  const constants = [];
  const nameOf = (input) =>
    typeof input === 'string' ? input : (input.name ?? `${Object.keys(outputs)[0]}${constants.length}`);
  const named = (input) => {
    const name = nameOf(input);
    if (typeof input !== 'string') constants.push(message(5, tensorFields(name, input)));
    return bytes(1, name);
  };
  const nodeFields = ([op, from, to, attributes = {}]) => [
    ...from.map(named),
    ...[to].flat().map((name) => bytes(2, name)),
    bytes(4, op.split('.').at(-1)),
    ...Object.entries(attributes).map(([name, value]) => message(5, bytes(1, name), attributeFields(value))),
    bytes(7, op.split('.').slice(0, -1).join('.')),
  ];
  return [
    ...nodes.map((node) => message(1, nodeFields(node))),
    bytes(2, 'test'),
    ...constants,
    ...Object.entries(inputs).map((port) => message(11, portFields(port))),
    ...Object.entries(outputs).map((port) => message(12, portFields(port))),
  ];
}

export function onnxBytes({ opset = 20, ...graph }) {
  return Buffer.concat([integer(1, 10), message(7, graphFields(graph)), message(8, bytes(1, ''), integer(2, opset))]);
}
