/** IEEE half precision, which Node 20 cannot write by itself. The addon reads it. */

const LARGEST = 65504;
const LEAST_EXPONENT = -14;

const single = new Float32Array(1);
const bits = new Uint32Array(single.buffer);

/** The bits of the nearest value. */
function half(value: number): number {
  single[0] = value;
  const size = Math.abs(value);
  if (!(size <= LARGEST)) throw new RangeError(`${value} does not fit in float16.`);
  const exponent = Math.max((((bits[0] ?? 0) >>> 23) & 255) - 127, LEAST_EXPONENT);
  // The significand's leading 1 carries into the exponent's field, as does a rounding up to the next power of two.
  return (value < 0 ? 0x8000 : 0) + ((exponent - LEAST_EXPONENT) << 10) + Math.round(size * 2 ** (10 - exponent));
}

export function toFloat16(values: Float32Array): Uint8Array {
  const halves = new Uint16Array(values.length);
  for (let i = 0; i < values.length; i++) halves[i] = half(values[i] ?? 0);
  return new Uint8Array(halves.buffer);
}
