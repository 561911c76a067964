/** Weights that a model keeps in a file beside it, as PyTorch's exporter does by default. */
import { posix } from 'node:path';
import { InputError } from '../../base/errors.js';
import type { Message } from './wire.js';

/** The fields of TensorProto that say so. */
export const EXTERNAL_FIELDS = { entries: 13, location: 14 } as const;

export interface ExternalData {
  /** As the file spells it. */
  readonly location: string;
  readonly offset: number;
  /** Absent where the file does not say. */
  readonly length: number | undefined;
}

/** Where a tensor's numbers lie, if not in the model's own file. */
export async function externalData(tensor: Message): Promise<ExternalData | undefined> {
  if (tensor.integer(EXTERNAL_FIELDS.location) !== 1) return undefined;
  const entries = new Map(await tensor.each(EXTERNAL_FIELDS.entries, (pair) => [pair.text(1), pair.text(2)] as const));
  const [offset = 0, length] = ['offset', 'length'].map((key) => {
    const count = entries.has(key) ? Number(entries.get(key)) : undefined;
    if (count === undefined || (Number.isSafeInteger(count) && count >= 0)) return count;
    throw new Error(`a tensor's ${key} is not a count of bytes`);
  });
  return { location: entries.get('location') ?? '', offset, length };
}

/** The location as a path within the model's folder. No other is read, since the model may be a stranger's. */
export function withinFolder(location: string, model: string): string {
  const relative = posix.normalize(location.replaceAll('\\', '/'));
  const strays = relative.split('/').some((part) => ['', '.', '..'].includes(part));
  if (!strays && !/^[a-z]:|\p{Cc}/iu.test(relative)) return relative;
  throw new InputError(
    `${model} keeps its weights at ${JSON.stringify(location)}, which is outside its folder. Save it again with the external data beside it.`,
  );
}
