import { at } from '../base/arrays.js';
import { addon, DATA_TYPES } from './addon.js';
import { Tensor } from './tensor.js';

/** A float32 matrix whose values are not set. A large one takes memory only as it is written. */
export function emptyRows(rows: number, width: number): Tensor {
  return new Tensor(addon().allocate(DATA_TYPES.float32, [rows, width]));
}

/** Overwrites a float32 matrix from `row` on. No run may be reading it. */
export function writeRows(matrix: Tensor, row: number, values: Float32Array): void {
  const bytes = new Uint8Array(values.buffer, values.byteOffset, values.byteLength);
  addon().write(matrix.handle, row * at(matrix.shape, 1) * values.BYTES_PER_ELEMENT, bytes);
}
