import { at, range } from '../dist/base/arrays.js';

/**
 * Gives the next `count` vectors at each call. Like real embeddings, they share a direction, and each mixes a few of
 * many topics, with noise.
 */
export function synthetic(dimensions: number): (count: number) => Float32Array {
  const state = Uint32Array.of(1);
  const uniform = (): number => {
    state[0] = Math.imul(state[0] ?? 0, 1664525) + 1013904223;
    return state[0] / 2 ** 32;
  };
  const direction = (): Float32Array => Float32Array.from({ length: dimensions }, () => uniform() - 0.5);
  const [shared, topics] = [direction(), range(500).map(direction)];
  const topic = (): Float32Array => at(topics, Math.floor(uniform() * topics.length));
  return (count) => {
    const values = new Float32Array(count * dimensions);
    for (let start = 0; start < values.length; start += dimensions) {
      const [a, b, c] = [topic(), topic(), topic()];
      for (let i = 0; i < dimensions; i++) {
        values[start + i] = (shared[i] ?? 0) + (a[i] ?? 0) + 0.8 * (b[i] ?? 0) + 0.6 * (c[i] ?? 0) + uniform() - 0.5;
      }
    }
    return values;
  };
}
