/**
 * An ONNX file's constants, which lie in it or, as PyTorch's exporter has it by default, in a file beside it. Weights
 * stay in their files, and only what shapes the graph is read.
 */
import { open, realpath } from 'node:fs/promises';
import { dirname, join, posix, sep } from 'node:path';
import { product, range } from '../../base/arrays.js';
import { InputError } from '../../base/errors.js';
import { fromBfloat16, fromFloat16 } from '../../base/half-floats.js';
import type { StoredRun } from '../../native/session.js';
import { countOf, excerptOf, firstOverlap, type Stretch } from '../../store/claims.js';
import { literal, type Shape, stored, type Value } from '../graph.js';
import { ENTRY, EXTERNAL, type Field, TENSOR } from './schema.js';
import { type FileSpan, type Message, readSpan, varints, withoutBreaks } from './wire.js';

interface ExternalData {
  /** As the file spells it. */
  readonly location: string;
  readonly offset: number;
  /** Absent where the file does not say. */
  readonly length: number | undefined;
}

/** Where a tensor's numbers lie, if not in the model's own file. */
async function externalData(tensor: Message): Promise<ExternalData | undefined> {
  if (tensor.integer(TENSOR.dataLocation) !== EXTERNAL) return undefined;
  const entries = new Map(
    await tensor.each(TENSOR.externalData, (pair) => [pair.text(ENTRY.key), pair.text(ENTRY.value)] as const),
  );
  const [offset = 0, length] = ['offset', 'length'].map((key) => {
    const count = entries.has(key) ? Number(entries.get(key)) : undefined;
    if (count === undefined || (Number.isSafeInteger(count) && count >= 0)) return count;
    throw new Error(`a tensor's ${key} is not a count of bytes`);
  });
  return { location: entries.get('location') ?? '', offset, length };
}

/** The location as a path within the model's folder. No other is read, since the model may be a stranger's. */
export function withinFolder(location: string, model: string): string {
  const relative = posix.normalize(location.replaceAll('\\', '/'));
  const strays = relative.split('/').some((part) => ['', '.', '..'].includes(part));
  if (!strays && !/^[a-z]:|\p{Cc}/iu.test(relative)) return relative;
  throw new InputError(
    `${model} keeps its weights at ${JSON.stringify(excerptOf(location))}, which is outside its folder. Save it again with the external data beside it.`,
  );
}

/** A blob of the Hugging Face cache: one model's own, or one that several share. The group is the cache. */
const HUB_BLOB = /^(.*[\\/])(?:models--[^\\/]+[\\/]blobs|blobs[\\/][\da-f]{2})[\\/][\da-f]{40,64}$/;

/** A link may lead within the model's folder or, from a model in the hub's cache, to that cache's blobs. */
async function checkLinks(path: string, location: string, model: string): Promise<void> {
  const [real, folder, realModel] = await Promise.all([realpath(path), realpath(dirname(model)), realpath(model)]);
  if (real.startsWith(join(folder, sep))) return;
  const cache = HUB_BLOB.exec(real)?.[1];
  if (cache && (folder.startsWith(`${cache}models--`) || HUB_BLOB.exec(realModel)?.[1] === cache)) return;
  throw new InputError(
    `${model} keeps its weights at ${JSON.stringify(excerptOf(location))}, a link that leads outside its folder. Put the file itself there.`,
  );
}

/** Finds external data, given its location as the file spells it. */
export type Locate = (location: string) => Promise<{ readonly path: string; readonly size: number }>;

/** Tied weights name the same bytes a few times. Far more would let a small file fill the memory. */
const mostClaimed = (size: number): number => 8 * size + 2 ** 20;

/** The files that one model's tensors point into. */
export class ExternalFiles {
  readonly #found = new Map<string, Awaited<ReturnType<Locate>>>();
  /** By path, and then by place and length, since tied weights may name the very same bytes. */
  readonly #claims = new Map<string, Map<string, Stretch>>();
  readonly #claimed = new Map<string, number>();

  constructor(
    private readonly model: string,
    private readonly locate: Locate,
  ) {}

