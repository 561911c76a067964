import { uniformFloat64 } from 'pure-rand/distribution/uniformFloat64';
import { mersenne } from 'pure-rand/generator/mersenne';

/** Numbers spread evenly from `low` to `high`, which depend on the seed alone. */
export function randomFloats(length, seed, low = -1, high = 1) {
  const generator = mersenne(seed);
  return Float32Array.from({ length }, () => low + (high - low) * uniformFloat64(generator));
}

export const randomLevels = (length, seed) => Uint8Array.from(randomFloats(length, seed, 0, 256));

/** NaN if any value is. */
export const largest = (values) => values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);

/** The largest difference, as a share of the largest expected value. */
export function relativeError(actual, expected) {
  if (actual.length !== expected.length) throw new RangeError(`${actual.length} values, not ${expected.length}.`);
  return largest(Float64Array.from(expected, (value, i) => actual[i] - value)) / largest(expected);
}

export const bytesOf = (values) => Buffer.from(values.buffer, values.byteOffset, values.byteLength);
