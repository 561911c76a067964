/** Arithmetic on a few embeddings. Anything over a whole index is native. */

export type Vector = Float32Array;

export function dot(a: Vector, b: Vector): number {
  let total = 0;
  for (let i = 0; i < a.length; i++) total += (a[i] ?? 0) * (b[i] ?? 0);
  return total;
}

export function norm(a: Vector): number {
  return Math.sqrt(dot(a, a));
}

/** The sum of each vector times its weight. */
export function combine(terms: readonly (readonly [weight: number, vector: Vector])[]): Vector {
  const total = new Float64Array(terms[0]?.[1].length ?? 0);
  for (const [weight, vector] of terms) {
    for (let i = 0; i < total.length; i++) total[i] = (total[i] ?? 0) + weight * (vector[i] ?? 0);
  }
  return new Float32Array(total);
}

export function unit(a: Vector): Vector {
  return combine([[1 / norm(a), a]]);
}

export function cosine(a: Vector, b: Vector): number {
  return dot(a, b) / (norm(a) * norm(b));
}

/** Carries a gradient at `unit(a)` back to `a`. */
export function throughUnit(a: Vector, gradient: Vector): Vector {
  const length = norm(a);
  return combine([
    [1 / length, gradient],
    [-dot(a, gradient) / length ** 3, a],
  ]);
}

/** Whether it has a direction. */
export function isUsable(a: Vector): boolean {
  const length = norm(a);
  return Number.isFinite(length) && length > 0;
}
