import { open } from 'node:fs/promises';
import { z } from 'zod';
import { product } from '../base/arrays.js';
import { fileError, InputError } from '../base/errors.js';
import type { StoredRun } from '../native/session.js';

/** The format's own limit. */
const LONGEST_HEADER = 100_000_000;

const NUMBERS: Record<string, { encoding: StoredRun['encoding']; bytes: number }> = {
  F32: { encoding: 'float32', bytes: 4 },
  F16: { encoding: 'float16', bytes: 2 },
  BF16: { encoding: 'bfloat16', bytes: 2 },
};

const count = z.int().nonnegative();
const HEADER = z
  .object({ __metadata__: z.unknown().optional() })
  .catchall(z.object({ dtype: z.string(), shape: z.array(count), data_offsets: z.tuple([count, count]) }));

export interface StoredTensor {
  readonly shape: readonly number[];
  readonly dtype: string;
  /** Absent when the tensor is not of a floating-point type that can be read. */
  readonly run?: StoredRun;
}

/** Reads a file's header: where each tensor lies. The numbers are read later, natively. */
export async function readSafetensors(path: string): Promise<Map<string, StoredTensor>> {
  const damaged = (cause: string): InputError =>
    new InputError(`${path}: not a whole safetensors file (${cause}). Fetch or copy it again.`);
  const file = await open(path).catch((error: unknown) => {
    throw fileError(error, path, 'weights file');
  });
  try {
    const { size } = await file.stat();
    const start = 8 + Number((await file.read(Buffer.alloc(8), 0, 8, 0)).buffer.readBigUInt64LE());
    if (start > Math.min(size, LONGEST_HEADER)) throw damaged('its header is longer than the file');
    const { buffer } = await file.read(Buffer.alloc(start - 8), 0, start - 8, 8);
    const { __metadata__, ...header } = await Promise.resolve()
      .then(() => HEADER.parse(JSON.parse(buffer.toString())))
      .catch(() => Promise.reject(damaged('its header cannot be read')));

    return new Map(
      Object.entries(header).map(([name, { dtype, shape, data_offsets }]): [string, StoredTensor] => {
        const [from, to] = data_offsets;
        const number = NUMBERS[dtype];
        if (start + to > size) throw damaged(`it ends before the tensor ${name} does`);
        if (!number) return [name, { shape, dtype }];
        if (to - from !== product(shape) * number.bytes) throw damaged(`the size of ${name} does not fit its shape`);
        return [
          name,
          { shape, dtype, run: { path, offset: start + from, count: product(shape), encoding: number.encoding } },
        ];
      }),
    );
  } finally {
    await file.close();
  }
}
