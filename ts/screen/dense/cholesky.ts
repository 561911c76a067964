/** Solving with a covariance matrix. It gives the event loop a turn now and then, as a thousand rows take a second. */
import { setImmediate } from 'node:timers/promises';

const ROWS_AT_ONCE = 4;

function dot(a: Float64Array, startA: number, b: Float64Array, startB: number, count: number): number {
  let total = 0;
  for (let i = 0; i < count; i++) total += (a[startA + i] ?? 0) * (b[startB + i] ?? 0);
  return total;
}

/** The lower triangle L for which L·Lᵀ is a positive definite matrix. */
export class Cholesky {
  private constructor(
    private readonly lower: Float64Array,
    private readonly size: number,
  ) {}

  static async of(matrix: Float64Array): Promise<Cholesky> {
    const size = Math.sqrt(matrix.length);
    const lower = new Float64Array(matrix.length);
    for (let row = 0; row < size; row++) {
      if (row % ROWS_AT_ONCE === 0) await setImmediate();
      for (let column = 0; column <= row; column++) {
        const rest = (matrix[row * size + column] ?? 0) - dot(lower, row * size, lower, column * size, column);
        if (row === column && !(rest > 0)) throw new RangeError('The matrix is not positive definite.');
        lower[row * size + column] = row === column ? Math.sqrt(rest) : rest / (lower[column * size + column] ?? 1);
      }
    }
    return new Cholesky(lower, size);
  }

  /** L⁻¹·vector. */
  #forward(vector: Float64Array): Float64Array {
    const { lower, size } = this;
    const result = new Float64Array(size);
    for (let row = 0; row < size; row++) {
      result[row] = ((vector[row] ?? 0) - dot(lower, row * size, result, 0, row)) / (lower[row * size + row] ?? 1);
    }
    return result;
  }

  /** matrix⁻¹·vector. */
  solve(vector: Float64Array): Float64Array {
    const { lower, size } = this;
    const result = this.#forward(vector);
    for (let row = size - 1; row >= 0; row--) {
      const value = (result[row] ?? 0) / (lower[row * size + row] ?? 1);
      result[row] = value;
      for (let i = 0; i < row; i++) result[i] = (result[i] ?? 0) - value * (lower[row * size + i] ?? 0);
    }
    return result;
  }

  /** L⁻ᵀ. Rows that have the matrix as their covariance have the identity once they are multiplied by it. */
  async whitening(): Promise<Float32Array> {
    const { size } = this;
    const result = new Float32Array(size * size);
    for (let row = 0; row < size; row++) {
      if (row % ROWS_AT_ONCE === 0) await setImmediate();
      result.set(this.#forward(new Float64Array(size).with(row, 1)), row * size);
    }
    return result;
  }
}
