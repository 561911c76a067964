/** Reads an input file within the limits: as a stream, unzipped if it is gzip, or whole as text. */
import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { getBOMEncoding, legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { codeOf, fileError, InputError } from '../base/errors.js';
import { limits } from '../base/limits.js';
import { checkedUtf8 } from '../store/text.js';
import { isJsonLines, JSON_HEAD_BYTES } from './json.js';
import { mostUnpacked, tooLong, tooPacked } from './problems.js';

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

/** What the limit applies to: each line, each line unless it holds a JSON document's many records, or the whole. */
type Unit = 'line' | 'record' | 'file';

const [LF, CR] = [0x0a, 0x0d];
const NEXT_ITEM = /,\s*["[{]/;
const OVERLAP = 64;

function isJsonDocument(parts: readonly Buffer[], size: number): boolean {
  const head = Buffer.concat(parts, Math.min(size, JSON_HEAD_BYTES));
  return /^\s*[[{]/.test(head.toString()) && !isJsonLines(head);
}

/** The line on which the next byte stands. */
function lineAfter(parts: readonly Buffer[]): number {
  const count = (mark: number): number => {
    let found = 0;
    for (const part of parts) for (let at = part.indexOf(mark); at >= 0; at = part.indexOf(mark, at + 1)) found++;
    return found;
  };
  return 1 + (count(LF) || count(CR));
}

async function gather(chunks: AsyncIterable<Buffer>, file: string, unit: Unit): Promise<Buffer> {
  const { maxLineBytes } = limits();
  const parts: Buffer[] = [];
  let size = 0;
  /** Bytes since the last line's end. */
  let run = 0;
  /** Of those, how many have passed with no sign of a further JSON item. The parser measures each record exactly. */
  let unbroken = 0;
  let before = '';
  let isDocument: boolean | undefined;

  function check(piece: Buffer): void {
    const ends = [piece.indexOf(LF), piece.indexOf(CR)].filter((at) => at >= 0);
    const lead = Math.min(piece.length, ...ends);
    const text = before + piece.toString('latin1', 0, lead);
    unbroken = NEXT_ITEM.test(text) ? 0 : unbroken + lead;
    if (run + lead > maxLineBytes) {
      isDocument ??= unit === 'record' && isJsonDocument(parts, size);
      if (!isDocument || unbroken > maxLineBytes) {
        throw new InputError(
          `${file}, line ${lineAfter(parts.slice(0, -1))}: ${tooLong(isDocument ? 'a record' : 'the line')}`,
        );
      }
    }
    if (ends.length === 0) [run, before] = [run + lead, text.slice(-OVERLAP)];
    else [run, unbroken, before] = [piece.length - 1 - Math.max(piece.lastIndexOf(LF), piece.lastIndexOf(CR)), 0, ''];
  }

  for await (const chunk of chunks) {
    // No line that lies within one piece can be too long.
    for (let start = 0; start < chunk.length; start += maxLineBytes) {
      const piece = chunk.subarray(start, start + maxLineBytes);
      parts.push(piece);
      size += piece.length;
      if (unit !== 'file') check(piece);
      else if (size > maxLineBytes) throw new InputError(`${file}: ${tooLong('the file')}`);
    }
  }
  return Buffer.concat(parts);
}

/** Zstandard, bzip2, xz, 7-Zip and LZ4. */
const ARCHIVE = /^(28b52ffd|425a683.314159|fd377a585a|377abcaf|04224d18)/;
const TAR = /^7573746172(00|202000)/;

/** A text file as UTF-8 bytes, unzipped and with no byte-order mark. */
export async function readUtf8(file: string, what: string, unit: Unit): Promise<Buffer> {
  using source = await openSource(file, what);
  return await readText(source, file, what, unit);
}

/** The same, of a file that is open. */
export async function readText({ head, chunks }: Source, file: string, what: string, unit: Unit): Promise<Buffer> {
  if (ARCHIVE.test(head.toString('hex', 0, 8)) || TAR.test(head.toString('hex', 257, 265))) {
    throw new InputError(`${file}: the ${what} is an archive, or is packed with something other than gzip. Unpack it.`);
  }
  if (isBinary(getBOMEncoding(head) ? Buffer.from(legacyHookDecode(head)) : head)) {
    const remedy = unit === 'record' ? 'Export it as CSV or JSON Lines' : 'Save it as plain text';
    throw new InputError(
      `${file}: the ${what} is not a text file, or is UTF-16 with no byte-order mark. ${remedy}, in UTF-8.`,
    );
  }
  const bytes = checkedUtf8(await gather(chunks, file, unit), file);
  // Excel's "CSV (Macintosh)" ends lines with a bare CR.
  if (bytes.indexOf('\r') >= 0 && !bytes.subarray(0, -1).includes('\n')) {
    for (let at = bytes.indexOf('\r'); at >= 0; at = bytes.indexOf('\r', at)) bytes.write('\n', at);
  }
  return bytes;
}

/** NULs further in prove nothing, since fixed-width exports pad their texts with them. */
function isBinary(bytes: Buffer): boolean {
  const head = bytes.toString('latin1', 0, 1024);
  return head.startsWith('%PDF') || isParquet(bytes) || head.slice(0, 16).includes('\0') || head.startsWith('\x89PNG');
}
