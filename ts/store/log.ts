import { type FileHandle, mkdir, open } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { ZodType } from 'zod';
import { fileError, InputError } from '../base/errors.js';
import { parseStored } from './json.js';

export interface Log<T> {
  /** What the file held when it was opened, followed by every record appended since. */
  readonly records: readonly T[];
  /** Resolves once the record is on disk. Calls that overlap are written in the order made. */
  append(record: T): Promise<void>;
  close(): Promise<void>;
}

/** Opens or creates an append-only JSON Lines file. A last line that a kill cut short is dropped. */
export async function openLog<T>(path: string, schema: ZodType<T>): Promise<Log<T>> {
  const records: T[] = [];
  let file: FileHandle | undefined;
  let size = 0;
  try {
    await mkdir(dirname(path), { recursive: true });
    file = await open(path, 'a+');
    let line = 0;
    const damaged = (fault: string) =>
      new InputError(`${path}, line ${line}: the record is damaged (${fault}). Delete that line and run again.`);
    for await (const bytes of wholeLines(file)) {
      line++;
      size += bytes.length;
      const text = bytes.toString();
      if (text.trim() !== '') records.push(parseStored(text, schema, damaged));
    }
    if ((await file.stat()).size > size) await file.truncate(size);
  } catch (error) {
    await file?.close();
    throw error instanceof InputError ? error : fileError(error, path, 'log');
  }
  return appender(path, file, records, size);
}

function appender<T>(path: string, file: FileHandle, records: T[], initialSize: number): Log<T> {
  let size = initialSize;
  let queue: Promise<void> = Promise.resolve();

  async function write(record: T, line: Buffer): Promise<void> {
    try {
      await file.appendFile(line);
      await file.datasync();
    } catch (error) {
      // Half a line, as a full disk leaves, would spoil the next record too.
      await file.truncate(size).catch(() => {});
      throw fileError(error, path, 'log');
    }
    size += line.length;
    records.push(record);
  }

  return {
    records,
    async append(record) {
      const line = Buffer.from(`${JSON.stringify(record)}\n`);
      const written = queue.then(() => write(record, line));
      queue = written.catch(() => {});
      await written;
    },
    async close() {
      await queue;
      await file.close();
    },
  };
}

/** Each line that ends in a newline, with it. */
export async function* wholeLines(file: FileHandle): AsyncIterable<Buffer> {
  let rest = Buffer.alloc(0);
  for await (const chunk of file.createReadStream({ start: 0, autoClose: false })) {
    rest = Buffer.concat([rest, chunk]);
    for (let end = rest.indexOf('\n'); end >= 0; end = rest.indexOf('\n')) {
      yield rest.subarray(0, end + 1);
      rest = rest.subarray(end + 1);
    }
  }
}