  get paths(): string[] {
    return [...this.#claims.keys()].sort();
  }

  async find(location: string): ReturnType<Locate> {
    const known = this.#found.get(location);
    if (known) return known;
    const file = await this.locate(location);
    await checkLinks(file.path, location, this.model);
    this.#found.set(location, file);
    return file;
  }

  /** Where a tensor's `length` bytes lie. */
  async claim({ location, offset }: ExternalData, length: number): Promise<{ path: string; offset: number }> {
    const { path, size } = await this.find(location);
    if (offset + length > size) throw new Error(`its external data, ${excerptOf(location)}, is cut short`);
    const claimed = (this.#claimed.get(path) ?? 0) + length;
    if (claimed > mostClaimed(size)) throw new Error(`its tensors overlap many times in ${excerptOf(location)}`);
    this.#claimed.set(path, claimed);
    const claims = this.#claims.get(path) ?? new Map<string, Stretch>();
    this.#claims.set(path, claims.set(`${offset}+${length}`, { offset, length }));
    return { path, offset };
  }

  /** For when every tensor has made its claim. */
  checkApart(): void {
    for (const claims of this.#claims.values()) {
      const shared = firstOverlap([...claims.values()]);
      if (shared) throw new Error(`two tensors overlap at byte ${shared[1].offset} of its external data`);
    }
  }
}

/** A constant of the file. It has no value if its type is one that is not read, such as text. */
export interface Constant {
  readonly value: Value | undefined;
  readonly type: number;
}

interface NumberType {
  readonly bytes: number;
  readonly read: (data: Buffer, offset: number) => number;
  /** The field of TensorProto that holds the numbers when `raw_data` does not. */
  readonly field: Field;
  readonly encoding?: StoredRun['encoding'];
}

/** By their numbers in onnx.proto. */
const TYPES: Readonly<Record<number, NumberType>> = {
  1: { bytes: 4, field: TENSOR.floatData, read: (data, at) => data.readFloatLE(at), encoding: 'float32' },
  2: { bytes: 1, field: TENSOR.int32Data, read: (data, at) => data.readUInt8(at) },
  3: { bytes: 1, field: TENSOR.int32Data, read: (data, at) => data.readInt8(at) },
  5: { bytes: 2, field: TENSOR.int32Data, read: (data, at) => data.readInt16LE(at) },
  6: { bytes: 4, field: TENSOR.int32Data, read: (data, at) => data.readInt32LE(at) },
  7: { bytes: 8, field: TENSOR.int64Data, read: (data, at) => Number(data.readBigInt64LE(at)) },
  9: { bytes: 1, field: TENSOR.int32Data, read: (data, at) => data.readUInt8(at) },
  10: {
    bytes: 2,
    field: TENSOR.int32Data,
    read: (data, at) => fromFloat16(data.readUInt16LE(at)),
    encoding: 'float16',
  },
  11: { bytes: 8, field: TENSOR.doubleData, read: (data, at) => data.readDoubleLE(at) },
  16: {
    bytes: 2,
    field: TENSOR.int32Data,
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

const misfit = (): Error => new Error("a tensor's size does not fit its shape");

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
    ...tensor.spans(TENSOR.rawData),
    ...(type.field === TENSOR.floatData ? tensor.spans(type.field) : []),
  ];
  if (!span || more.length > 0) return undefined;
  if (span.length !== length) throw misfit();
  return { path, offset: span.offset };
}

/** The numbers of a tensor that lists them in its type's own field. */
async function listedNumbers(tensor: Message, type: NumberType): Promise<number[]> {
  const data = await tensor.bytes(type.field);
  if (type.field === TENSOR.floatData || type.field === TENSOR.doubleData) return decode(data, type);
  // Half-precision numbers are listed as their bits.
  return type.encoding ? decode(Buffer.from(Uint16Array.from(varints(data)).buffer), type) : varints(data);
}

function decode(data: Buffer, { bytes, read }: NumberType): number[] {
  return range(data.length / bytes).map((index) => read(data, index * bytes));
}

function shapeOf(tensor: Message): Shape {
  const shape = tensor.integers(TENSOR.dims);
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

/** Checks a tensor that is handed on unread. Gives where its numbers lie, if that is in another file. */
export async function checkTensor(tensor: Message, path: string, files: ExternalFiles): Promise<FileSpan | undefined> {
  const [type, external] = [TYPES[tensor.integer(TENSOR.dataType)], await externalData(tensor)];
  if (!external) {
    if (type) await layoutOf(tensor, type, path, files);
    return undefined;
  }
  const file = await files.find(external.location);
  const needed = type && product(shapeOf(tensor)) * type.bytes;
  // With no length given, the shape says it, or else the file's end.
  const { offset, length = needed ?? Math.max(0, file.size - offset) } = external;
  if (offset + length > file.size) {
    const name = withoutBreaks(tensor.text(TENSOR.name));
    throw new InputError(`${file.path}: the file ends before ${name} does. Export or copy it again.`);
  }
  if (length !== (needed ?? length)) throw misfit();
  return { ...(await files.claim(external, length)), length };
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
  const held = place?.path === path ? tensor.spans(TENSOR.rawData)[0]?.bytes : undefined;
  const values = place
    ? decode(held ?? (await readAt(place.path, place.offset, count * type.bytes)), type)
    : await listedNumbers(tensor, type);
  if (values.length !== count) throw misfit();
  return weight && !values.every((value) => value === 0 || value <= MASKED) ? weight : literal(values, shape);
}

export async function readConstant(tensor: Message, path: string, files: ExternalFiles): Promise<Constant> {
  const type = tensor.integer(TENSOR.dataType);
  const numbers = TYPES[type];
  return { type, value: numbers && (await readValue(tensor, numbers, path, files)) };
}
