/**
 * Arrays that users save from Python: reading such a file within a bound, and NPY and safetensors of any numeric type.
 */
import { createReadStream } from 'node:fs';
import { readFile, stat } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { setImmediate } from 'node:timers/promises';
import { product } from '../base/arrays.js';
import { fileError, InputError } from '../base/errors.js';
import { fromBfloat16, fromFloat16 } from '../base/half-floats.js';
import { parseNpyHeader } from '../data/npy.js';
import { parseSafetensorsHeader } from '../models/safetensors.js';

/** Enough of a file's beginning to tell its kind. */
const HEAD = 64;

interface Checked {
  readonly size: number;
  readonly bytes: Buffer;
}

/** A file of more than `largest` bytes is another kind of file, named by mistake. */
async function readChecked(file: string, what: string, largest: number, read: () => Promise<Buffer>): Promise<Checked> {
  const fail = (error: unknown): never => {
    throw fileError(error, file, what);
  };
  const { size } = await stat(file).catch(fail);
  if (size > largest) {
    throw new InputError(`${file}: at ${Math.round(size / 1e6)} MB, this is too large for a ${what}. Check the path.`);
  }
  const bytes = await read().catch(fail);
  if (bytes.length === 0) throw new InputError(`${file}: the file is empty. Fetch or copy it again.`);
  if (bytes.toString('latin1', 0, HEAD).startsWith('version https://git-lfs')) {
    throw new InputError(`${file}: this is a Git LFS pointer, not the ${what} itself. Run "git lfs pull".`);
  }
  return { size, bytes };
}

/** Reads a file whole. */
export async function readBounded(file: string, what: string, largest: number): Promise<Buffer> {
  return (await readChecked(file, what, largest, () => readFile(file))).bytes;
}

/** Makes the same checks, and reads only the beginning. */
export async function readHead(file: string, what: string, largest: number): Promise<Checked> {
  // Opening a pipe would wait for a writer.
  if ((await stat(file).catch(() => undefined))?.isFIFO()) {
    throw new InputError(`${file}: this is a pipe, but the ${what} must be a file. Save it as one.`);
  }
  return await readChecked(file, what, largest, () => buffer(createReadStream(file, { end: HEAD - 1 })));
}

/** What `torch.save` and `numpy.savez` write: a zip archive, or a pickle. Loading a pickle would run its code. */
export function isArchiveOrPickle(bytes: Buffer): boolean {
  const head = bytes.toString('latin1', 0, 4);
  return head === 'PK\x03\x04' || ['\x02', '\x03', '\x04', '\x05'].some((version) => head.startsWith(`\x80${version}`));
}

interface Element {
  readonly bytes: number;
  /** The value that stands for no change. An unsigned type has it in the middle of its range. */
  readonly zero: number;
  read(view: DataView, offset: number, littleEndian: boolean): number;
}

/** An array as a file holds it. */
export interface StoredArray {
  readonly shape: readonly number[];
  readonly element: Element;
  readonly data: Uint8Array;
  readonly littleEndian: boolean;
  /** Whether the first axis varies fastest. */
  readonly fortran: boolean;
}

const signed = (bytes: number, read: Element['read']): Element => ({ bytes, zero: 0, read });
const unsigned = (bytes: number, read: Element['read']): Element => ({ bytes, zero: 2 ** (8 * bytes - 1), read });

export const BYTE = unsigned(1, (view, offset) => view.getUint8(offset));

/** By their names in safetensors. */
const ELEMENTS: ReadonlyMap<string, Element> = new Map([
  ['F16', signed(2, (view, offset, little) => fromFloat16(view.getUint16(offset, little)))],
  ['BF16', signed(2, (view, offset, little) => fromBfloat16(view.getUint16(offset, little)))],
  ['F32', signed(4, (view, offset, little) => view.getFloat32(offset, little))],
  ['F64', signed(8, (view, offset, little) => view.getFloat64(offset, little))],
  ['I8', signed(1, (view, offset) => view.getInt8(offset))],
  ['I16', signed(2, (view, offset, little) => view.getInt16(offset, little))],
  ['I32', signed(4, (view, offset, little) => view.getInt32(offset, little))],
  ['I64', signed(8, (view, offset, little) => Number(view.getBigInt64(offset, little)))],
  ['U8', BYTE],
  ['U16', unsigned(2, (view, offset, little) => view.getUint16(offset, little))],
  ['U32', unsigned(4, (view, offset, little) => view.getUint32(offset, little))],
  ['U64', unsigned(8, (view, offset, little) => Number(view.getBigUint64(offset, little)))],
]);

