/** An image's bytes, of which a header can be read without the rest. */
import { type FileHandle, open } from 'node:fs/promises';
import { setImmediate } from 'node:timers/promises';
import { codeOf, fileError, InputError } from '../base/errors.js';

const WINDOW = 1 << 16;
/** Far more than an image's headers take. A file of millions of empty blocks would otherwise take many seconds. */
const MOST_READS = 1 << 19;

export class CutShort extends Error {
  constructor() {
    super('it ends before its content does');
  }
}

const TOO_LARGE = 'ERR_FS_FILE_TOO_LARGE';

export function isReadFailure(error: unknown): boolean {
  return error instanceof Error && ('syscall' in error || codeOf(error) === TOO_LARGE);
}

export class Source {
  #window: Buffer;
  #start = 0;
  #reads = 0;

  private constructor(
    readonly name: string,
    readonly size: number,
    /** The first `WINDOW` bytes, or all of fewer. */
    readonly head: Buffer,
    private readonly fetch: (offset: number, length: number) => Promise<Buffer>,
    readonly whole: () => Promise<Buffer>,
  ) {
    this.#window = head;
  }

  static of(name: string, bytes: Buffer): Source {
    // A walk over very many small blocks must let the event loop turn, as it does on a file.
    const fetch = (offset: number, length: number): Promise<Buffer> =>
      setImmediate(bytes.subarray(offset, offset + length));
    return new Source(name, bytes.length, bytes.subarray(0, WINDOW), fetch, async () => bytes);
  }

  static async #ofFile(path: string, file: FileHandle): Promise<Source> {
    const found = await file.stat();
    // A pipe has no size, and can be read only once.
    if (!found.isFile() || found.size <= WINDOW) return Source.of(path, await file.readFile());
    const fetch = async (offset: number, length: number): Promise<Buffer> => {
      const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, offset);
      if (bytesRead < length) throw new CutShort();
      return buffer;
    };
    return new Source(path, found.size, await fetch(0, WINDOW), fetch, () => file.readFile());
  }

  /** Lends `use` a file, or bytes. A failure to read is worded here. */
  static async with<T>(input: string | Uint8Array, use: (source: Source) => Promise<T>): Promise<T> {
    if (typeof input !== 'string') {
      return await use(Source.of('image data', Buffer.from(input.buffer, input.byteOffset, input.byteLength)));
    }
    const file = await open(input).catch((error: unknown) => Promise.reject(fileError(error, input, 'image')));
    try {
      return await use(await Source.#ofFile(input, file));
    } catch (error) {
      if (codeOf(error) === TOO_LARGE) {
        throw new InputError(
          `${input}: the file is over 2 GB, which is too large for an image. Compress it, or scale it down.`,
        );
      }
      throw isReadFailure(error) ? fileError(error, input, 'image') : error;
    } finally {
      await file.close();
    }
  }

  /** Throws `CutShort` if they lie past the end. */
  async read(offset: number, length: number): Promise<Buffer> {
    this.#count();
    if (offset < 0 || offset + length > this.size) throw new CutShort();
    if (offset < this.#start || offset + length > this.#start + this.#window.length) {
      this.#window = await this.fetch(offset, Math.min(Math.max(length, WINDOW), this.size - offset));
      this.#start = offset;
    }
    return this.#window.subarray(offset - this.#start, offset - this.#start + length);
  }

  async byte(offset: number): Promise<number> {
    this.#count();
    return this.#window[offset - this.#start] ?? (await this.read(offset, 1)).readUInt8();
  }

  #count(): void {
    if (++this.#reads > MOST_READS) throw new Error('it has far more blocks than an image needs');
  }

  async endsWith(ending: string): Promise<boolean> {
    return (await this.read(this.size - ending.length, ending.length)).toString('latin1') === ending;
  }

  /** Where `wanted` first comes, from `offset` on. Throws `CutShort` if it never does. */
  async find(wanted: string, offset: number): Promise<number> {
    for (let from = offset; ; ) {
      await this.read(from, wanted.length);
      const held = this.#window.subarray(from - this.#start);
      const place = held.indexOf(wanted, 0, 'latin1');
      if (place >= 0) return from + place;
      from += held.length - wanted.length + 1;
    }
  }
}
