/** A perturbation in safetensors. Unlike a model's weights, it is read whole and may be of any numeric type. */
import { InputError } from '../../base/errors.js';
import { parseSafetensorsHeader } from '../../models/safetensors.js';
import { ELEMENTS, type StoredArray } from './elements.js';

/** The name that XTransferBench gives an L∞ perturbation. */
const NAME = 'delta';

/** The format has no magic number, but its header is a JSON object after a length. */
export function isSafetensors(bytes: Buffer): boolean {
  return bytes.toString('latin1', 8, 9) === '{';
}

/** The tensor named `delta`, or else the only one. */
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
