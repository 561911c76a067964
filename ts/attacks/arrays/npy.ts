import { parseNpyHeader } from '../../data/npy.js';
import { ELEMENTS, type StoredArray } from './elements.js';

export { isNpy } from '../../data/npy.js';

export function parseNpy(bytes: Buffer, file: string): StoredArray {
  const { type, offset, ...layout } = parseNpyHeader(bytes, bytes.length, file);
  const element = ELEMENTS.get(type);
  if (!element) throw new RangeError(`No reader for ${type}.`);
  return { ...layout, element, data: bytes.subarray(offset) };
}
