/** An append-only JSON Lines file whose lines have checksums. */
import { appendFile, type FileHandle, mkdir, open, readFile, truncate } from 'node:fs/promises';
import { basename, dirname } from 'node:path';
import type { ZodType } from 'zod';
import { codeOf, fileError, InputError } from '../base/errors.js';
import { sha256 } from './checksum.js';
import { parseStored, wholeLines } from './text.js';
import { writeWhole } from './write.js';

// The checksums of a log's lines, in a file beside it, so that the log stays plain JSON Lines. A line is summed after it
// is written, so the lines past the last sum are taken on trust. Lines may be deleted, and so may the sums.

function sumsPath(log: string): string {
  return `${log}.sums`;
}

/** A line of the sums file. Line ends are left out, since Git may rewrite them. */
function sumOf(line: string): string {
  return `${sha256(line.trim()).slice(0, 16)}\n`;
}

interface LineSums {
  /** The file as it was. */
  readonly text: string;
  /** Call it with each line's sum in turn. */
  accepts(sum: string): boolean;
}

async function readSums(log: string): Promise<LineSums> {
  const text = await readFile(sumsPath(log), 'utf8').catch((error: unknown) =>
    codeOf(error) === 'ENOENT' ? '' : Promise.reject(fileError(error, sumsPath(log), 'log')),
  );
  const sums = (text.match(/^[0-9a-f]{16}$/gm) ?? []).map((sum) => `${sum}\n`);
  const known = new Set(sums);
  let trusting = sums.length === 0;
  return {
    text,
    accepts(sum) {
      trusting ||= sum === sums.at(-1);
      return trusting || known.has(sum);
    },
  };
}

export interface Log<T> {
  /** What the file held when it was opened, followed by every record appended since. */
  readonly records: readonly T[];
  /** Resolves once the record is on disk. Calls that overlap are written in the order made. */
  append(record: T): Promise<void>;
  close(): Promise<void>;
}

interface LogOptions {
  /** What becomes of a damaged line. A cache drops it, since it can be had again. Default: `refuse`. */
  readonly damage?: 'refuse' | 'drop';
  /** What the error tells the user to do. */
  readonly remedy?: string;
  readonly signal?: AbortSignal | undefined;
}

interface Contents<T> {
  readonly records: T[];
  /** The bytes of the whole lines. */
  readonly size: number;
  /** What the sums file should hold, and whether it does. */
  readonly sums: string;
  readonly summed: boolean;
  /** The sound lines, if any line was dropped. */
  readonly mended: string[] | undefined;
}

async function scan<T>(path: string, schema: ZodType<T>, options: LogOptions): Promise<Contents<T>> {
  const { damage = 'refuse', remedy = 'Delete that line and run again.', signal } = options;
  const stored = await readSums(path);
  const [records, sums, sound]: [T[], string[], string[]] = [[], [], []];
  let [line, size, dropped] = [0, 0, false];
  const damaged = (fault: string, more = '') =>
    new InputError(`${path}, line ${line}: the record is damaged (${fault}). ${remedy}${more}`);
  let file: FileHandle | undefined;
  try {
    file = await open(path, 'r');
    for await (const bytes of wholeLines(file.createReadStream({ start: 0, autoClose: false }))) {
      signal?.throwIfAborted();
      line++;
      size += bytes.length;
      const text = bytes.toString();
      if (text.trim() === '') continue;
      const sum = sumOf(text);
      try {
        const record = parseStored(text, schema, damaged);
        if (!stored.accepts(sum)) {
          throw damaged('its checksum is wrong', ` To keep an edit of your own, delete ${basename(sumsPath(path))}.`);
        }
        records.push(record);
        sums.push(sum);
        if (damage === 'drop') sound.push(text);
      } catch (error) {
        if (damage === 'refuse') throw error;
        dropped = true;
      }
    }
  } catch (error) {
    signal?.throwIfAborted();
    throw error instanceof InputError ? error : fileError(error, path, 'log');
  } finally {
    await file?.close();
  }
  const text = sums.join('');
  return { records, size, sums: text, summed: text === stored.text, mended: dropped ? sound : undefined };
}

/** The records of a log that must exist. It writes nothing. */
export async function readLog<T>(path: string, schema: ZodType<T>, options: LogOptions = {}): Promise<T[]> {
  return (await scan(path, schema, options)).records;
}

/** Opens or creates an append-only JSON Lines file. A last line that a kill cut short is dropped. */
export async function openLog<T>(path: string, schema: ZodType<T>, options: LogOptions = {}): Promise<Log<T>> {
  const failed = (error: unknown): Promise<never> => Promise.reject(fileError(error, path, 'log'));
  await mkdir(dirname(path), { recursive: true }).catch(failed);
  await appendFile(path, '').catch(failed);
  const { records, size, sums, summed, mended } = await scan(path, schema, options);
  if (mended) await writeWhole(path, mended.join(''));
  if (!summed) await writeWhole(sumsPath(path), sums);
  const file = await open(path, 'a').catch(failed);
  try {
    // By its path, since Windows cannot truncate through a handle that appends.
    if (!mended && (await file.stat()).size > size) await truncate(path, size);
    return appender(path, file, records, { lines: (await file.stat()).size, sums: sums.length });
  } catch (error) {
    await file.close();
    return failed(error);
  }
}

function appender<T>(path: string, file: FileHandle, records: T[], sizes: { lines: number; sums: number }): Log<T> {
  let queue: Promise<void> = Promise.resolve();

  async function write(record: T, line: string): Promise<void> {
    const sum = sumOf(line);
    try {
      await file.appendFile(line);
      await file.datasync();
      await appendFile(sumsPath(path), sum);
    } catch (error) {
      // Half a line, as a full disk leaves, would spoil the next record too.
      await truncate(sumsPath(path), sizes.sums).catch(() => {});
      await truncate(path, sizes.lines).catch(() => {});
      throw fileError(error, path, 'log');
    }
    sizes.lines += Buffer.byteLength(line);
    sizes.sums += sum.length;
    records.push(record);
  }

  return {
    records,
    async append(record) {
      const line = `${JSON.stringify(record)}\n`;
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
