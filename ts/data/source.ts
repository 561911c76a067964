/** A file's bytes as a stream, unzipped if they are gzip. */
import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { codeOf, fileError, InputError } from '../base/errors.js';
import { mostUnpacked, tooPacked } from './bounds.js';

const HEAD_BYTES = 1024;
const MOST_BYTES = 2 ** 31 - 1;

export interface Source extends Disposable {
  /** The first kilobyte, which tells the format. */
  readonly head: Buffer;
  /** Whether the file can be read again as it is, which gzip and a pipe cannot. */
  readonly seekable: boolean;
  /** From the start, and only once. */
  readonly chunks: AsyncIterable<Buffer>;
}

async function peek(stream: AsyncIterable<Buffer>): Promise<Pick<Source, 'head' | 'chunks'>> {
  const iterator = stream[Symbol.asyncIterator]();
  let first = Buffer.alloc(0);
  while (first.length < HEAD_BYTES) {
    const { done, value } = await iterator.next();
    if (done) break;
    first = Buffer.concat([first, value]);
  }
  async function* chunks(): AsyncIterable<Buffer> {
    yield first;
    yield* { [Symbol.asyncIterator]: () => iterator };
  }
  return { head: first.subarray(0, HEAD_BYTES), chunks: chunks() };
}

/** `what` says what the file is for, as in "corpus". */
export async function openSource(file: string, what: string, signal?: AbortSignal): Promise<Source> {
  const streams: Readable[] = [];
  const close = (): void => {
    for (const stream of streams) stream.destroy();
  };
  const tooLarge = (): Error => new InputError(`${file}: the ${what} is over 2 GB. Use a part of it, or Parquet.`);

  async function* drain(stream: Readable, allows: (bytes: number) => boolean): AsyncIterable<Buffer> {
    streams.push(stream);
    let bytes = 0;
    try {
      for await (const chunk of stream as AsyncIterable<Buffer>) {
        bytes += chunk.length;
        signal?.throwIfAborted();
        if (!allows(bytes)) throw new InputError(`${file}: ${tooPacked('Unzip it yourself')}`);
        if (bytes > MOST_BYTES) throw tooLarge();
        yield chunk;
      }
    } catch (error) {
      signal?.throwIfAborted();
      const code = codeOf(error);
      if (code?.startsWith('Z_'))
        throw new InputError(`${file}: the gzip data is cut short or damaged. Copy it again.`);
      throw code === undefined ? error : fileError(error, file, what);
    }
  }

  try {
    const found = await stat(file).catch((error: unknown) => Promise.reject(fileError(error, file, what)));
    const raw = await peek(drain(createReadStream(file), () => true));
    if (found.size > MOST_BYTES && !isParquet(raw.head)) throw tooLarge();
    if (raw.head.toString('hex', 0, 2) !== '1f8b') return { ...raw, seekable: found.isFile(), [Symbol.dispose]: close };
    const gunzip = createGunzip({ chunkSize: 1 << 16 });
    // A failure reaches the reader through `gunzip`.
    pipeline(Readable.from(raw.chunks), gunzip, () => {});
    const unzipped = await peek(drain(gunzip, (bytes) => bytes <= mostUnpacked(gunzip.bytesWritten)));
    return { ...unzipped, seekable: false, [Symbol.dispose]: close };
  } catch (error) {
    close();
    throw error;
  }
}

/** A text that merely starts with those letters has no page header after them. */
export function isParquet(head: Buffer): boolean {
  return head.toString('latin1', 0, 4) === 'PAR1' && head.subarray(4).some((byte) => byte < 9);
}
