/** What the array formats share: a description of the stored numbers, and their decoding. */
import { setImmediate } from 'node:timers/promises';
import { product } from '../../base/arrays.js';
import { fromBfloat16, fromFloat16 } from '../../base/half-floats.js';

export interface Element {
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
export const ELEMENTS: ReadonlyMap<string, Element> = new Map([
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
