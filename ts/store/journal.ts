/** A file of checksummed values, from which a stopped job learns what it had done. */
import { createHash } from 'node:crypto';
import { type FileHandle, open, truncate } from 'node:fs/promises';
import { deserialize, serialize } from 'node:v8';
import { codeOf, fileError } from '../base/errors.js';
import { writeWhole } from './write.js';

/** The value's length, that length's complement, and the checksum. */
const HEAD = 24;
const BLOCK = 1 << 20;
/** What has been written outlives a kill at once, and a power cut after this long. */
const SYNC_MS = 2000;

/** Reads ranges in rising order. Each stays valid, since typed arrays that are deserialized from it are views. */
function rangesOf(file: FileHandle, size: number): (from: number, length: number) => Promise<Buffer | undefined> {
  let [start, block] = [0, Buffer.alloc(0)];
  return async (from, length) => {
    if (from + length > size) return undefined;
    if (from + length > start + block.length) {
      [start, block] = [from, Buffer.allocUnsafeSlow(Math.min(Math.max(length, BLOCK), size - from))];
      for (let filled = 0; filled < block.length; ) {
        const { bytesRead } = await file.read(block, filled, block.length - filled, from + filled);
        if (bytesRead === 0) return undefined;
        filled += bytesRead;
      }
    }
    return block.subarray(from - start, from - start + length);
  };
}

export class Journal<T> {
  #file: FileHandle | undefined;
  /** Where the last sound value ends. */
  #size = 0;
  #synced = performance.now();

  /** `key` enters every checksum, so a journal that was written under another key reads as empty. */
  constructor(
    readonly path: string,
    private readonly key: string,
    private readonly onDamage: () => void = () => {},
  ) {}

  /** The values up to the first that is torn or damaged. Read them all before appending. */
  async *values(): AsyncGenerator<T, void> {
    this.#size = 0;
    let file: FileHandle | undefined;
    try {
      file = await open(this.path, 'r');
      const read = rangesOf(file, (await file.stat()).size);
      for (let head = await read(0, HEAD); head; head = await read(this.#size, HEAD)) {
        const length = head.readUInt32LE(0);
        if (head.readInt32LE(4) !== ~length) return this.onDamage();
        const body = await read(this.#size + HEAD, length);
        if (!body) return;
        if (!head.equals(this.#headOf(body, this.#size))) return this.onDamage();
        this.#size += HEAD + length;
        yield deserialize(body) as T;
      }
    } catch (error) {
      if (codeOf(error) !== 'ENOENT') throw fileError(error, this.path, 'checkpoint');
    } finally {
      await file?.close();
    }
  }

  /** One call at a time. */
  async append(value: T): Promise<void> {
    const body = serialize(value);
    try {
      if (!this.#file) {
        this.#file = await open(this.path, 'a');
        // By its path, since Windows cannot truncate through a handle that appends.
        await truncate(this.path, this.#size);
      }
      await this.#file.appendFile(Buffer.concat([this.#headOf(body, this.#size), body]));
      this.#size += HEAD + body.length;
      if (performance.now() - this.#synced < SYNC_MS) return;
      await this.#file.datasync();
      this.#synced = performance.now();
    } catch (error) {
      await this.close();
      throw fileError(error, this.path, 'checkpoint');
    }
  }

  /** Makes this the only value, in one step. */
  async replace(value: T): Promise<void> {
    await this.close();
    const body = serialize(value);
    await writeWhole(this.path, [this.#headOf(body, 0), body]);
    this.#size = HEAD + body.length;
  }

  async close(): Promise<void> {
    const file = this.#file;
    this.#file = undefined;
    // A write that turns out to have failed is found by its checksum.
    await file?.close().catch(() => {});
  }

  #headOf(body: Buffer, position: number): Buffer {
    const head = Buffer.alloc(HEAD);
    head.writeUInt32LE(body.length, 0);
    head.writeInt32LE(~body.length, 4);
    createHash('sha256').update(`${this.key} ${position}\n`).update(body).digest().copy(head, 8);
    return head;
  }
}
