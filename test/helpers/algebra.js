/** Plain double-precision vector arithmetic, to check the project's own against. */
export const dot = (a, b) => a.reduce((total, value, index) => total + value * b[index], 0);
export const unit = (a) => Array.from(a, (value) => value / Math.hypot(...a));
export const cosine = (a, b) => dot(unit(a), unit(b));
export const plus = (a, b, weight = 1) => Array.from(a, (value, index) => value + weight * b[index]);
export const mean = (values) => values.reduce((total, value) => total + value, 0) / values.length;

export function assertClose(t, actual, expected, tolerance = 1e-5) {
  const [got, wanted] = [actual, expected].map((value) => (typeof value === 'number' ? [value] : [...value]));
  const close = got.length === wanted.length && got.every((value, at) => Math.abs(value - wanted[at]) <= tolerance);
  t.true(close, `expected ${wanted}, got ${got}`);
}
