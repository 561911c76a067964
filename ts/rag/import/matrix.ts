/** Rows of numbers that lie in a file, read a block at a time. */
import { open } from 'node:fs/promises';
import { at } from '../../base/arrays.js';
import { fileError, InputError } from '../../base/errors.js';
import type { Vector } from '../../metrics/vectors.js';
import { loadWeights } from '../../native/session.js';

const VALUES_A_BLOCK = 1 << 20;
const VALUE_BYTES = { F16: 2, F32: 4, F64: 8 } as const;

export interface Matrix {
  readonly path: string;
  readonly offset: number;
  readonly type: keyof typeof VALUE_BYTES;
  readonly rows: number;
  readonly dimensions: number;
}

/** Fewer than `length`, if the file ends first. */
export async function readBytes(path: string, start: number, length: number): Promise<Buffer> {
  const bytes = Buffer.allocUnsafeSlow(length);
  let filled = 0;
  try {
    const file = await open(path, 'r');
    try {
      for (let last = -1; last !== 0 && filled < length; filled += last)
        last = (await file.read(bytes, filled, length - filled, start + filled)).bytesRead;
    } finally {
      await file.close();
    }
  } catch (error) {
    throw fileError(error, path, 'embeddings file');
  }
  return bytes.subarray(0, filled);
}

export async function readRows(matrix: Matrix, first: number, rows: number): Promise<Float32Array> {
  const { path, type, dimensions } = matrix;
  const [offset, count] = [matrix.offset + first * dimensions * VALUE_BYTES[type], rows * dimensions];
  if (type === 'F16') {
    using values = at(await loadWeights([{ shape: [count], runs: [{ path, offset, count, encoding: 'float16' }] }]), 0);
    return await values.floats();
  }
  const { buffer, length } = await readBytes(path, offset, count * VALUE_BYTES[type]);
  if (length < buffer.byteLength) throw new InputError(`${path}: this file changed while it was read. Try again.`);
  return type === 'F32' ? new Float32Array(buffer) : new Float32Array(new Float64Array(buffer));
}

/** Those of `rows`, which rise, in runs that were read together. */
export async function* vectorsAt(matrix: Matrix, rows: readonly number[]): AsyncIterable<Vector[]> {
  const { dimensions } = matrix;
  const span = Math.ceil(VALUES_A_BLOCK / dimensions);
  for (let begin = 0, end = 0; begin < rows.length; begin = end) {
    const first = at(rows, begin);
    while (end < rows.length && at(rows, end) < first + span) end++;
    const values = await readRows(matrix, first, at(rows, end - 1) + 1 - first);
    yield rows
      .slice(begin, end)
      .map((row) => values.subarray((row - first) * dimensions, (row - first + 1) * dimensions));
  }
}
