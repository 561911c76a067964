import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { fileError } from '../base/errors.js';

/** In lower-case hex. A string is hashed as UTF-8. */
export function sha256(data: string | Uint8Array): string {
  return createHash('sha256').update(data).digest('hex');
}

export async function sha256File(path: string): Promise<string> {
  const hash = createHash('sha256');
  try {
    for await (const chunk of createReadStream(path, { highWaterMark: 1 << 20 })) hash.update(chunk);
  } catch (error) {
    throw fileError(error, path, 'file');
  }
  return hash.digest('hex');
}
