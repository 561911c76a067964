import { isUtf8 } from 'node:buffer';
import { readFile } from 'node:fs/promises';
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import { codeOf, fileError, InputError } from '../base/errors.js';
import { lines } from './lines.js';
import { pacer, slices } from './pace.js';

/** A text file as UTF-8 with no byte-order mark, however it was saved. Bytes, since a string ends at 512 MB. */
export async function readUtf8(file: string, what: string): Promise<Buffer> {
  let bytes = await readUnzipped(file, what);
  const wide = utf16Order(bytes);
  if (wide !== undefined) bytes = await transcode(bytes, wide);
  if (isBinary(bytes)) {
    throw new InputError(`${file}: the ${what} is not a text file. Export it as CSV or JSON Lines.`);
  }
  if (bytes.toString('hex', 0, 3) === 'efbbbf') bytes = bytes.subarray(3);
  if (!isUtf8(bytes)) {
    await refuseMixed(bytes, file);
    bytes = await transcode(bytes, 'windows-1252');
  }
  // Excel's "CSV (Macintosh)" ends lines with a bare CR.
  if (bytes.indexOf('\r') >= 0 && !bytes.subarray(0, -1).includes('\n')) {
    for (let at = bytes.indexOf('\r'); at >= 0; at = bytes.indexOf('\r', at)) bytes.write('\n', at);
  }
  return bytes;
}

async function readUnzipped(file: string, what: string): Promise<Buffer> {
  try {
    const bytes = await readFile(file);
    return bytes.toString('hex', 0, 2) === '1f8b' ? await promisify(gunzip)(bytes) : bytes;
  } catch (error) {
    const code = codeOf(error) ?? '';
    if (code.startsWith('Z_')) throw new InputError(`${file}: the gzip data is cut short or damaged. Copy it again.`);
    if (code.endsWith('TOO_LARGE')) throw new InputError(`${file}: the ${what} is over 2 GB. Use a part of it.`);
    throw fileError(error, file, what);
  }
}

/** NULs further in prove nothing, since fixed-width exports pad their texts with them. */
function isBinary(bytes: Buffer): boolean {
  const head = bytes.toString('latin1', 0, 1024);
  return /^(%PDF|PAR1)/.test(head) || head.slice(0, 16).includes('\0') || head.startsWith('\x89PNG');
}

function utf16Order(bytes: Buffer): string | undefined {
  // With no byte-order mark, the zero halves of the first ASCII characters give it away.
  const head = bytes.toString('hex', 0, 4);
  if (/^(fffe(?!0000)|((?!00)..00){2})/.test(head)) return 'utf-16le';
  return /^(feff|(00(?!00)..){2})/.test(head) ? 'utf-16be' : undefined;
}

/** Reading UTF-8 as Windows-1252 for the sake of one bad byte would silently garble every other accent. */
async function refuseMixed(bytes: Buffer, file: string): Promise<void> {
  const pace = pacer();
  let firstBad: number | undefined;
  let lead = 0;
  for (const { line, content } of lines(bytes)) {
    if (!isUtf8(content)) {
      firstBad ??= line;
      lead--;
    } else if (content.toString().length < content.length) lead++;
    await pace();
  }
  if (lead >= 0) throw new InputError(`${file}, line ${firstBad}: not UTF-8, unlike other lines. Save all as UTF-8.`);
}

async function transcode(bytes: Buffer, encoding: string): Promise<Buffer> {
  // Streaming also avoids a shortcut in some Node versions that decodes Windows-1252 as Latin-1.
  const decoder = new TextDecoder(encoding);
  const parts: Buffer[] = [];
  for await (const slice of slices(bytes)) parts.push(Buffer.from(decoder.decode(slice, { stream: true })));
  return Buffer.concat(parts);
}
