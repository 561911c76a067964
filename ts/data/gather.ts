/** Gathers a text into memory, and stops as soon as a line is too long. */
import { InputError } from '../base/errors.js';
import { limits } from '../base/limits.js';
import { tooLong } from './bounds.js';
import { isJsonLines, JSON_HEAD_BYTES } from './json.js';

/** What the limit applies to: each line, each line unless it holds a JSON document's many records, or the whole. */
export type Unit = 'line' | 'record' | 'file';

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

export async function gather(chunks: AsyncIterable<Buffer>, file: string, unit: Unit): Promise<Buffer> {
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