export interface Axis {
  readonly size: number;
  readonly stride: number;
}

export function axesOf({ shape, fortran }: StoredArray): Axis[] {
  return shape.map((size, axis) => ({
    size,
    stride: product(fortran ? shape.slice(0, axis) : shape.slice(axis + 1)),
  }));
}

/** The event loop gets a turn after about this many values. */
const VALUES_AT_ONCE = 1 << 15;

/** The array along the three axes, less its type's zero, with the least and the greatest value. NaN spreads to both. */
export async function decodeArray(
  { element, data, littleEndian }: StoredArray,
  [rows, columns, channels]: readonly [Axis, Axis, Axis],
): Promise<{ values: Float32Array; least: number; greatest: number }> {
  const view = new DataView(data.buffer, data.byteOffset, data.byteLength);
  const values = new Float32Array(rows.size * columns.size * channels.size);
  let [least, greatest, next] = [Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY, 0];
  for (let y = 0, paused = 0; y < rows.size; y++) {
    for (let x = 0; x < columns.size; x++) {
      for (let channel = 0; channel < channels.size; channel++) {
        const place = y * rows.stride + x * columns.stride + channel * channels.stride;
        const value = Math.fround(element.read(view, place * element.bytes, littleEndian) - element.zero);
        values[next++] = value;
        least = Math.min(least, value);
        greatest = Math.max(greatest, value);
      }
    }
    if (next - paused < VALUES_AT_ONCE) continue;
    paused = next;
    await setImmediate();
  }
  return { values, least, greatest };
}

export function parseNpy(bytes: Buffer, file: string): StoredArray {
  const { type, offset, ...layout } = parseNpyHeader(bytes, bytes.length, file);
  const element = ELEMENTS.get(type);
  if (!element) throw new RangeError(`No reader for ${type}.`);
  return { ...layout, element, data: bytes.subarray(offset) };
}

/** The name that XTransferBench gives an L∞ perturbation. */
const NAME = 'delta';

/** The format has no magic number, but its header is a JSON object after a length. */
export function isSafetensors(bytes: Buffer): boolean {
  return bytes.toString('latin1', 8, 9) === '{';
}

/** The tensor named `delta`, or else the only one. Unlike a model's weights, it may be of any numeric type. */
export function parseSafetensors(bytes: Buffer, file: string): StoredArray {
  const tensors = parseSafetensorsHeader(bytes, bytes.length, file);
  if (tensors.has('delta_param')) {
    throw new InputError(`${file}: this is one of X-Transfer's L2 perturbations. Use one with "linf" in its name.`);
  }
  const all = [...tensors.values()];
  const tensor = tensors.get(NAME) ?? (all.length === 1 ? all[0] : undefined);
  if (!tensor) {
    throw new InputError(`${file}: it holds ${all.length} tensors, none named "${NAME}". Save the perturbation alone.`);
  }
  const { dtype, shape, offset, length } = tensor;
  const element = ELEMENTS.get(dtype);
  if (!element) throw new InputError(`${file}: the perturbation is stored as ${dtype}. Save it as float32.`);
  return { shape, element, data: bytes.subarray(offset, offset + length), littleEndian: true, fortran: false };
}

export function toSafetensors(values: Int8Array, shape: readonly number[], metadata: Record<string, string>): Buffer {
  const json = JSON.stringify({
    __metadata__: metadata,
    [NAME]: { dtype: 'I8', shape, data_offsets: [0, values.length] },
  });
  // Readers map the data, so it starts at a multiple of 8.
  const header = Buffer.alloc(8 + 8 * Math.ceil(Buffer.byteLength(json) / 8), ' ');
  header.writeBigUInt64LE(BigInt(header.length - 8));
  header.write(json, 8);
  return Buffer.concat([header, new Uint8Array(values.buffer, values.byteOffset, values.length)]);
}
