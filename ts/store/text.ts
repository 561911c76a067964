/** Text as it is stored: its encoding, its lines and its JSON. */
import { isUtf8 } from 'node:buffer';
import { getBOMEncoding, legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import type { ZodType } from 'zod';
import { InputError } from '../base/errors.js';

const NEWLINE = 0x0a;

/** Each line without its newline, numbered from 1. */
export function* lines(bytes: Buffer): Iterable<{ line: number; content: Buffer }> {
  for (let start = 0, line = 1; start < bytes.length; line++) {
    const newline = bytes.indexOf(NEWLINE, start);
    const end = newline < 0 ? bytes.length : newline;
    yield { line, content: bytes.subarray(start, end) };
    start = end + 1;
  }
}

/** Gives the line of a byte offset. Offsets must be asked for in rising order. */
export function lineFinder(bytes: Buffer): (offset: number) => number {
  let line = 1;
  let newline = bytes.indexOf(NEWLINE);
  return (offset) => {
    for (; newline >= 0 && newline < offset; line++) newline = bytes.indexOf(NEWLINE, newline + 1);
    return line;
  };
}

/** Each line that ends in a line feed, with it. A long line is put together once, however many chunks it spans. */
export async function* wholeLines(chunks: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
  const pieces: Buffer[] = [];
  for await (const chunk of chunks) {
    let start = 0;
    for (let end = chunk.indexOf('\n') + 1; end > 0; end = chunk.indexOf('\n', start) + 1) {
      yield Buffer.concat([...pieces.splice(0), chunk.subarray(start, end)]);
      start = end;
    }
    pieces.push(chunk.subarray(start));
  }
}

/**
 * A text file as UTF-8 bytes, with no byte-order mark. Such a mark names the encoding, and without one it must be UTF-8,
 * since a wrong guess garbles the text in silence. They stay bytes, because a string ends at 512 MB.
 */
export function checkedUtf8(bytes: Buffer, file: string): Buffer {
  const marked = getBOMEncoding(bytes);
  if (marked && marked !== 'utf-8') return Buffer.from(legacyHookDecode(bytes));
  if (isUtf8(bytes)) return bytes.subarray(marked ? 3 : 0);
  let place = file;
  for (const { line, content } of lines(bytes)) {
    place = `${file}, line ${line}`;
    if (!isUtf8(content)) break;
  }
  throw new InputError(
    `${place}: not UTF-8, and no byte-order mark names its encoding. Save the file as UTF-8 ("CSV UTF-8" in Excel), or convert it with iconv.`,
  );
}

/** Parses stored JSON. `damaged` turns the first fault, given in a few words, into the error to throw. */
export function parseStored<T>(text: string, schema: ZodType<T>, damaged: (fault: string) => Error): T {
  let value: unknown;
  try {
    value = JSON.parse(text.replace(/^\uFEFF/, ''));
  } catch {
    throw damaged('not valid JSON');
  }
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  throw damaged([issue?.path.join('.'), issue?.message].filter(Boolean).join(': '));
}
