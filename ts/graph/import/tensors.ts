/** An ONNX file's constants. Weights stay in their files, and only what shapes the graph is read. */
import { open } from 'node:fs/promises';
import { product, range } from '../../base/arrays.js';
import { fromBfloat16, fromFloat16 } from '../../base/half-floats.js';
import type { StoredRun } from '../../native/session.js';
import { countOf } from '../../store/claims.js';
import { literal, type Shape, stored, type Value } from '../graph.js';
import { type ExternalFiles, externalData } from './external.js';
import { type Message, readSpan, varints } from './wire.js';

/** A constant of the file. It has no value if its type is one that is not read, such as text. */
export interface Constant {
  readonly value: Value | undefined;
  readonly type: number;
}

interface NumberType {
  readonly bytes: number;
  readonly read: (data: Buffer, offset: number) => number;
  /** The field of TensorProto that holds the numbers when `raw_data` does not. */
  readonly field: number;
  readonly encoding?: StoredRun['encoding'];
}

const FIELDS = {
  dims: 1,
  type: 2,
  floats: 4,
  int32s: 5,
  int64s: 7,
  raw: 9,
  doubles: 10,
} as const;

/** By their numbers in onnx.proto. */
const TYPES: Readonly<Record<number, NumberType>> = {
  1: { bytes: 4, field: FIELDS.floats, read: (data, at) => data.readFloatLE(at), encoding: 'float32' },
  2: { bytes: 1, field: FIELDS.int32s, read: (data, at) => data.readUInt8(at) },
  3: { bytes: 1, field: FIELDS.int32s, read: (data, at) => data.readInt8(at) },
  5: { bytes: 2, field: FIELDS.int32s, read: (data, at) => data.readInt16LE(at) },
  6: { bytes: 4, field: FIELDS.int32s, read: (data, at) => data.readInt32LE(at) },
  7: { bytes: 8, field: FIELDS.int64s, read: (data, at) => Number(data.readBigInt64LE(at)) },
  9: { bytes: 1, field: FIELDS.int32s, read: (data, at) => data.readUInt8(at) },
  10: { bytes: 2, field: FIELDS.int32s, read: (data, at) => fromFloat16(data.readUInt16LE(at)), encoding: 'float16' },
  11: { bytes: 8, field: FIELDS.doubles, read: (data, at) => data.readDoubleLE(at) },
  16: {
    bytes: 2,
    field: FIELDS.int32s,
    read: (data, at) => fromBfloat16(data.readUInt16LE(at)),
    encoding: 'bfloat16',
  },
};

export const BOOL = 9;
export const isFloatType = (type: number): boolean => [1, 10, 11, 16].includes(type);

/** Floats this few are factors and limits, which patterns and shapes depend on. */
const FEW = 8;
/** The most numbers that are ever held in JavaScript for one constant. */
export const MOST_LITERAL = 1 << 20;
/** The longest text whose mask is looked for among the weights. */
const LONGEST_MASK = 256;
/** Added to a score, this or less leaves no weight after the softmax. */
export const MASKED = -1e4;

const mayBeMask = (shape: Shape): boolean =>
  shape.length >= 2 && shape.at(-1) === shape.at(-2) && product(shape) <= LONGEST_MASK ** 2;

const LONGEST_VARINT = 10;

export const misfit = (): Error => new Error("a tensor's size does not fit its shape");

async function readAt(path: string, offset: number, length: number): Promise<Buffer> {
  const file = await open(path);
  return readSpan(file, { offset, length }).finally(() => file.close());
}

/** Where the numbers lie one after another, if they do. */
async function placeOf(
  tensor: Message,
  type: NumberType,
  path: string,
  files: ExternalFiles,
  length: number,
): Promise<{ path: string; offset: number } | undefined> {
  const external = await externalData(tensor);
  if (external) {
    if ((external.length ?? length) !== length) throw misfit();
    return await files.claim(external, length);
  }
  const [span, ...more] = [
    ...tensor.spans(FIELDS.raw),
    ...(type.field === FIELDS.floats ? tensor.spans(type.field) : []),
  ];
  if (!span || more.length > 0) return undefined;
  if (span.length !== length) throw misfit();
  return { path, offset: span.offset };
}

/** The numbers of a tensor that lists them in its type's own field. */
async function listedNumbers(tensor: Message, type: NumberType): Promise<number[]> {
  const data = await tensor.bytes(type.field);
  if (type.field === FIELDS.floats || type.field === FIELDS.doubles) return decode(data, type);
  // Half-precision numbers are listed as their bits.
  return type.encoding ? decode(Buffer.from(Uint16Array.from(varints(data)).buffer), type) : varints(data);
}

function decode(data: Buffer, { bytes, read }: NumberType): number[] {
  return range(data.length / bytes).map((index) => read(data, index * bytes));
}

function shapeOf(tensor: Message): Shape {
  const shape = tensor.integers(FIELDS.dims);
  if (countOf(shape) === undefined) throw new Error("a tensor's shape is negative or overflows");
  return shape;
}

interface Layout {
  readonly shape: Shape;
  readonly count: number;
  readonly place: { path: string; offset: number } | undefined;
}

/** Holds a tensor's shape against the bytes that it has. */
async function layoutOf(tensor: Message, type: NumberType, path: string, files: ExternalFiles): Promise<Layout> {
  const shape = shapeOf(tensor);
  const count = product(shape);
  const place = await placeOf(tensor, type, path, files, count * type.bytes);
  const listed = tensor.lengthOf(type.field);
  if (!place && (listed < count || listed > LONGEST_VARINT * count)) throw misfit();
  return { shape, count, place };
}

/** What a tensor's shape and type come to. Undefined for a type that is not read. */
export function byteLength(tensor: Message): number | undefined {
  const type = TYPES[tensor.integer(FIELDS.type)];
  return type && product(shapeOf(tensor)) * type.bytes;
}

/** For a tensor that is handed on unread. */
export async function checkTensor(tensor: Message, path: string, files: ExternalFiles): Promise<void> {
  const type = TYPES[tensor.integer(FIELDS.type)];
  if (type) await layoutOf(tensor, type, path, files);
}

async function readValue(
  tensor: Message,
  type: NumberType,
  path: string,
  files: ExternalFiles,
): Promise<Value | undefined> {
  const { shape, count, place } = await layoutOf(tensor, type, path, files);
  const weight =
    place && type.encoding && count > FEW && stored({ shape, runs: [{ ...place, count, encoding: type.encoding }] });
  if (weight && !mayBeMask(shape)) return weight;
  if (count > MOST_LITERAL) return undefined;
  const held = place?.path === path ? tensor.spans(FIELDS.raw)[0]?.bytes : undefined;
  const values = place
    ? decode(held ?? (await readAt(place.path, place.offset, count * type.bytes)), type)
    : await listedNumbers(tensor, type);
  if (values.length !== count) throw misfit();
  return weight && !values.every((value) => value === 0 || value <= MASKED) ? weight : literal(values, shape);
}

export async function readConstant(tensor: Message, path: string, files: ExternalFiles): Promise<Constant> {
  const type = tensor.integer(FIELDS.type);
  const numbers = TYPES[type];
  return { type, value: numbers && (await readValue(tensor, numbers, path, files)) };
}
