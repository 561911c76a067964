/** A perturbation in safetensors. Unlike a model's weights, it is read whole and may be of any numeric type. */
import { z } from 'zod';
import { product } from '../../base/arrays.js';
import { InputError } from '../../base/errors.js';
import { ELEMENTS, type StoredArray } from './elements.js';

/** The name that XTransferBench gives an L∞ perturbation. */
const NAME = 'delta';

const count = z.int().nonnegative();
const HEADER = z
  .object({ __metadata__: z.unknown().optional() })
  .catchall(z.object({ dtype: z.string(), shape: z.array(count), data_offsets: z.tuple([count, count]) }));

/** The format has no magic number, but its header is a JSON object after a length. */
export function isSafetensors(bytes: Buffer): boolean {
  return bytes.toString('latin1', 8, 9) === '{';
}

function parseHeader(text: string): z.infer<typeof HEADER> | undefined {
  try {
    return HEADER.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

/** The tensor named `delta`, or else the only one. */
export function parseSafetensors(bytes: Buffer, file: string): StoredArray {
  const damaged = (cause: string): InputError =>
    new InputError(`${file}: not a whole safetensors file (${cause}). Fetch or copy it again.`);
  const start = 8 + Number(bytes.readBigUInt64LE());
  if (start > bytes.length) throw damaged('its header is longer than the file');
  const header = parseHeader(bytes.toString('utf8', 8, start));
  if (!header) throw damaged('its header cannot be read');

  const { __metadata__, ...tensors } = header;
  if ('delta_param' in tensors) {
    throw new InputError(`${file}: this is one of X-Transfer's L2 perturbations. Use one with "linf" in its name.`);
  }
  const all = Object.values(tensors);
  const tensor = tensors[NAME] ?? (all.length === 1 ? all[0] : undefined);
  if (!tensor) {
    throw new InputError(`${file}: it holds ${all.length} tensors, none named "${NAME}". Save the perturbation alone.`);
  }
  const { dtype, shape, data_offsets: offsets } = tensor;
  const element = ELEMENTS.get(dtype);
  if (!element) throw new InputError(`${file}: the perturbation is stored as ${dtype}. Save it as float32.`);
  if (start + offsets[1] > bytes.length) throw damaged('it ends before its tensor does');
  const data = bytes.subarray(start + offsets[0], start + offsets[1]);
  if (data.length !== product(shape) * element.bytes) throw damaged(`its data does not fit the shape [${shape}]`);
  return { shape, element, data, littleEndian: true, fortran: false };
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
